package bulk

// #include "bulk.h"
import "C"

import (
	"reflect"
	"runtime/cgo"
	"unsafe"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Signal tells when one of a consumer's queues stops being empty, so that no thread has to wait in C.
// It must be closed before its consumer is.
type Signal struct {
	// Filled gets a value then. Wait for it only while Length is zero.
	Filled chan struct{}
	queue  *C.rd_kafka_queue_t
	handle cgo.Handle
}

// SignalOf is for the queue that Poll reads.
func SignalOf(consumer *ck.Consumer) *Signal {
	return newSignal((*C.rd_kafka_queue_t)(privateField(consumer, "rkq")))
}

// The client has no accessors. If a new version renames a field, every test that reads will say so.
func privateField(client any, name string) unsafe.Pointer {
	return reflect.ValueOf(client).Elem().FieldByName("handle").FieldByName(name).UnsafePointer()
}

func newSignal(queue *C.rd_kafka_queue_t) *Signal {
	s := &Signal{Filled: make(chan struct{}, 1), queue: queue}
	s.handle = cgo.NewHandle(s)
	C.call_when_filled(queue, C.uintptr_t(s.handle))
	return s
}

//export rekapQueueFilled
func rekapQueueFilled(handle C.uintptr_t) { cgo.Handle(handle).Value().(*Signal).Raise() }

// Raise wakes whoever waits, or else the next one who does. Any goroutine may call it.
func (s *Signal) Raise() {
	select {
	case s.Filled <- struct{}{}:
	default:
	}
}

// Length is about the number of records and events in the queue.
func (s *Signal) Length() int { return int(C.rd_kafka_queue_length(s.queue)) }

// Close ends the signals.
func (s *Signal) Close() {
	C.call_when_filled(s.queue, 0)
	s.handle.Delete()
}
