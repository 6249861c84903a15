package bulk

// #include "bulk.h"
import "C"

import (
	"unsafe"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const runBytes = 64 << 10

// Run collects records of one topic for a producer that makes no delivery reports.
type Run struct {
	client *C.rd_kafka_t
	// Topic is that of the records.
	Topic   string
	records []C.outgoing_t
	// data has each record's key and then its value.
	data []byte
}

// NewRun returns an empty one. It must not be used once the producer is closed.
func NewRun(producer *ck.Producer) *Run {
	return &Run{client: (*C.rd_kafka_t)(privateField(producer, "rk")), data: make([]byte, 0, runBytes)}
}

// Add copies a record, and reports whether it fitted. One with headers never does.
func (run *Run) Add(r *stream.Record) bool {
	if len(r.Headers) > 0 || len(run.data)+len(r.Key)+len(r.Value) >= runBytes ||
		len(run.records) > 0 && (r.Topic != run.Topic || len(run.records) == C.RUN_LENGTH) {
		return false
	}
	run.Topic, run.data = r.Topic, append(append(run.data, r.Key...), r.Value...)
	run.records = append(run.records, C.outgoing_t{
		time_ms: C.int64_t(max(r.TimeMs, 0)), partition: C.int32_t(r.Partition), key_size: sizeOf(r.Key), value_size: sizeOf(r.Value),
	})
	return true
}

func sizeOf(data []byte) C.int32_t {
	if data == nil {
		return -1
	}
	return C.int32_t(len(data))
}

// Send queues the records in the producer, up to the first that it refuses, and empties the run.
func (run *Run) Send() error {
	if len(run.records) == 0 {
		return nil
	}
	topic := C.CString(run.Topic)
	defer C.free(unsafe.Pointer(topic))
	code := C.produce_run(run.client, topic, &run.records[0], C.size_t(len(run.records)), (*C.char)(unsafe.Pointer(unsafe.SliceData(run.data))))
	if run.records, run.data = run.records[:0], run.data[:0]; code != 0 {
		return ck.NewError(ck.ErrorCode(code), ck.ErrorCode(code).String(), false)
	}
	return nil
}
