// Package retry keeps work going through outages, and says what it waits for.
package retry

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
	// A fault that lasts is logged this often.
	reminderInterval = 10 * time.Second
)

// Loop repeats work until it succeeds, fails with a stream.FatalError, or ctx
// ends, which is no error. The last fault stays in problem until work clears it.
func Loop(ctx context.Context, log *slog.Logger, problem *Problem, work func(context.Context) error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = firstPause, longestPause
	var loggedAt time.Time
	var logged string
	for {
		started := time.Now()
		err := work(ctx)
		if err == nil || ctx.Err() != nil {
			return nil
		}
		problem.Set(err)
		if stream.IsFatal(err) {
			return err
		}
		if err.Error() != logged || time.Since(loggedAt) > reminderInterval {
			log.Warn("waiting to try again", "cause", err)
			logged, loggedAt = err.Error(), time.Now()
		}
		if time.Since(started) > reminderInterval {
			pauses.Reset()
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return nil
		}
	}
}

// Problem holds the fault that keeps some work from running, for health and status.
type Problem struct {
	mu  sync.Mutex
	err error
}

// Set records a fault; nil clears it.
func (p *Problem) Set(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = err
}

// Clear clears the fault if it is that one.
func (p *Problem) Clear(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if errors.Is(p.err, err) {
		p.err = nil
	}
}

// Err returns the fault, or nil.
func (p *Problem) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}
