package check

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	// Finding a record's time takes a Kafka client, and those who wait for the pipeline ask for its status often.
	lagTimesLast   = time.Second
	lagTimeTimeout = 2 * time.Second
	lagTimeReaders = 4
)

// WithLagTimes adds to a service's status how old the oldest record is that waits in each input of its jobs,
// and the open transactions that hold any back.
func WithLagTimes(service server.Service, cluster *kafka.Cluster) server.Service {
	times, report := &lagTimes{kafka: cluster, group: service.Group}, service.Report
	service.Report = func(ctx context.Context, status *rekapv1.ServiceStatus) {
		report(ctx, status)
		var inputs []*rekapv1.InputProgress
		for _, job := range status.GetJobs() {
			inputs = append(inputs, job.GetInputs()...)
		}
		status.Warnings = append(status.Warnings, times.fill(ctx, inputs)...)
	}
	return service
}

type lagTimes struct {
	kafka *kafka.Cluster
	group string

	mu     sync.Mutex
	readAt time.Time
	known  []*rekapv1.InputProgress
	// holding has, for each of those, the transaction that it waits for, or nil.
	holding []*kafka.OpenTransaction
}

func (l *lagTimes) fill(ctx context.Context, inputs []*rekapv1.InputProgress) (warnings []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.readAt) >= lagTimesLast || len(inputs) != len(l.known) {
		l.holding = l.read(ctx, inputs)
		l.known, l.readAt = inputs, time.Now()
	}
	for i, input := range inputs {
		if input.GetPosition() >= input.GetEndOffset() {
			continue
		}
		if known := l.known[i]; known != input {
			input.OldestRecordTime = known.GetOldestRecordTime()
		}
		if open := l.holding[i]; open != nil && input.GetPosition() <= open.Offset && !slices.Contains(warnings, open.String()) {
			warnings = append(warnings, open.String())
		}
	}
	return warnings
}

func (l *lagTimes) read(ctx context.Context, inputs []*rekapv1.InputProgress) []*kafka.OpenTransaction {
	ctx, cancel := context.WithTimeout(ctx, lagTimeTimeout)
	defer cancel()
	holding := make([]*kafka.OpenTransaction, len(inputs))
	var readers errgroup.Group
	readers.SetLimit(lagTimeReaders)
	for i, input := range inputs {
		if ctx.Err() != nil {
			break
		}
		readers.Go(func() error {
			extent := stream.Extent{Topic: input.GetTopic(), Partition: input.GetPartition(), Start: input.GetPosition(), End: input.GetEndOffset()}
			backlog, err := l.kafka.Backlog(ctx, l.group, extent)
			if !backlog.Oldest.IsZero() {
				input.OldestRecordTime = timestamppb.New(backlog.Oldest)
			}
			holding[i] = backlog.Behind
			return err
		})
	}
	_ = readers.Wait() // the lag is still known as offsets
	return holding
}
