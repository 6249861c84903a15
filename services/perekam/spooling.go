package perekam

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekam/internal/spool"
)

// divert spools a whole batch, or returns the error for its caller.
func (s *service) divert(b *batch, outage error) error {
	err := s.spoolBatch(b, outage)
	if err != nil {
		s.writes.fail(s.causeOfOutage(status.Code(err) == codes.ResourceExhausted), len(b.records))
	}
	return err
}

// spoolBatch settles the batch, unless it returns an error.
func (s *service) spoolBatch(b *batch, outage error) error {
	if s.spool == nil {
		return api.Unavailable(outage)
	}
	err := s.spoolRecords(b.records)
	if errors.Is(err, spool.ErrFull) {
		return api.Error(codes.ResourceExhausted, "SPOOL_FULL",
			fmt.Sprintf("%v; and %v; nothing of this batch was stored, so send it again later", outage, err))
	}
	if err != nil {
		return api.Unavailable(fmt.Errorf("%w; and %w", outage, err))
	}
	// The count is saved before the caller has its answer, so that a crash cannot take it from the availability check.
	s.writes.fail(s.causeOfOutage(false), len(b.records))
	b.settle(func(int) *rekapv1.EventResult { return spooled })
	return nil
}

func (s *service) spoolRecords(records []stream.Record) error {
	envelopes := make([][]byte, len(records))
	for i := range records {
		envelopes[i] = records[i].Value
	}
	return s.spool.Append(envelopes)
}

// drain empties the spool whenever it has events and Kafka answers.
func (s *service) drain(ctx context.Context) error {
	for s.spool.Await(ctx) {
		err := retry.Loop(ctx, s.Log.With("task", "draining the spool"), &s.notDraining, func(ctx context.Context) error {
			if err := s.outage(); err != nil {
				return err
			}
			return s.spool.Drain(ctx, s.sendSpooled)
		})
		if err != nil || ctx.Err() != nil {
			return err
		}
		s.notDraining.Set(nil)
		if s.spool.State().RefusedBytes == 0 {
			s.spoolRefused.Set(nil)
			s.Log.Info("the spool is drained")
		}
	}
	return nil
}

// heldBackRecord takes any line, for perekap to set aside if it is no event. One that names no device has
// an empty key, since a compacted topic refuses a record without any.
func heldBackRecord(topic string, line []byte) stream.Record {
	record := stream.Record{Topic: topic, Partition: stream.ByKey, Key: []byte{}, Value: line, Headers: heldBackHeaders}
	if e, _ := event.Parse(record.Text()); event.ValidateDevice(e.Device) == nil {
		record.Key = []byte(e.Device)
	}
	return record
}

func (s *service) sendSpooled(lines [][]byte) (refused [][]byte, _ error) {
	records := make([]stream.Record, len(lines))
	for i, line := range lines {
		records[i] = heldBackRecord(s.Events.Name, line)
	}
	for i, receipt := range s.write(records) {
		if kafka.IsRefusal(receipt.Err) {
			refused = append(refused, lines[i])
			s.noteSpoolRefusal(receipt.Err)
		} else if receipt.Err != nil {
			return nil, s.explainFailure(receipt.Err)
		}
	}
	if len(refused) == 0 { // otherwise the spool may yet fail to put them aside
		s.notDraining.Set(nil)
	}
	s.failures.note(len(refused) < len(lines), nil, time.Now())
	return refused, nil
}

func (s *service) noteSpoolRefusal(cause error) {
	if s.spoolRefused.Err() == nil {
		s.Log.Warn("spooled events wait until the topic takes them, and the others go on", "cause", cause)
	}
	s.spoolRefused.Set(cause)
}

// unlessSpooling forgives an error of Kafka while the spool takes events in its place.
func (s *service) unlessSpooling(probe func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := probe(ctx)
		if err == nil || s.spool == nil || errors.Is(err, errStarting) || kafka.IsRefusal(err) {
			return err
		}
		if spoolErr := s.spool.Probe(); spoolErr != nil {
			return fmt.Errorf("%w; and %w", err, spoolErr)
		}
		return nil
	}
}

func (s *service) reportSpool(status *rekapv1.ServiceStatus) {
	state := s.spool.State()
	status.Spool = &rekapv1.Spool{SizeBytes: state.WaitingBytes, LimitBytes: state.LimitBytes, DrainedBytes: state.DrainedBytes, RefusedBytes: state.RefusedBytes}
	if !state.Since.IsZero() {
		status.Spool.OldestSpoolTime = timestamppb.New(state.Since)
	}
	warn := func(format string, args ...any) {
		status.Warnings = append(status.Warnings, fmt.Sprintf(format, args...))
	}
	outage := s.outage()
	switch {
	case outage != nil && state.Err == nil:
		warn("events go to the spool until Kafka takes them again: %v", outage)
	case outage == nil && state.Err != nil:
		warn("events would be turned away if Kafka went down: %v", state.Err)
	}
	if err := s.notDraining.Err(); err != nil && outage == nil {
		warn("the spool is not draining: %v", err)
	}
	if err := s.spoolRefused.Err(); err != nil {
		warn("some spooled events wait until the topic takes them, and the others go on: %v", err)
	}
	status.Warnings = append(status.Warnings, s.spool.Losses()...)
}
