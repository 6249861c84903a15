package perekam

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/rekap/rekap/internal/kafka"
)

const (
	limitsInterval = 3 * time.Second
	// Limits that cannot be read are asked for less often, as a broker logs each denial.
	unreadableLimitsInterval = 30 * time.Second
)

// followLimits replaces the writer whenever the events topic's limits change. It ends with the writer's failure, or with ctx.
func (s *service) followLimits(ctx context.Context, known kafka.Limits) error {
	for interval := limitsInterval; ; {
		pause, cancel := context.WithTimeout(ctx, interval)
		err := s.writer.Load().batched.AwaitFailure(pause)
		cancel()
		if err != nil || ctx.Err() != nil {
			return err
		}
		if s.outage() != nil {
			continue
		}
		limits, err := s.readLimits(ctx)
		interval = limitsInterval
		switch {
		case err != nil:
			interval = unreadableLimitsInterval
			s.retrySpooled() // only a write shows whether the limits have changed
		case limits != known:
			s.Log.Info("the events topic's limits have changed", "max.message.bytes", limits.MaxMessageBytes, "compacted", limits.Compacted)
			if err := s.replaceWriter(ctx); err != nil {
				return err
			}
			// A refusal may have come before a stricter limit was noticed, and still holds.
			if limits.MaxMessageBytes > known.MaxMessageBytes || known.Compacted && !limits.Compacted {
				s.reconsiderRefusals()
			}
			known = limits
		}
	}
}

// replaceWriter waits until the old one has no live events in flight, so that none fails or is overtaken.
func (s *service) replaceWriter(ctx context.Context) error {
	w, err := s.newWriter(ctx)
	if err != nil {
		return err
	}
	if err := s.queue.Acquire(ctx, s.QueueBytes); err != nil {
		w.close()
		return err
	}
	old := s.writer.Swap(w)
	s.queue.Release(s.QueueBytes)
	s.sending.Lock()
	defer s.sending.Unlock()
	old.close()
	return nil
}

// reconsiderRefusals gives up what was concluded from the topic's earlier limits.
func (s *service) reconsiderRefusals() {
	s.tooLarge.Set(nil)
	s.failures.forget()
	s.retrySpooled()
}

func (s *service) retrySpooled() {
	if s.spool != nil {
		s.spool.RetryRefused()
	}
}

// readLimits also notes a compaction that deletes events before their retention is over.
func (s *service) readLimits(ctx context.Context) (kafka.Limits, error) {
	limits, err := s.Kafka.Limits(ctx, s.Events.Name)
	if err != nil {
		return limits, err
	}
	var danger error
	if limits.Compacted && s.Embedded == nil { // the embedded broker never compacts
		settings, err := s.Kafka.TopicSettings(ctx, s.Events.Name)
		if err != nil {
			return limits, err
		}
		if lagMs, _ := strconv.ParseInt(settings["min.compaction.lag.ms"], 10, 64); lagMs < max(s.Events.Retention.Milliseconds(), 1) {
			danger = fmt.Errorf("topic %s is compacted, so Kafka deletes all but each device's last event, whether or not they are counted yet; run %s",
				s.Events.Name, kafka.AlterCommand(s.Events.Name, "cleanup.policy=delete"))
		}
	}
	if danger != nil && s.compacted.Err() == nil {
		s.Log.Warn(danger.Error())
	}
	s.compacted.Set(danger)
	return limits, nil
}
