package stream

import "iter"

// Portable is a Logic whose state can move to other stores, with another number of tasks.
type Portable interface {
	// Export takes apart a copy of one task's state, of which entries yields every key and value in order.
	// It follows Resume, and may Abort.
	Export(state View, entries iter.Seq2[string, []byte], emit func(Parcel))
	// Inherit follows Open in a task without state. It is given what each of the earlier tasks had saved.
	Inherit(tx Tx, saved [][]byte)
	// Import then takes the Data of each parcel that is this task's, in their Order.
	Import(tx Tx, data []byte)
}

// Parcel is a piece of state that names no partition, offset or task.
type Parcel struct {
	// Key decides which task gets it. With nil, every task does.
	Key   []byte
	Order [2]int64
	Data  []byte
}
