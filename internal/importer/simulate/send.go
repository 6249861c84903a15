package simulate

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/importer"
	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// RefuseRealHistory keeps made-up readings, which nothing takes back, out of a history that has real ones.
func RefuseRealHistory(ctx context.Context, r *remote.Client) error {
	const waysOut = "simulate into a `rekap up --data demo` of its own, or add --force"
	var realDevice string
	request := &rekapv1.ListDevicesRequest{PageSize: api.MaxPageSize}
	err := remote.EachPage(ctx, r, r.History.ListDevices, request, &request.PageToken, func(page *rekapv1.ListDevicesResponse, _ bool) error {
		for _, device := range page.GetDevices() {
			if !strings.HasPrefix(device.GetDeviceId(), NamePrefix) {
				realDevice = device.GetDeviceId()
				return fmt.Errorf("this history has real devices, such as %q, and simulated ones would stay in it; %s", realDevice, waysOut)
			}
		}
		return nil
	})
	if err == nil || realDevice != "" || status.Code(err) == codes.Unavailable && !r.HasAnswered() {
		return err
	}
	return fmt.Errorf("cannot tell whether this history has real devices: %s; or %s", remote.Message(err), waysOut)
}

// Sender sends a fleet's deliveries as they fall due.
type Sender struct {
	Remote *remote.Client
	Fleet  Fleet
	// Announce is called when the first delivery of a kind is stored.
	Announce func(Kind)

	// Sent counts the stored deliveries by kind.
	Sent    map[Kind]int64
	Refused int64
	batch   []Delivery
}

func isHeldBack(d Delivery) bool {
	return d.Kind == Past || d.Kind == HeldBack
}

// Run takes a count or a length of zero to be no limit.
func (s *Sender) Run(ctx context.Context, count int64, length time.Duration) error {
	s.Sent = map[Kind]int64{}
	var taken int64
	for d := range s.Fleet.Deliveries() {
		taken++
		if count > 0 && taken > count || length > 0 && d.Due.Sub(s.Fleet.Start) >= length {
			break
		}
		early := time.Until(d.Due) > 0
		if len(s.batch) > 0 && (early || len(s.batch) == importer.MaxBatchLines || isHeldBack(d) != isHeldBack(s.batch[0])) {
			if err := s.flush(ctx); err != nil {
				return err
			}
		}
		if early {
			select {
			case <-time.After(max(time.Until(d.Due), importer.BatchLinger)):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		s.batch = append(s.batch, d)
	}
	return s.flush(ctx)
}

func (s *Sender) flush(ctx context.Context) error {
	if len(s.batch) == 0 {
		return nil
	}
	lines := make([]*importer.Line, len(s.batch))
	for i, d := range s.batch {
		lines[i] = &importer.Line{Row: readings.Row{Event: d.Event}}
	}
	if err := importer.Store(ctx, s.Remote, lines, isHeldBack(s.batch[0])); err != nil {
		return err
	}
	for i, d := range s.batch {
		if lines[i].Err != nil {
			s.Refused++
			if s.Refused == 1 {
				s.Remote.Say("%s: %v; further refusals are only counted", d.Event.Device, lines[i].Err)
			}
			continue
		}
		s.Sent[d.Kind]++
		if s.Sent[d.Kind] == 1 {
			s.Announce(d.Kind)
		}
	}
	s.batch = s.batch[:0]
	return nil
}
