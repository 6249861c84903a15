// Package remote is a running rekap as the commands call it: through outages, and page by page.
package remote

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/pkg/client"
)

// FirstContactTimeout is shorter than the timeout for an outage, since an address that has never answered is probably wrong.
const FirstContactTimeout = 2 * time.Second

// Client is for one goroutine.
type Client struct {
	*client.Client
	// Timeout is how long a call waits through an outage.
	Timeout time.Duration
	// Say prints a line for the user.
	Say func(format string, args ...any)

	answered, waitsForever bool
}

// WaitingForever returns a copy whose calls wait through any outage.
func (c *Client) WaitingForever() *Client {
	copied := *c
	copied.waitsForever = true
	return &copied
}

// HasAnswered reports whether any call has reached rekap.
func (c *Client) HasAnswered() bool { return c.answered }

// Window returns the size of perekap's windows, or zero if no instance tells it.
func (c *Client) Window(ctx context.Context) time.Duration {
	for _, process := range c.Status(ctx) {
		for _, service := range process.Services {
			if service.GetWindow() != nil {
				return service.GetWindow().AsDuration()
			}
		}
	}
	return 0
}

// Call repeats a call that fails with a transient error, and says what it waits for.
func (c *Client) Call(ctx context.Context, call func(context.Context) error) error {
	started, said := time.Now(), false
	err := retry.While(ctx, time.Second, func() error {
		attempt, cancel := context.WithTimeout(ctx, c.Timeout)
		defer cancel()
		err := call(attempt)
		c.noteAnswer(err)
		return err
	}, func(err error) bool {
		retries := ctx.Err() == nil && c.retries(err, time.Since(started))
		if retries && (c.answered || c.waitsForever) && !said && time.Since(started) > time.Second {
			c.Say("waiting: %s", Message(err))
			said = true
		}
		return retries
	})
	return cmp.Or(ctx.Err(), err)
}

func (c *Client) noteAnswer(err error) {
	if err == nil || len(status.Convert(err).Details()) > 0 { // only rekap itself adds details
		c.answered = true
	}
}

func (c *Client) retries(err error, waited time.Duration) bool {
	switch {
	case c.waitsForever:
		return IsTransient(err) || status.Code(err) == codes.DeadlineExceeded
	case c.answered:
		return IsTransient(err) && waited <= c.Timeout
	default:
		return IsTransient(err) && waited <= min(c.Timeout, FirstContactTimeout)
	}
}

// ErrNotAcknowledged marks events that must be sent again.
var ErrNotAcknowledged = errors.New("some events failed")

// IsTransient reports whether the same call may succeed later.
func IsTransient(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.ResourceExhausted || errors.Is(err, ErrNotAcknowledged)
}

// Message leaves out the "rpc error: code = …" of a gRPC status.
func Message(err error) string {
	if rpc, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err); ok {
		return rpc.GRPCStatus().Message()
	}
	return err.Error()
}
