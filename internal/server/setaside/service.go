package setaside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Each call has a Kafka client of its own.
const maxCalls = 4

// Service answers for the jobs of one process.
type Service struct {
	rekapv1.UnimplementedSetAsideServiceServer
	log   *slog.Logger
	jobs  []Jobs
	calls chan struct{}
}

// NewService takes the services of a process that have jobs.
func NewService(log *slog.Logger, jobs ...Jobs) *Service {
	return &Service{log: log, jobs: jobs, calls: make(chan struct{}, maxCalls)}
}

// HasDefault reports whether a request without a name has a job here.
func (s *Service) HasDefault() bool {
	_, err := s.find("")
	return err == nil
}

func (s *Service) topics() (topics []*Topic) {
	for _, jobs := range s.jobs {
		topics = append(topics, jobs.SetAsideTopics()...)
	}
	return topics
}

// find prefers a group, because an alias may be another job's group.
func (s *Service) find(name string) (*Topic, error) {
	topics := s.topics()
	i := slices.IndexFunc(topics, func(t *Topic) bool { return t.Group == name || name == "" && t.Default })
	if i < 0 && name != "" {
		i = slices.IndexFunc(topics, func(t *Topic) bool { return t.Alias == name })
	}
	if i >= 0 {
		return topics[i], nil
	}
	var groups []string
	for _, t := range topics {
		groups = append(groups, t.Group)
	}
	slices.Sort(groups)
	known := cmp.Or(strings.Join(slices.Compact(groups), ", "), "none")
	if name == "" {
		return nil, api.Error(codes.Unimplemented, "NO_DEFAULT_JOB", "perekap does not run here; add its address, or name a job. The jobs here are: "+known)
	}
	return nil, api.Error(codes.NotFound, "NO_SUCH_JOB", fmt.Sprintf("no job is named %.200q; the jobs here are: %s", name, known))
}

func (s *Service) inTurn(ctx context.Context, call func() error) error {
	select {
	case s.calls <- struct{}{}:
		defer func() { <-s.calls }()
		return call()
	case <-ctx.Done():
		return api.Unavailable(ctx.Err())
	}
}

// ClearSetAside implements the API.
func (s *Service) ClearSetAside(ctx context.Context, request *rekapv1.ClearSetAsideRequest) (*rekapv1.ClearSetAsideResponse, error) {
	t, err := s.find(request.GetName())
	if err != nil {
		return nil, err
	}
	if t.DeadLetterTopic != "" {
		return nil, api.Error(codes.FailedPrecondition, "NOT_OWN_TOPIC", fmt.Sprintf("%s is the connector's errors.deadletterqueue.topic.name, "+
			"which others may write to and read; delete its records with kafka-delete-records.sh", t.DeadLetterTopic))
	}
	if err := s.inTurn(ctx, func() error { return t.clear(ctx, request.GetClearToken()) }); err != nil {
		return nil, err
	}
	s.log.Info("cleared set-aside records", "topic", t.Spec.Name, "through", request.GetClearToken())
	return new(rekapv1.ClearSetAsideResponse), nil
}

func (t *Topic) clear(ctx context.Context, token string) error {
	extents, err := t.Extents(ctx)
	if err != nil {
		return api.Unavailable(err)
	}
	listed, ok := cutAtToken(extents, token)
	if !ok {
		return api.InvalidField("clear_token", "is not from a list of %s; list this job's records again, without a filter", t.Spec.Name)
	}
	for _, extent := range listed {
		if extent.Start >= extent.End {
			continue
		}
		if err := t.kafka.Clear(ctx, extent); errors.Is(err, kafka.ErrNotAllowed) {
			return api.Error(codes.FailedPrecondition, "NOT_ALLOWED_BY_KAFKA", "the records are not cleared, as "+err.Error())
		} else if err != nil {
			return api.Unavailable(fmt.Errorf("clearing %s: %w", extent.Topic, err))
		}
	}
	return nil
}
