package perekam

import (
	"errors"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekam/internal/spool"
)

const (
	// How often a batch that waits for Kafka looks whether an outage has been noticed.
	outageCheckInterval = 200 * time.Millisecond
	// A topic that refuses an event of this size is set up wrongly. A larger one is its sender's, and leaves perekam healthy.
	ordinaryEventBytes = 1024
)

// await settles a batch that was handed to Kafka, and returns when Kafka is done with it.
func (s *service) await(b *batch, receipts func() []kafka.Receipt) {
	if s.spool == nil {
		s.settle(b, receipts())
		return
	}
	answer := make(chan []kafka.Receipt, 1)
	go func() { answer <- receipts() }()
	for {
		select {
		case receipts := <-answer:
			s.settle(b, receipts)
			return
		case <-time.After(outageCheckInterval):
		}
		// The caller need not sit out the delivery timeout. If both copies arrive, one is a duplicate.
		if outage := s.outage(); outage != nil && s.spoolBatch(b, outage) == nil {
			<-answer
			return
		}
	}
}

// settle spools what Kafka did not acknowledge, if it can.
func (s *service) settle(b *batch, receipts []kafka.Receipt) {
	maySpool := func(err error) bool { return err != nil && s.spool != nil && !kafka.IsRefusal(err) }
	var unanswered []stream.Record
	for i, receipt := range receipts {
		if maySpool(receipt.Err) {
			unanswered = append(unanswered, b.records[i])
		}
	}
	var spoolErr error
	if len(unanswered) > 0 {
		spoolErr = s.spoolRecords(unanswered)
	}
	s.account(b.records, receipts, errors.Is(spoolErr, spool.ErrFull))
	b.settle(func(i int) *rekapv1.EventResult {
		switch err := receipts[i].Err; {
		case err == nil:
			return stored
		case !maySpool(err):
			return failure(s.explainFailure(err))
		case spoolErr != nil:
			return failure(fmt.Errorf("%w; and %w", s.explainFailure(err), spoolErr))
		default:
			return spooled
		}
	})
}

// account tells the availability check, status and the log how a batch's writes went.
func (s *service) account(records []stream.Record, receipts []kafka.Receipt, spoolFull bool) {
	now, succeeded, failed := time.Now(), 0, map[Cause]int{}
	var cause error
	for i, receipt := range receipts {
		switch err := receipt.Err; {
		case err == nil:
			succeeded++
			continue
		case kafka.IsRefusal(err):
			failed[CauseTopic]++
			s.noteTooLarge(&records[i], err, now)
			if records[i].Size() > ordinaryEventBytes {
				continue
			}
		case kafka.IsUnanswered(err) || s.brokerErr() != nil:
			failed[s.causeOfOutage(spoolFull)]++
		default:
			failed[CauseBrokerError]++
		}
		cause = receipt.Err
	}
	s.writes.succeed(succeeded)
	for kind, count := range failed {
		s.writes.fail(kind, count)
	}
	if cause != nil && s.outage() != nil {
		cause = nil // health reports it
	}
	s.failures.note(succeeded > 0, s.explainFailure(cause), now)
}

func (s *service) noteTooLarge(record *stream.Record, refusal error, now time.Time) {
	s.refusals.add(string(record.Key), "", fmt.Sprintf("has %d bytes, and topic %s does not take it", len(record.Value), record.Topic), 1, now)
	if s.tooLarge.Err() == nil {
		s.Log.Warn("the topic refuses some events", "cause", refusal)
	}
	s.tooLarge.Set(fmt.Errorf("some events fail: %w", refusal))
}

func (s *service) causeOfOutage(spoolFull bool) Cause {
	switch {
	case s.brokerErr() != nil:
		return CauseDisk
	case spoolFull:
		return CauseSpoolFull
	default:
		return CauseOutage
	}
}

// explainFailure adds the next step to a receipt's error.
func (s *service) explainFailure(err error) error {
	if err == nil || kafka.IsRefusal(err) {
		return err
	}
	if cause := s.brokerErr(); cause != nil {
		return cause
	}
	if kafka.IsUnanswered(err) {
		return fmt.Errorf("writing to %s: %w; check that its partitions have leaders and enough in-sync replicas", s.Events.Name, err)
	}
	return fmt.Errorf("writing to %s: %w; check the topic's ACLs, and the brokers' logs and disks", s.Events.Name, err)
}
