package setaside

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// retriedTopic has a record for each retry of a whole list. Its key is the reason, and its value the token of the list's ends.
func (t *Topic) retriedTopic() string { return t.Group + "-rekap-retried" }

func retryToken(reason, ends string) string { return ends + ":" + reason }

// MarkRetried implements the API.
func (s *Service) MarkRetried(ctx context.Context, request *rekapv1.MarkRetriedRequest) (*rekapv1.MarkRetriedResponse, error) {
	t, err := s.find(request.GetName())
	if err != nil {
		return nil, err
	}
	return new(rekapv1.MarkRetriedResponse), s.inTurn(ctx, func() error { return t.markRetried(ctx, request.GetRetryToken()) })
}

// RetrySetAside implements the API.
func (s *Service) RetrySetAside(ctx context.Context, request *rekapv1.RetrySetAsideRequest) (response *rekapv1.RetrySetAsideResponse, err error) {
	t, err := s.find(request.GetName())
	if err != nil {
		return nil, err
	}
	if t.Retry == nil {
		return nil, api.Error(codes.FailedPrecondition, "NOT_RETRIABLE", t.Group+" is no connector that can write its records again; "+
			"for a summary, its table or a join, correct the cause and run `rekap replay`")
	}
	err = s.inTurn(ctx, func() (err error) {
		if response, err = t.Retry(ctx); err != nil {
			return api.Unavailable(err)
		}
		return nil
	})
	return response, err
}

func (t *Topic) markRetried(ctx context.Context, token string) error {
	extents, err := t.Extents(ctx)
	if err != nil {
		return api.Unavailable(err)
	}
	ends, reason, _ := strings.Cut(token, ":")
	if _, ok := cutAtToken(extents, ends); !ok || !slices.Contains(t.Reasons, reason) {
		return api.InvalidField("retry_token", "is not from a list of %s; list this job's records of one reason again", t.Spec.Name)
	}
	if err := t.kafka.WriteSetting(ctx, t.retriedTopic(), reason, []byte(ends)); err != nil {
		return api.Unavailable(err)
	}
	return nil
}

// retries knows how far the records of each reason have been sent again.
type retries struct {
	read   stream.Extent
	tokens map[string]string
}

// refresh reports whether there has been a retry since the last time.
func (r *retries) refresh(ctx context.Context, t *Topic) (changed bool, _ error) {
	topic, err := t.kafka.Describe(ctx, t.retriedTopic())
	if err != nil { // a topic that is missing or may not be read leaves the warnings as they are
		return false, ctx.Err()
	}
	extent, err := t.kafka.Extent(ctx, topic, 0)
	if err != nil || extent == r.read {
		return false, err
	}
	tokens := map[string]string{}
	err = t.kafka.ScanRecords(ctx, t.Group, []stream.Extent{extent}, func(record *stream.Record) error {
		tokens[string(record.Key)] = record.Text()
		return nil
	})
	if err == nil {
		r.read, r.tokens = extent, tokens
	}
	return err == nil, err
}

// through returns, for each reason, the parts of the extents that were retried.
func (r *retries) through(extents []stream.Extent) map[string][]stream.Extent {
	retried := map[string][]stream.Extent{}
	for reason, token := range r.tokens {
		if cut, ok := cutAtToken(extents, token); ok {
			retried[reason] = cut
		}
	}
	return retried
}
