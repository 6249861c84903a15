package perekam

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// Writes that have all failed for this long make the instance unhealthy.
	lastingFailure = 2 * time.Second
	// An instance that is unhealthy may get no more events to prove itself with, so a failure counts only this long.
	// One that the topic's limits explain counts until they change.
	failureMemory           = time.Minute
	failureReminderInterval = 10 * time.Second
)

// failures reports writes that fail while Kafka answers, as when it denies them or lacks in-sync replicas.
type failures struct {
	log *slog.Logger

	mu    sync.Mutex
	cause error
	// since is when the failures began that no success has interrupted.
	since, last, loggedAt time.Time
}

// note takes one batch's outcome. The cause is nil if none of its events failed.
func (f *failures) note(succeeded bool, cause error, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if cause != nil {
		f.cause, f.last = cause, now
	}
	if succeeded {
		f.since = time.Time{}
	} else if cause != nil && f.since.IsZero() {
		f.since = now
	}
	if cause != nil && now.Sub(f.loggedAt) >= failureReminderInterval {
		f.loggedAt = now
		f.log.Warn("Kafka did not acknowledge some events", "cause", cause)
	}
}

func (f *failures) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cause, f.since = nil, time.Time{}
}

// recent is for a warning.
func (f *failures) recent(now time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cause == nil || now.Sub(f.last) > failureMemory {
		return nil
	}
	return fmt.Errorf("in the last minute, Kafka did not acknowledge some events: %w", f.cause)
}

// lasting is for health.
func (f *failures) lasting(now time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, overLimit := errors.AsType[overLimitError](f.cause)
	if f.since.IsZero() || f.last.Sub(f.since) < lastingFailure || now.Sub(f.last) > failureMemory && !overLimit {
		return nil
	}
	return fmt.Errorf("every write fails: %w", f.cause)
}
