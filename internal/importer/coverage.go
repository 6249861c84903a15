package importer

import (
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Beyond this many devices, a coverage stands for every device in its span of time.
const maxCoveredDevices = 100_000

// coverage is the span of time that an import had for each device, so that `up`
// can print the summaries of its files and not all that the folder holds.
type coverage struct {
	all      span
	byDevice map[string]*span
	overflow bool
	events   int64
}

type span struct{ first, last time.Time }

func (s *span) include(at time.Time) {
	if at.Before(s.first) {
		s.first = at
	}
	if at.After(s.last) {
		s.last = at
	}
}

func (c *coverage) add(e *event.Event) {
	at := e.OccurredAt
	if c.byDevice == nil {
		c.all, c.byDevice = span{at, at}, map[string]*span{}
	}
	c.events++
	c.all.include(at)
	if known := c.byDevice[e.Device]; known != nil {
		known.include(at)
	} else if len(c.byDevice) == maxCoveredDevices {
		c.overflow = true
	} else {
		c.byDevice[strings.Clone(e.Device)] = &span{at, at}
	}
}

// Covered returns a request for at least the windows of the rows that were sent, and a test for exactly those.
func (im *Importer) Covered(window time.Duration) (*rekapv1.ListSummariesRequest, func(*rekapv1.Summary) bool) {
	c := &im.covered
	request := &rekapv1.ListSummariesRequest{EndTime: timestamppb.New(c.all.last.Add(time.Nanosecond))}
	if start := timestamppb.New(c.all.first.Add(-window + time.Nanosecond)); start.IsValid() {
		request.StartTime = start
	}
	if len(c.byDevice) <= api.MaxDevicesPerRequest {
		request.DeviceIds = slices.Collect(maps.Keys(c.byDevice))
	}
	return request, func(s *rekapv1.Summary) bool {
		covered, start := c.byDevice[s.GetDeviceId()], s.GetWindowStart().AsTime()
		if covered == nil {
			return c.overflow
		}
		return !start.After(covered.last) && start.Add(window).After(covered.first)
	}
}
