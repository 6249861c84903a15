package client

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// noteSpooled remembers who has spooled this client's events, so that Drain waits for it even while it is silent.
func (c *Client) noteSpooled(connection *grpc.ClientConn, response any) {
	isSpooled := func(r *rekapv1.EventResult) bool { return r.GetOutcome() == rekapv1.Outcome_OUTCOME_SPOOLED }
	if recorded, ok := response.(*rekapv1.RecordEventsResponse); ok && slices.ContainsFunc(recorded.GetResults(), isSpooled) {
		c.spooling.Store(connection, true)
	}
}

// awaitSpools waits until what each perekam has in its spool now is on Kafka.
func (d *drain) awaitSpools(ctx context.Context) error {
	// A spool drains oldest first, so its present content is gone once its count reaches the target.
	targets := map[int]int64{}
	for lastRemaining := int64(-1); ; {
		var remaining int64
		var obstacles []string
		for i, process := range d.client.Status(ctx) {
			connection := d.client.connections[i]
			if process.Err != nil {
				if _, spooling := d.client.spooling.Load(connection); spooling && isRefusal(process.Err) {
					return cannotAsk(process.Err)
				} else if spooling {
					obstacles = append(obstacles, status.Convert(process.Err).Message())
				}
				continue
			}
			service := spoolingService(process)
			if _, spooling := d.client.spooling.Load(connection); spooling && service == nil && slices.ContainsFunc(process.Services, isSilentPerekam) {
				obstacles = append(obstacles, "perekam does not answer behind "+process.Address)
				continue
			}
			spool := service.GetSpool()
			if _, captured := targets[i]; !captured {
				targets[i] = spool.GetDrainedBytes() + spool.GetSizeBytes()
			}
			waiting := min(spool.GetSizeBytes(), targets[i]-spool.GetDrainedBytes())
			if waiting <= 0 {
				d.client.spooling.Delete(connection)
				continue
			}
			d.client.spooling.Store(connection, true)
			remaining += waiting
			obstacles = append(obstacles, fmt.Sprintf("%d bytes of events wait in the spool at %s", waiting, process.Address))
			obstacles = append(obstacles, service.GetWarnings()...)
		}
		if len(obstacles) == 0 {
			return nil
		}
		if remaining != lastRemaining {
			lastRemaining, d.movedAt = remaining, time.Now()
		}
		if err := d.pause(ctx, strings.Join(obstacles, "; ")); err != nil {
			return err
		}
	}
}

func isSilentPerekam(service *rekapv1.ServiceStatus) bool {
	return strings.Contains(service.GetName(), "perekam") && service.GetVersion() == ""
}

// spoolingService returns nil if the process has no spool.
func spoolingService(process Process) *rekapv1.ServiceStatus {
	for _, service := range process.Services {
		if service.GetSpool() != nil {
			return service
		}
	}
	return nil
}
