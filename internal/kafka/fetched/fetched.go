// Package fetched takes a consumer's fetched records in bulk. Poll crosses into C five times and
// allocates seven times for each record, which costs more than all else that rekap does with it.
package fetched

// #include "fetched.h"
import "C"

import (
	"bytes"
	"reflect"
	"slices"
	"unsafe"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Queue is the one that Poll reads. It must not be used once its consumer is closed.
type Queue struct {
	queue     *C.rd_kafka_queue_t
	run       *C.run_t
	topic     string
	partition int32
}

// QueueOf is for a consumer that reads one partition, and is in no group.
func QueueOf(consumer *ck.Consumer, topic string, partition int32) *Queue {
	// The client has no accessor. If a new version renames the field, every test that reads will say so.
	queue := reflect.ValueOf(consumer).Elem().FieldByName("handle").FieldByName("rkq").UnsafePointer()
	return &Queue{queue: (*C.rd_kafka_queue_t)(queue), run: new(C.run_t), topic: topic, partition: partition}
}

// Interrupt makes a Poll that is waiting, or else the next one, return. Any goroutine may call it.
func (q *Queue) Interrupt() { C.rd_kafka_queue_yield(q.queue) }

// Length is about the number of records that are fetched and not yet taken.
func (q *Queue) Length() int { return int(C.rd_kafka_queue_length(q.queue)) }

// Take appends the given number of records at most, and no more than 1,023, that are fetched already, without waiting. Notices are
// the other events that Poll would have returned, apart from errors of connections.
func (q *Queue) Take(records []stream.Record, most int) (_ []stream.Record, notices []ck.Event) {
	C.take_run(q.queue, q.run, C.size_t(min(max(most, 1), C.RUN_LENGTH)))
	defer C.release_run(q.run)
	records = slices.Grow(records, int(q.run.count))
	for i, message := range q.run.messages[:q.run.count] {
		switch code := ck.ErrorCode(message.err); code {
		case ck.ErrNoError:
			records = append(records, q.record(i))
		case ck.ErrPartitionEOF:
			notices = append(notices, ck.PartitionEOF{Topic: &q.topic, Partition: q.partition, Offset: ck.Offset(message.offset)})
		default:
			notices = append(notices, ck.NewError(code, string(view(message.value, message.value_size)), code == ck.ErrFatal))
		}
	}
	return records, notices
}

func (q *Queue) record(i int) stream.Record {
	message := q.run.messages[i]
	r := stream.Record{Topic: q.topic, Partition: q.partition, Offset: int64(message.offset), TimeMs: int64(q.run.times_ms[i])}
	// Each record has memory of its own, so that keeping one does not keep its batch.
	key, value := view(message.key, message.key_size), view(message.value, message.value_size)
	both := append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
	if key != nil {
		r.Key = both[:len(key):len(key)]
	}
	if value != nil {
		r.Value = both[len(key):]
	}
	for n := range q.run.header_counts[i] {
		header := C.header_at(q.run.headers[i], n)
		r.Headers = append(r.Headers, stream.Header{Key: C.GoString(header.name), Value: bytes.Clone(view(header.value, header.size))})
	}
	return r
}

// view keeps null apart from empty.
func view(data unsafe.Pointer, size C.size_t) []byte {
	if data == nil {
		return nil
	}
	return unsafe.Slice((*byte)(data), size)
}
