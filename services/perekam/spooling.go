package perekam

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/api"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/retry"
	"github.com/rekap/rekap/internal/stream"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekam/internal/spool"
)

// How often a batch that waits for Kafka looks whether an outage has been noticed.
const outageCheckInterval = 200 * time.Millisecond

// divert spools a whole batch, or returns the error for its caller.
func (s *service) divert(b *batch, outage error) error {
	err := s.spoolBatch(b, outage)
	if status.Code(err) == codes.ResourceExhausted {
		s.writes.fail(CauseSpoolFull, len(b.records))
	} else {
		s.writes.fail(CauseOutage, len(b.records))
	}
	return err
}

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

// await settles a batch that was handed to Kafka, and returns when Kafka is done with it.
func (s *service) await(b *batch, delivery *kafka.Delivery) {
	if s.spool == nil {
		s.settle(b, delivery.Receipts())
		return
	}
	answer := make(chan []kafka.Receipt, 1)
	go func() { answer <- delivery.Receipts() }()
	for {
		select {
		case receipts := <-answer:
			s.settle(b, receipts)
			return
		case <-time.After(outageCheckInterval):
		}
		// The caller need not sit out the delivery timeout. If both copies arrive, one is a duplicate.
		if outage := s.outage(); outage != nil && s.spoolBatch(b, outage) == nil {
			s.writes.fail(CauseOutage, len(b.records))
			<-answer
			return
		}
	}
}

// settle spools what Kafka did not acknowledge, if it can.
func (s *service) settle(b *batch, receipts []kafka.Receipt) {
	maySpool := func(err error) bool { return err != nil && s.spool != nil && !kafka.IsRefusal(err) }
	var unanswered []stream.Record
	succeeded := 0
	for i, receipt := range receipts {
		if receipt.Err == nil {
			succeeded++
		} else if maySpool(receipt.Err) {
			unanswered = append(unanswered, b.records[i])
		}
	}
	s.writes.succeed(succeeded)
	if succeeded < len(receipts) {
		s.writes.fail(CauseOutage, len(receipts)-succeeded)
	}
	var spoolErr error
	if len(unanswered) > 0 {
		spoolErr = s.spoolRecords(unanswered)
	}
	b.settle(func(i int) *rekapv1.EventResult {
		switch err := receipts[i].Err; {
		case err == nil:
			return stored
		case !maySpool(err):
			return failure(err)
		case spoolErr != nil:
			return failure(fmt.Errorf("%w; and %w", err, spoolErr))
		default:
			return spooled
		}
	})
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
		s.Log.Info("the spool is drained")
	}
	return nil
}

// heldBackRecord takes any line. One that is no event goes without a key, for perekap to set aside and book.
func heldBackRecord(topic string, line []byte) stream.Record {
	record := stream.Record{Topic: topic, Partition: stream.ByKey, Value: line, Headers: heldBackHeaders}
	if e, err := event.Parse(record.Text()); err == nil && event.ValidateDevice(e.Device) == nil {
		record.Key = []byte(e.Device)
	}
	return record
}

func (s *service) sendSpooled(lines [][]byte) error {
	records := make([]stream.Record, len(lines))
	for i, line := range lines {
		records[i] = heldBackRecord(s.Events.Name, line)
	}
	err := s.producer.Load().Write(records)
	if kafka.IsRefusal(err) {
		return fmt.Errorf("%w; check the topic's max.message.bytes and cleanup.policy", err)
	}
	s.notDraining.Set(err)
	return err
}

// unlessSpooling forgives a fault of Kafka while the spool takes events in its place.
func (s *service) unlessSpooling(probe func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := probe(ctx)
		if err == nil || s.spool == nil || errors.Is(err, errStarting) {
			return err
		}
		if fault := s.spool.State().Fault; fault != nil {
			return fmt.Errorf("%w; and %w", err, fault)
		}
		return nil
	}
}

func (s *service) reportSpool(status *rekapv1.ServiceStatus) {
	state := s.spool.State()
	status.Spool = &rekapv1.Spool{SizeBytes: state.WaitingBytes, LimitBytes: state.LimitBytes, DrainedBytes: state.DrainedBytes}
	if !state.Since.IsZero() {
		status.Spool.OldestSpoolTime = timestamppb.New(state.Since)
	}
	if err := s.outage(); err != nil {
		status.Warnings = append(status.Warnings, fmt.Sprintf("events go to the spool until Kafka takes them again: %v", err))
	} else if err := s.notDraining.Err(); err != nil {
		status.Warnings = append(status.Warnings, fmt.Sprintf("the spool is not draining: %v", err))
	}
}
