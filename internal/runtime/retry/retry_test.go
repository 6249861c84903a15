package retry

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

func TestLoopEndsWithAFatalErrorAndKeepsItAsTheProblem(t *testing.T) {
	var problem Problem
	attempts, fatal := 0, stream.Fatalf("fatal")
	err := Loop(t.Context(), slog.New(slog.DiscardHandler), &problem, func(context.Context) error {
		if attempts++; attempts < 3 {
			return errors.New("transient")
		}
		return fatal
	})
	if !errors.Is(err, fatal) || !errors.Is(problem.Err(), fatal) || attempts != 3 {
		t.Errorf("got %v and problem %v after %d attempts", err, problem.Err(), attempts)
	}
}

func TestLoopDoesNotReturnTheErrorThatEndedItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Hour, func() { cancel(stream.Fatalf("another worker's")) }) // past the library's default limit
		err := Loop(ctx, slog.New(slog.DiscardHandler), new(Problem), func(context.Context) error { return errors.New("transient") })
		if err != nil || ctx.Err() == nil {
			t.Errorf("got %v, with the context's error %v", err, ctx.Err())
		}
	})
}

func TestPollTellsItsEndsApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure := errors.New("failure")
		ended, cancel := context.WithCancelCause(t.Context())
		cancel(failure)
		for _, c := range []struct {
			ctx       context.Context
			holds     bool
			err, want error
		}{
			{t.Context(), true, nil, nil}, {t.Context(), false, failure, failure}, {t.Context(), false, nil, ErrTimeout},
			{ended, true, nil, nil}, {ended, false, nil, context.Canceled},
		} {
			if got := Poll(c.ctx, time.Second, time.Minute, func() (bool, error) { return c.holds, c.err }); !errors.Is(got, c.want) {
				t.Errorf("%+v: got %v", c, got)
			}
		}
	})
}
