package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/testing/linktest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func TestWatchPrintsTheLatestAndThenUpdatesAcrossARestart(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.sendLive(reading("1", "a", "08:00", 1), reading("2", "a", "09:00", 2), reading("1", "other", "09:00", 2))
		s.drain()
		watch, want := spawn(t, "", "watch", "--device", "a", "--format", "csv", s.addrSetting()), csvHeader
		await := func(row string) {
			want += row + "\n"
			testenv.Eventually(t, func() error {
				return testenv.Unless(watch.Stdout.String() == want, "got %q, want %q", watch.Stdout.String(), want)
			})
		}
		await("a,2020-01-01T09:00:00Z,1,2.00,2.00,2.00")
		s.sendLive(reading("2", "other", "09:10", 4), reading("3", "a", "09:10", 4))
		await("a,2020-01-01T09:00:00Z,2,3.00,2.00,4.00")
		watch.Signal(syscall.SIGSTOP)
		s.restart()
		s.sendLive(reading("4", "a", "09:20", 6), reading("5", "a", "10:00", 7))
		s.drain()
		watch.Signal(syscall.SIGCONT)
		await("a,2020-01-01T09:00:00Z,3,4.00,2.00,6.00\na,2020-01-01T10:00:00Z,1,7.00,7.00,7.00")
		watch.stop()
	})
}

func TestWatchesThatStartMidStreamMissNothingAndNeverGoBack(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		const rounds, devices = 12, 1200 // more than one page
		c, finished := s.client(), make(chan error, rounds)
		for round := range rounds {
			events := make([]event.Event, devices)
			for i := range events {
				events[i] = reading(fmt.Sprint(round), fmt.Sprint("d", i), "08:00", 1)
			}
			s.sendLive(events...)
			go func() { finished <- watchUntil(t, c.Summaries, devices, rounds) }()
		}
		for range rounds {
			select {
			case err := <-finished:
				testenv.Must(t, err)
			case <-time.After(testenv.Timeout):
				t.Fatal("a watcher never saw the last values")
			}
		}
	}, "REKAP_COMMIT_INTERVAL=1ms")
}

func watchUntil(t *testing.T, summaries rekapv1.SummaryServiceClient, devices int, count int64) error {
	watch, err := summaries.WatchSummaries(t.Context(), new(rekapv1.WatchSummariesRequest))
	counts := map[string]int64{}
	for complete := 0; err == nil && complete < devices; {
		var response *rekapv1.WatchSummariesResponse
		response, err = watch.Recv()
		for _, s := range response.GetSummaries() {
			if s.GetCount() <= counts[s.GetDeviceId()] {
				return fmt.Errorf("%s came after a count of %d", brief(s), counts[s.GetDeviceId()])
			}
			if counts[s.GetDeviceId()] = s.GetCount(); s.GetCount() == count {
				complete++
			}
		}
	}
	return err
}

// dashboard applies a watch's responses in order.
type dashboard struct {
	t       *testing.T
	devices []string
	rows    map[string]*rekapv1.Summary
	last    *rekapv1.WatchSummariesResponse
}

func newDashboard(t *testing.T, devices ...string) *dashboard {
	return &dashboard{t: t, devices: devices, rows: map[string]*rekapv1.Summary{}}
}

// watch resumes, and reads until done says so or an error comes that waiting cannot mend.
func (d *dashboard) watch(c *client.Client, done func(*rekapv1.WatchSummariesResponse) bool) (err error) {
	ctx, cancel := context.WithTimeout(d.t.Context(), testenv.Timeout)
	defer cancel()
	var response *rekapv1.WatchSummariesResponse
	for response, err = range c.Watch(ctx, &rekapv1.WatchSummariesRequest{DeviceIds: d.devices, ResumeToken: d.last.GetResumeToken()}) {
		if err != nil {
			continue
		}
		for _, s := range response.GetSummaries() {
			d.rows[s.GetDeviceId()+s.GetWindowStart().AsTime().Format(time.RFC3339)] = s
		}
		if d.last = response; done(response) {
			break
		}
	}
	return err
}

func isLive(r *rekapv1.WatchSummariesResponse) bool { return r.GetLive() }

func isCompleteAt(at time.Time) func(*rekapv1.WatchSummariesResponse) bool {
	return func(r *rekapv1.WatchSummariesResponse) bool { return r.GetCompleteTime().AsTime().After(at) }
}

func (d *dashboard) String() string {
	var sorted []*rekapv1.Summary
	for _, key := range slices.Sorted(maps.Keys(d.rows)) {
		sorted = append(sorted, d.rows[key])
	}
	return brief(sorted...)
}

func TestAWatchResumesAfterAKillWithTheEarlierHoursThatItMissed(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.sendLive(reading("1", "a", "08:00", 1), reading("2", "a", "09:00", 1), reading("1", "quiet", "09:00", 1))
		s.drain()
		all, one := newDashboard(t), newDashboard(t, "b")
		testenv.Must(t, all.watch(s.client(), isLive))
		testenv.Must(t, one.watch(s.client(), isLive))
		expectText(t, all.String(), "a@09=1 quiet@09=1")

		s.sendLive(reading("3", "a", "08:10", 1), reading("1", "b", "07:00", 1), reading("2", "b", "09:00", 1))
		s.drain()
		role := s.perekapRole()
		s.processes[role].Kill()
		if role != "up" {
			s.forget(role)
			role += "-other"
		}
		s.start(role).sendLive(reading("4", "a", "08:20", 1))
		s.drain()
		clear(all.rows)
		testenv.Must(t, all.watch(s.client(), isLive))
		testenv.Must(t, one.watch(s.client(), isLive))
		expectText(t, all.String(), "a@08=3 b@07=1 b@09=1")
		expectText(t, one.String(), "b@07=1 b@09=1")

		one.devices = []string{"a"}
		expectCode(t, one.watch(s.client(), isLive), codes.InvalidArgument, "belongs to a watch of other devices")
		one.last.ResumeToken = one.last.GetResumeToken()[:12]
		expectCode(t, one.watch(s.client(), isLive), codes.InvalidArgument, "was not given out by a watch")

		s.sendLive(reading("5", "a", "08:30", 1))
		s.drain()
		s.trim(s.summaries)
		err := all.watch(s.client(), isLive)
		expectCode(t, err, codes.OutOfRange, "the resume token is too old: "+s.summaries+" no longer holds the updates")
		expectContains(t, fmt.Sprint(status.Convert(err).Details()), "RESUME_TOKEN_EXPIRED")
	}, "REKAP_LATE=amend", "REKAP_SUMMARIES_PARTITIONS=2")
}

func TestAWatchThatIsCutAgainAndAgainEndsWithEveryWindow(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		const devices = 4000 // three hours of them are more than one piece of missed updates
		send := func(id string, clocks ...string) {
			for _, clock := range clocks {
				events := make([]event.Event, devices)
				for i := range events {
					events[i] = reading(id+clock, fmt.Sprintf("d%04d", i), clock, 1)
				}
				for some := range slices.Chunk(events, 1000) {
					s.sendLive(some...)
				}
			}
			s.drain()
		}
		c, d := s.client(), newDashboard(t)
		watchFor := func(responses int) {
			testenv.Must(t, d.watch(c, func(r *rekapv1.WatchSummariesResponse) bool { responses--; return responses == 0 || r.GetLive() }))
		}
		send("first", "08:00")
		watchFor(2)
		if len(d.rows) == 0 || len(d.rows) == devices {
			t.Fatalf("the cut did not come among the latest values, but after %d", len(d.rows))
		}
		watchFor(3)
		send("second", "08:00", "09:00", "10:00", "11:00")
		for watchFor(2); !d.last.GetLive(); {
			watchFor(70)
		}
		var want []string
		for i := range devices {
			want = append(want, fmt.Sprintf("d%04[1]d@08=2 d%04[1]d@09=1 d%04[1]d@10=1 d%04[1]d@11=1", i))
		}
		expectText(t, strings.ReplaceAll(d.String(), " ", "\n"), strings.ReplaceAll(strings.Join(want, " "), " ", "\n"))
	})
}

func TestHeartbeatsGoOnThroughAnOutageAndClaimNoMoreThanIsTrue(t *testing.T) {
	t.Parallel()
	link := linktest.NewLink(t, testenv.Redis(t))
	link.Set(true)
	s := newDeployed(t, "REKAP_REDIS="+link.URL).start("perekam", "perekap")
	d, began := newDashboard(t), time.Now()
	var sentAt time.Time
	heartbeatsInOutage := 0
	testenv.Must(t, d.watch(s.client(), func(r *rekapv1.WatchSummariesResponse) bool {
		switch {
		case sentAt.IsZero() && isCompleteAt(began)(r):
			link.Set(false)
			s.sendLive(reading("1", "a", "08:00", 1))
			sentAt = time.Now()
		case !sentAt.IsZero() && heartbeatsInOutage < 2:
			if heartbeatsInOutage++; heartbeatsInOutage == 2 {
				expectText(t, d.String(), "")
				link.Set(true)
			}
		}
		return !sentAt.IsZero() && isCompleteAt(sentAt)(r)
	}))
	expectText(t, d.String(), "a@08=1")
}
