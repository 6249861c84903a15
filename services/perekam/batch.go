package perekam

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// batch is one request's events on their way to Kafka.
type batch struct {
	records []stream.Record
	bytes   int
	// results has one for each event. Those of the records are nil until done is closed.
	results []*rekapv1.EventResult
	done    chan struct{}
	// settled is given the results just before done is closed.
	settled func([]*rekapv1.EventResult)
}

var (
	stored          = &rekapv1.EventResult{Outcome: rekapv1.Outcome_OUTCOME_STORED}
	spooled         = &rekapv1.EventResult{Outcome: rekapv1.Outcome_OUTCOME_SPOOLED}
	heldBackHeaders = []stream.Header{{Key: stream.HeaderHeldBack, Value: []byte("true")}}
	// messageFields are the names that an envelope's fields have in an Event message.
	messageFields = map[string]string{event.FieldDevice: "device_id", event.FieldTemperature: "temperature_c"}
)

// newBatch refuses the invalid events, and makes records of the others.
func (s *service) newBatch(events []*rekapv1.Event, heldBack bool) *batch {
	const usualEventBytes, usualKeyBytes = 140, 24
	now := time.Now()
	b := &batch{
		records: make([]stream.Record, 0, len(events)),
		results: make([]*rekapv1.EventResult, len(events)),
		done:    make(chan struct{}),
	}
	size := 0
	for _, message := range events {
		size += cmp.Or(len(message.GetEnvelope()), usualEventBytes) + usualKeyBytes
	}
	buf := make([]byte, 0, size) // growing it would keep every earlier copy alive
	for i, message := range events {
		e, err := readEvent(message)
		if err == nil {
			err = e.Validate(s.Valid, now)
		}
		if err != nil {
			b.results[i] = refusal(message, err)
			s.refusals.add(cmp.Or(e.Device, message.GetDeviceId()), b.results[i].GetField(), b.results[i].GetReason(), 1, now)
			continue
		}
		keyAt := len(buf)
		buf = append(buf, e.Device...)
		valueAt := len(buf)
		if message.GetEnvelope() != "" {
			buf = append(buf, message.GetEnvelope()...)
		} else {
			buf = e.AppendJSON(buf)
		}
		record := stream.Record{Topic: s.Events.Name, Partition: stream.ByKey, Key: buf[keyAt:valueAt], Value: buf[valueAt:]}
		if heldBack {
			record.Headers = heldBackHeaders
		}
		b.records = append(b.records, record)
	}
	b.bytes = len(buf)
	return b
}

func readEvent(m *rekapv1.Event) (event.Event, error) {
	invalid := func(field, reason string) (event.Event, error) {
		return event.Event{}, &event.InvalidError{Field: field, Reason: reason}
	}
	switch {
	case m.GetEnvelope() != "" && (m.GetEventId() != "" || m.GetOccurredAt() != nil || m.GetDeviceId() != "" || m.TemperatureC != nil):
		e, _ := event.Parse(m.GetEnvelope()) // only the device is needed, which an invalid event may have too
		return e, &event.InvalidError{Field: "envelope", Reason: "is given together with other fields; send one or the other"}
	case m.GetEnvelope() != "":
		return event.Parse(m.GetEnvelope())
	case m.GetOccurredAt() == nil:
		return invalid(event.FieldOccurredAt, "is missing")
	case !m.GetOccurredAt().IsValid():
		return invalid(event.FieldOccurredAt, "is not a time in the years 1 to 9999; are its seconds really milliseconds?")
	case m.TemperatureC == nil:
		return invalid(event.FieldTemperature, "is missing")
	}
	temperature, err := event.FromFloat(m.GetTemperatureC())
	if err != nil {
		return invalid(event.FieldTemperature, err.Error())
	}
	return event.Event{ID: m.GetEventId(), OccurredAt: m.GetOccurredAt().AsTime(), Device: m.GetDeviceId(), Temperature: temperature}, nil
}

func refusal(m *rekapv1.Event, err error) *rekapv1.EventResult {
	result := &rekapv1.EventResult{Outcome: rekapv1.Outcome_OUTCOME_REFUSED, Reason: err.Error()}
	if invalid, ok := errors.AsType[*event.InvalidError](err); ok {
		result.Field, result.Reason = invalid.Field, strings.ToValidUTF8(invalid.Reason, "?")
	}
	if name, ok := messageFields[result.Field]; ok && m.GetEnvelope() == "" {
		result.Field = name
	}
	return result
}

func failure(err error) *rekapv1.EventResult {
	return &rekapv1.EventResult{Outcome: rekapv1.Outcome_OUTCOME_FAILED, Reason: "Kafka did not acknowledge it (" + err.Error() + "); send it again"}
}

// settle gives each record its result.
func (b *batch) settle(resultOf func(record int) *rekapv1.EventResult) {
	record := 0
	for i, result := range b.results {
		if result == nil {
			b.results[i] = resultOf(record)
			record++
		}
	}
	b.settled(b.results)
	b.records = nil // a stream whose caller does not read keeps its batches
	shortenReasons(b.results)
	close(b.done)
}

// shortenReasons keeps a response under the 4 MiB that clients take, and lets equal results share their memory.
func shortenReasons(results []*rekapv1.EventResult) {
	const wholeReasonsBytes, shortReasonBytes = 2 << 20, 100
	total := 0
	for i, result := range results {
		total += len(result.GetReason())
		if total > wholeReasonsBytes && len(result.GetReason()) > shortReasonBytes {
			result.Reason = strings.ToValidUTF8(result.GetReason()[:shortReasonBytes], "") + "…"
		}
		if i > 0 && result.GetReason() != "" && proto.Equal(result, results[i-1]) {
			results[i] = results[i-1]
		}
	}
}

func (b *batch) await(ctx context.Context) ([]*rekapv1.EventResult, error) {
	select {
	case <-b.done:
		return b.results, nil
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}
