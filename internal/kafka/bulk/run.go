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
	// data has the parts of the records, one after another.
	data  []byte
	sizes []C.int32_t
}

// NewRun returns an empty one. It must not be used once the producer is closed.
func NewRun(producer *ck.Producer) *Run {
	return &Run{client: (*C.rd_kafka_t)(privateField(producer, "rk")), data: make([]byte, 0, runBytes)}
}

// Takes reports whether a record may be added before the next Send. Any may be the first.
func (run *Run) Takes(r *stream.Record) bool {
	return len(run.records) == 0 || r.Topic == run.Topic && len(run.records) < C.RUN_LENGTH && len(run.data)+r.Size() < runBytes
}

// Add copies a record.
func (run *Run) Add(r *stream.Record) {
	run.Topic = r.Topic
	run.records = append(run.records, C.outgoing_t{time_ms: C.int64_t(max(r.TimeMs, 0)), partition: C.int32_t(r.Partition), header_count: C.int32_t(len(r.Headers))})
	run.addPart(r.Key)
	run.addPart(r.Value)
	for _, h := range r.Headers {
		run.data, run.sizes = append(run.data, h.Key...), append(run.sizes, C.int32_t(len(h.Key)))
		run.addPart(h.Value)
	}
}

func (run *Run) addPart(part []byte) {
	size := C.int32_t(len(part))
	if part == nil {
		size = -1
	}
	run.data, run.sizes = append(run.data, part...), append(run.sizes, size)
}

// Send queues the records in the producer, up to the first that it refuses, and empties the run.
func (run *Run) Send() error {
	if len(run.records) == 0 {
		return nil
	}
	topic := C.CString(run.Topic)
	defer C.free(unsafe.Pointer(topic))
	code := C.produce_run(run.client, topic, &run.records[0], C.size_t(len(run.records)), &run.sizes[0], (*C.char)(unsafe.Pointer(unsafe.SliceData(run.data))))
	if run.records, run.sizes, run.data = run.records[:0], run.sizes[:0], run.data[:0]; cap(run.data) > 2*runBytes {
		run.data = make([]byte, 0, runBytes) // a large record leaves no large buffer
	}
	if code != 0 {
		return ck.NewError(ck.ErrorCode(code), ck.ErrorCode(code).String(), false)
	}
	return nil
}
