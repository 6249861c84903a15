// Package retry keeps work going through outages, and says what it waits for.
package retry

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
	// An error that lasts is logged this often.
	reminderInterval = 10 * time.Second
)

// Loop repeats work until it succeeds, fails with a stream.FatalError, or ctx
// ends, which is no error. The last error stays in problem until work clears it.
func Loop(ctx context.Context, log *slog.Logger, problem *Problem, work func(context.Context) error) error {
	pauses := newPauses(longestPause)
	var loggedAt time.Time
	var logged string
	err := repeat(ctx, pauses, 0, func() error {
		started := time.Now()
		err := work(ctx)
		if err == nil || ctx.Err() != nil {
			return nil
		}
		problem.Set(err)
		if stream.IsFatal(err) {
			return backoff.Permanent(err)
		}
		if err.Error() != logged || time.Since(loggedAt) > reminderInterval {
			log.Warn("waiting to try again", "cause", err)
			logged, loggedAt = err.Error(), time.Now()
		}
		if time.Since(started) > reminderInterval {
			pauses.Reset()
		}
		return err
	})
	if errors.Is(err, ctx.Err()) { // ctx ended during a pause
		return nil
	}
	return err
}

// While repeats a call, after growing pauses, for as long as retryable accepts its error.
func While(ctx context.Context, longestPause time.Duration, call func() error, retryable func(error) bool) error {
	return repeat(ctx, newPauses(longestPause), 0, func() error {
		err := call()
		if err != nil && !retryable(err) {
			return backoff.Permanent(err)
		}
		return err
	})
}

// ErrTimeout means that Poll's condition did not come to hold in time.
var ErrTimeout = errors.New("timed out")

// Poll checks a condition at once, and then at an interval, until it holds or fails. A timeout of 0 is none.
func Poll(ctx context.Context, interval, timeout time.Duration, condition func() (holds bool, err error)) error {
	return repeat(ctx, backoff.NewConstantBackOff(interval), timeout, func() error {
		holds, err := condition()
		if err == nil && !holds {
			return ErrTimeout
		}
		return backoff.Permanent(err)
	})
}

func newPauses(longest time.Duration) backoff.BackOff {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = firstPause, longest
	return pauses
}

// repeat returns ctx.Err() if ctx ends first. The library would return the context's cause, which may be another goroutine's error.
func repeat(ctx context.Context, pauses backoff.BackOff, timeout time.Duration, attempt func() error) error {
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		last = attempt()
		return struct{}{}, last
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(timeout))
	if _, permanent := errors.AsType[*backoff.PermanentError](last); err != nil && !permanent && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
