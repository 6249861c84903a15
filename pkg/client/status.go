package client

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const statusTimeout = 5 * time.Second

// Process is what one address says of itself.
type Process struct {
	Address  string
	Services []*rekapv1.ServiceStatus
	// Err is set if the address did not answer.
	Err error
}

// Status asks every address, and returns the answers in the order given to Dial.
func (c *Client) Status(ctx context.Context) []Process {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	processes := make([]Process, len(c.connections))
	c.each(func(i int, connection *grpc.ClientConn) {
		response, err := rekapv1.NewStatusServiceClient(connection).GetStatus(ctx, new(rekapv1.GetStatusRequest))
		if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded {
			err = noAnswer(err, c.addresses[i])
		}
		processes[i] = Process{Address: c.addresses[i], Services: response.GetServices(), Err: err}
	})
	return processes
}

// Drain waits until every event that is stored or spooled now shows in the summaries
// and in their history. The addresses must include perekap and the sink, and each
// perekam whose spool matters. It waits through outages, but gives up once
// nothing has moved for the timeout.
func (c *Client) Drain(ctx context.Context, timeout time.Duration) error {
	spools := drain{client: c, service: "perekam", timeout: timeout, movedAt: time.Now()}
	if err := spools.awaitSpools(ctx); err != nil {
		return err
	}
	if err := c.DrainJob(ctx, "perekap", "", timeout); err != nil {
		return err
	}
	return c.DrainJob(ctx, "sink", "", timeout)
}

// DrainJob waits as Drain does, until one job of a service has processed what its inputs hold now. The built-in job's name is empty.
func (c *Client) DrainJob(ctx context.Context, service, job string, timeout time.Duration) error {
	d := drain{client: c, service: service, job: job, timeout: timeout, movedAt: time.Now()}
	inputs, err := d.progress(ctx)
	if err != nil {
		return err
	}
	var topics []string
	for _, input := range inputs {
		topics = append(topics, input.GetTopic())
	}
	for _, topic := range slices.Compact(topics) {
		if err := d.await(ctx, topic); err != nil {
			return err
		}
	}
	return nil
}

type drain struct {
	client       *Client
	service, job string
	timeout      time.Duration
	movedAt      time.Time
}

// await captures a topic's end only when its turn comes: the stage before it has just finished writing there.
func (d *drain) await(ctx context.Context, topic string) error {
	ends := map[int32]int64{}
	for lastRemaining := int64(-1); ; {
		inputs, err := d.progress(ctx)
		if err != nil {
			return err
		}
		var remaining int64
		for _, input := range inputs {
			if input.GetTopic() != topic {
				continue
			}
			// The end goes down only if the topic was created again.
			if end, captured := ends[input.GetPartition()]; !captured || input.GetEndOffset() < end {
				ends[input.GetPartition()] = input.GetEndOffset()
			}
			remaining += max(0, ends[input.GetPartition()]-input.GetPosition())
		}
		if remaining != lastRemaining {
			lastRemaining, d.movedAt = remaining, time.Now()
		}
		if remaining == 0 {
			return nil
		}
		if err := d.pause(ctx, fmt.Sprintf("it is %d offsets short of the end of %s", remaining, topic)); err != nil {
			return err
		}
	}
}

// progress waits until some instance of the service knows how far it is.
func (d *drain) progress(ctx context.Context) ([]*rekapv1.InputProgress, error) {
	for {
		var obstacles []string
		var refusal error
		for _, process := range d.client.Status(ctx) {
			if isRefusal(process.Err) {
				refusal = process.Err
			} else if process.Err != nil {
				obstacles = append(obstacles, status.Convert(process.Err).Message())
			}
			for _, service := range process.Services {
				jobs := service.GetJobs()
				i := slices.IndexFunc(jobs, func(job *rekapv1.JobStatus) bool { return job.GetName() == d.job })
				switch {
				case service.GetName() != d.service, i < 0 && len(jobs) > 0:
				case i >= 0 && len(jobs[i].GetInputs()) > 0:
					return jobs[i].GetInputs(), nil
				default:
					obstacles = append(obstacles, strings.Join(service.GetWarnings(), "; "))
				}
			}
		}
		if len(obstacles) == 0 && refusal != nil {
			return nil, cannotAsk(refusal)
		}
		if len(obstacles) == 0 {
			return nil, fmt.Errorf("cannot wait for %s, which is not at %s; add its address", d.service, strings.Join(d.client.addresses, " or "))
		}
		if err := d.pause(ctx, strings.Join(obstacles, "; ")); err != nil {
			return nil, err
		}
	}
}

// isRefusal reports refused credentials, for which waiting does not help.
func isRefusal(err error) bool {
	return status.Code(err) == codes.Unauthenticated || status.Code(err) == codes.PermissionDenied
}

func cannotAsk(refusal error) error {
	return fmt.Errorf("waiting reads the services' status: %s", status.Convert(refusal).Message())
}

func (d *drain) pause(ctx context.Context, obstacle string) error {
	if time.Since(d.movedAt) > d.timeout {
		return fmt.Errorf("%s has made no progress for %s: %s", d.service, d.timeout, obstacle)
	}
	select {
	case <-time.After(40 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for %s (%s): %w", d.service, obstacle, context.Cause(ctx))
	}
}
