// Package bulk moves records out of a consumer and into a producer in runs. Poll and Produce cross into C and
// allocate several times for each record, which costs more than all else that rekap does with it.
package bulk

// #include "bulk.h"
import "C"

import (
	"bytes"
	"fmt"
	"slices"
	"unsafe"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Queue has what a consumer has fetched of one partition. It must be closed before its consumer is.
type Queue struct {
	*Signal
	run       *C.run_t
	topic     string
	partition int32
}

// QueueOf keeps a partition's records from Poll. Call it before the partition is assigned.
func QueueOf(consumer *ck.Consumer, topic string, partition int32) (*Queue, error) {
	name := C.CString(topic)
	defer C.free(unsafe.Pointer(name))
	queue := C.rd_kafka_queue_get_partition((*C.rd_kafka_t)(privateField(consumer, "rk")), name, C.int32_t(partition))
	if queue == nil {
		return nil, fmt.Errorf("%q cannot be the name of a topic", topic)
	}
	C.rd_kafka_queue_forward(queue, nil)
	return &Queue{Signal: newSignal(queue), run: new(C.run_t), topic: topic, partition: partition}, nil
}

// Close drops what was not taken. Call it after the partition is unassigned.
func (q *Queue) Close() {
	q.Signal.Close()
	for range q.Length()/C.RUN_LENGTH + 1 {
		C.take_run(q.queue, q.run, C.RUN_LENGTH)
		C.release_run(q.run)
	}
	C.rd_kafka_queue_destroy(q.queue)
}

// Take appends the given number of records at most, and no more than 1,023, that are fetched already, without waiting. Notices are
// the partition's end and its errors.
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
	r.SetCopy(view(message.key, message.key_size), view(message.value, message.value_size))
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
