package window

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
)

// Version 1 of the state has a queue in pages where version 2 has timers.
const (
	queuePrefix    = 'q'
	entriesPerPage = 128
	pagesPerFetch  = 64
)

// queueExtent is the numbers of the queue's entries that are still to be migrated, from QueueHead up to QueueTail.
type queueExtent struct {
	QueueHead int64 `json:"queue_head,omitempty"`
	QueueTail int64 `json:"queue_tail,omitempty"`
}

// Open implements stream.Logic. It turns the queue into timers a page at a time, so a crash loses no entry.
func (l *Logic) Open(tx stream.Tx) {
	queue := &l.ledger.queueExtent
	for pages := 0; queue.QueueHead < queue.QueueTail; pages++ {
		number := queue.QueueHead / entriesPerPage
		for i := int64(0); pages%pagesPerFetch == 0 && i < pagesPerFetch; i++ {
			tx.Peek(l.buildKey(queuePrefix, "", number+i), decodeRaw)
		}
		key := l.buildKey(queuePrefix, "", number)
		u := stream.Unpacker{Data: stream.Load[rawValue](tx, key, decodeRaw)}
		tx.Delete(key)
		for i := range int64(u.Count()) {
			timer := timed.Place{Key: u.Bytes(), Seq: u.Int(), TimeMs: u.Int()}
			if i >= queue.QueueHead%entriesPerPage {
				l.timers.Set(tx, timer)
			}
		}
		if u.Done() != nil {
			stream.Abort(stream.Damaged("lacks part of its retirement queue"))
		}
		queue.QueueHead = (number + 1) * entriesPerPage
		tx.MayCommit()
	}
	if queue.QueueHead == queue.QueueTail && queue.QueueTail%entriesPerPage != 0 { // a page whose entries were all swept
		tx.Delete(l.buildKey(queuePrefix, "", queue.QueueTail/entriesPerPage))
	}
	*queue = queueExtent{}
}

func decodeRaw(_ string, data []byte) (stream.Value, error) { return rawValue(data), nil }
