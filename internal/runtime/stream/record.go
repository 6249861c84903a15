package stream

import (
	"slices"
	"unsafe"
)

// ByKey is the partition of an output that goes where Java's producer would put it.
const ByKey int32 = -1

// MaxClockLeadMs is how far a record timestamp may be ahead of the wall clock and still be believed.
const MaxClockLeadMs = 60 * 60 * 1000

// MaxForwardBytes is the size of the largest record that Tx.Forward takes.
const MaxForwardBytes = 3 << 20

// Record is a Kafka record. Its bytes are never changed once it is made.
type Record struct {
	Topic     string
	Partition int32
	// Forwarded means that an input has come through the shuffle. Its other fields are those that it had at its origin.
	Forwarded bool
	Offset    int64
	// TimeMs is the record timestamp: negative if an input has none, zero to stamp an output with the present.
	TimeMs     int64
	Key, Value []byte
	Headers    []Header
}

// Header is a record header.
type Header struct {
	Key   string
	Value []byte
}

// SetCopy gives the record a key and a value in memory of its own, so that keeping them does not keep a whole batch.
func (r *Record) SetCopy(key, value []byte) {
	both := append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
	if r.Key, r.Value = nil, nil; key != nil {
		r.Key = both[:len(key):len(key)]
	}
	if value != nil {
		r.Value = both[len(key):]
	}
}

// KeyText returns the key as a string that shares its memory.
func (r *Record) KeyText() string { return unsafe.String(unsafe.SliceData(r.Key), len(r.Key)) }

// Text returns the value as a string that shares its memory.
func (r *Record) Text() string { return unsafe.String(unsafe.SliceData(r.Value), len(r.Value)) }

// Header returns the last header of that name.
func (r *Record) Header(key string) (value []byte, ok bool) {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == key {
			return h.Value, true
		}
	}
	return nil, false
}

// Size is the number of bytes in the key, the value and the headers.
func (r *Record) Size() int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// Batch is a run of committed records from one partition. It may be empty.
type Batch struct {
	Records []Record
	// Next is the position after the batch. Transaction markers and compaction
	// can put it further on than the last record.
	Next int64
	// CaughtUp means that Next was the high watermark, so no record waited, not even behind an open transaction.
	CaughtUp bool
}

// Before cuts the batch at an offset, as if the partition ended there.
func (b Batch) Before(end int64) Batch {
	for len(b.Records) > 0 && b.Records[len(b.Records)-1].Offset >= end {
		b.Records = b.Records[:len(b.Records)-1]
	}
	return Batch{Records: b.Records, Next: min(b.Next, end), CaughtUp: b.Next >= end}
}
