package ops

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	// Finding a record's time takes a Kafka client, and those who wait for the pipeline ask for its status often.
	lagTimesLast   = time.Second
	lagTimeTimeout = time.Second
	lagTimeReaders = 4
)

// WithLagTimes adds to a service's status how old the oldest record is that waits in each of its inputs.
func WithLagTimes(service server.Service, cluster *kafka.Cluster) server.Service {
	times, report := &lagTimes{kafka: cluster, group: service.Group}, service.Report
	service.Report = func(ctx context.Context, status *rekapv1.ServiceStatus) {
		report(ctx, status)
		times.fill(ctx, status.GetInputs())
	}
	return service
}

type lagTimes struct {
	kafka *kafka.Cluster
	group string

	mu     sync.Mutex
	readAt time.Time
	known  []*rekapv1.InputProgress
}

func (l *lagTimes) fill(ctx context.Context, inputs []*rekapv1.InputProgress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.readAt) >= lagTimesLast || len(inputs) != len(l.known) {
		l.read(ctx, inputs)
		l.known, l.readAt = inputs, time.Now()
		return
	}
	for i, input := range inputs {
		if input.GetPosition() < input.GetEndOffset() {
			input.OldestRecordTime = l.known[i].GetOldestRecordTime()
		}
	}
}

func (l *lagTimes) read(ctx context.Context, inputs []*rekapv1.InputProgress) {
	ctx, cancel := context.WithTimeout(ctx, lagTimeTimeout)
	defer cancel()
	var readers errgroup.Group
	readers.SetLimit(lagTimeReaders)
	for _, input := range inputs {
		if ctx.Err() != nil {
			break
		}
		readers.Go(func() error {
			extent := stream.Extent{Topic: input.GetTopic(), Partition: input.GetPartition(), Start: input.GetPosition(), End: input.GetEndOffset()}
			at, found, err := l.kafka.OldestTime(ctx, l.group, extent)
			if found {
				input.OldestRecordTime = timestamppb.New(at)
			}
			return err
		})
	}
	_ = readers.Wait() // the lag is still known as offsets
}
