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
	return func(yield func(*rekapv1.WatchSummariesResponse, error) bool) {
		request := proto.CloneOf(request)
		for pause := firstPause; ; pause = min(2*pause, longestPause) {
			err := c.watchOnce(ctx, request, func(response *rekapv1.WatchSummariesResponse) bool {
				request.ResumeToken, pause = response.GetResumeToken(), firstPause
				return yield(response, nil)
			})
			if code := status.Code(err); err == nil || !yield(nil, err) || code != codes.Unavailable && code != codes.ResourceExhausted {
				return
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				yield(nil, status.FromContextError(ctx.Err()).Err())
				return
			}
		}
	}
}

// watchOnce returns nil once deliver has returned false.
func (c *Client) watchOnce(ctx context.Context, request *rekapv1.WatchSummariesRequest, deliver func(*rekapv1.WatchSummariesResponse) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(startTimeout, func() { cancel(errSilent) })
	defer silence.Stop()
	call, err := c.Summaries.WatchSummaries(ctx, request)
	for err == nil {
		var response *rekapv1.WatchSummariesResponse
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
