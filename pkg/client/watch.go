package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	// A live watch has a heartbeat every 5 s. One that is starting may wait for a takeover.
	liveTimeout, startTimeout = 15 * time.Second, 45 * time.Second
	firstPause, longestPause  = 100 * time.Millisecond, 2 * time.Second
)

var errSilent = status.Error(codes.Unavailable, "the watch has had no heartbeat")

// Watch yields the responses of WatchSummaries, and resumes from the last one whenever the call is cut or falls silent.
//
// It yields each error too. After UNAVAILABLE and RESOURCE_EXHAUSTED it goes on for as long as the loop does, and any other
// ends it. OUT_OF_RANGE means that the missed updates are gone: read them from the history, and watch without a token.
func (c *Client) Watch(ctx context.Context, request *rekapv1.WatchSummariesRequest) iter.Seq2[*rekapv1.WatchSummariesResponse, error] {
	return resuming(ctx, request.GetResumeToken(), func(ctx context.Context, token string) (watchCall[*rekapv1.WatchSummariesResponse], error) {
		resumed := proto.CloneOf(request)
		resumed.ResumeToken = token
		return c.Summaries.WatchSummaries(ctx, resumed)
	})
}

// WatchRows is Watch for a declared job.
func (c *Client) WatchRows(ctx context.Context, request *rekapv1.WatchRowsRequest) iter.Seq2[*rekapv1.WatchRowsResponse, error] {
	return resuming(ctx, request.GetResumeToken(), func(ctx context.Context, token string) (watchCall[*rekapv1.WatchRowsResponse], error) {
		resumed := proto.CloneOf(request)
		resumed.ResumeToken = token
		return c.Jobs.WatchRows(ctx, resumed)
	})
}

type watchResponse interface {
	GetResumeToken() string
	GetLive() bool
}

type watchCall[R watchResponse] interface{ Recv() (R, error) }

type watchOpener[R watchResponse] func(ctx context.Context, token string) (watchCall[R], error)

func resuming[R watchResponse](ctx context.Context, firstToken string, open watchOpener[R]) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		var none R
		token := firstToken
		for pause := firstPause; ; pause = min(2*pause, longestPause) {
			err := watchOnce(ctx, token, open, func(response R) bool {
				token, pause = response.GetResumeToken(), firstPause
				return yield(response, nil)
			})
			if code := status.Code(err); err == nil || !yield(none, err) || code != codes.Unavailable && code != codes.ResourceExhausted {
				return
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				yield(none, status.FromContextError(ctx.Err()).Err())
				return
			}
		}
	}
}

// watchOnce returns nil once deliver has returned false.
func watchOnce[R watchResponse](ctx context.Context, token string, open watchOpener[R], deliver func(R) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(startTimeout, func() { cancel(errSilent) })
	defer silence.Stop()
	call, err := open(ctx, token)
	for err == nil {
		var response R
		if response, err = call.Recv(); err != nil {
			break
		}
		silence.Stop() // a slow reader is no silent server
		if !deliver(response) {
			return nil
		}
		if response.GetLive() {
			silence.Reset(liveTimeout)
		} else {
			silence.Reset(startTimeout)
		}
	}
	switch {
	case errors.Is(context.Cause(ctx), errSilent):
		return errSilent
	case errors.Is(err, io.EOF):
		return status.Error(codes.Unavailable, "the server ended the watch")
	default:
		return err
	}
}
