package cli

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/pkg/client"
)

// An address that has never answered is probably wrong, so it gets less time than an outage.
const firstContactPatience = 2 * time.Second

type clientFlags struct {
	Addr    []string `default:"127.0.0.1:7070" help:"Where rekap listens; a list, if the services run apart."`
	Timeout duration `default:"1m" help:"How long to wait through an outage."`

	Credentials credentialFlags `embed:"" group:"Credentials"`
	Insecure    bool            `group:"Credentials" help:"Send the token without TLS to addresses other than loopback."`
}

// remote is a running rekap, as the client commands see it.
type remote struct {
	*client.Client
	*console
	patience time.Duration
	answered bool
	// tireless means that an outage is waited through, however long it lasts.
	tireless bool
}

func (f *clientFlags) dial(c *console, more ...grpc.DialOption) (*remote, error) {
	options, err := f.Credentials.dialOptions(f.Addr, f.Insecure)
	if err != nil {
		return nil, err
	}
	connection, err := client.Dial(f.Addr, append(options, more...)...)
	if err != nil {
		return nil, usagef("--addr: %w", err)
	}
	return &remote{Client: connection, console: c, patience: max(f.Timeout.Duration, time.Second)}, nil
}

// at returns the same flags for one of the addresses.
func (f *clientFlags) at(address string) *clientFlags {
	one := *f
	one.Addr = []string{address}
	return &one
}

// persist repeats a call that fails for a reason that may pass, and says what it waits for.
func (r *remote) persist(ctx context.Context, call func(context.Context) error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, time.Second
	for started, said := time.Now(), false; ; {
		attempt, cancel := context.WithTimeout(ctx, r.patience)
		err := call(attempt)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil || len(status.Convert(err).Details()) > 0 { // only rekap itself adds details
			r.answered = true
		}
		patience := r.patience
		if !r.answered {
			patience = min(patience, firstContactPatience)
		}
		waits := mayPass(err) && time.Since(started) <= patience
		if r.tireless {
			waits = mayPass(err) || status.Code(err) == codes.DeadlineExceeded
		}
		if !waits {
			return err
		}
		if (r.answered || r.tireless) && !said && time.Since(started) > time.Second {
			r.say("waiting: %s", plainMessage(err))
			said = true
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// eachPage calls a list until it ends. Token is the request's page_token.
func eachPage[Request any, Page interface{ GetNextPageToken() string }](
	ctx context.Context, r *remote, list func(context.Context, Request, ...grpc.CallOption) (Page, error),
	request Request, token *string, visit func(page Page, last bool) error,
) error {
	for {
		var page Page
		if err := r.persist(ctx, func(ctx context.Context) (err error) {
			page, err = list(ctx, request)
			return err
		}); err != nil {
			return err
		}
		*token = page.GetNextPageToken()
		if err := visit(page, *token == ""); err != nil || *token == "" {
			return err
		}
	}
}

// errNotAcknowledged marks events that must be sent again.
var errNotAcknowledged = errors.New("some events failed")

func mayPass(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.ResourceExhausted || errors.Is(err, errNotAcknowledged)
}
