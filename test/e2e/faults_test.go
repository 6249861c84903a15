package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	loadDevices        = 20
	loadEventsInWindow = 100 // for each device
	loadBatch          = 50
)

// load sends numbered events through any fault, each until it is acknowledged, and some twice.
type load struct {
	system  *system
	client  *client.Client
	stored  atomic.Int64
	stopped atomic.Bool
	done    chan struct{}
}

func loadEvent(n int64) event.Event {
	return event.Event{
		ID: fmt.Sprint("e", n), Device: fmt.Sprintf("d%02d", n%loadDevices), Temperature: event.Temperature(n*7919%50_000-10_000) * 1000,
		OccurredAt: time.Unix(1_600_002_000+n/loadDevices*3600/loadEventsInWindow, 0).UTC(),
	}
}

func startLoad(s *system) *load {
	l := &load{system: s, client: s.client(), done: make(chan struct{})}
	go func() {
		defer close(l.done)
		for ticker := time.NewTicker(20 * time.Millisecond); !l.stopped.Load() && s.t.Context().Err() == nil; <-ticker.C {
			for first := l.stored.Load(); !l.send(s.t.Context(), first) && s.t.Context().Err() == nil; {
				<-ticker.C
			}
		}
	}()
	s.t.Cleanup(func() { <-l.done })
	l.flow()
	return l
}

func (l *load) send(ctx context.Context, first int64) bool {
	var events []event.Event
	for n := max(0, first-3); n < first+loadBatch; n++ {
		events = append(events, loadEvent(n))
	}
	response, err := l.client.Ingest.RecordEvents(ctx, &rekapv1.RecordEventsRequest{Events: messages(events...)})
	if err != nil || slices.ContainsFunc(response.GetResults(), func(r *rekapv1.EventResult) bool { return r.GetOutcome() != rekapv1.Outcome_OUTCOME_STORED }) {
		return false
	}
	l.stored.Store(first + loadBatch)
	return true
}

// flow waits until more events have passed through the whole pipeline, so that the next fault comes mid-stream.
func (l *load) flow() {
	l.system.t.Helper()
	target := l.stored.Load() + 5*loadBatch
	testenv.Eventually(l.system.t, func() error { return testenv.Unless(l.stored.Load() >= target, "nothing is being stored") })
	l.system.drain()
}

// finish compares the history, the books and the summary topic with what was sent.
func (l *load) finish() {
	s := l.system
	s.t.Helper()
	l.flow()
	l.stopped.Store(true)
	<-l.done
	stored := l.stored.Load()
	s.expectSummaries(expectedOfLoad(stored))
	cluster := s.kafka()
	read := int64(len(cluster.ReadAll(s.events)))
	s.expectBooks(read, stored, read-stored, 0, 0)

	counts := map[string]int64{}
	for _, r := range cluster.ReadAll(s.summaries) {
		summary, err := event.ParseSummary(r.Text())
		testenv.Must(s.t, err)
		key := fmt.Sprint(summary.Device, summary.WindowStart)
		if summary.Count <= counts[key] {
			s.t.Fatalf("an update was written twice, or out of order: %s", r.Value)
		}
		counts[key] = summary.Count
	}
}

func expectedOfLoad(events int64) string {
	fixed := func(sum, count int64) string {
		return strings.Replace(big.NewRat(sum, count*1e6).FloatString(2), "-0.00", "0.00", 1)
	}
	text := csvHeader
	for first := int64(0); first < events; first += loadDevices * loadEventsInWindow {
		for device := first; device < min(first+loadDevices, events); device++ {
			var values []int64
			var sum int64
			for n := device; n < min(first+loadDevices*loadEventsInWindow, events); n += loadDevices {
				values, sum = append(values, int64(loadEvent(n).Temperature)), sum+int64(loadEvent(n).Temperature)
			}
			text += fmt.Sprintf("%s,%s,%d,%s,%s,%s\n", loadEvent(device).Device, loadEvent(device).OccurredAt.Format(time.RFC3339),
				len(values), fixed(sum, int64(len(values))), fixed(slices.Min(values), 1), fixed(slices.Max(values), 1))
		}
	}
	return text
}

func TestKillingUp(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t, "REKAP_COMMIT_INTERVAL=1ms").start("up") // so that most kills land inside a commit
	l := startLoad(s)
	for round := range 8 {
		s.processes["up"].Kill()
		if round%2 == 1 { // and once more, while it recovers
			recovering := s.spawn("up")
			recovering.AwaitLog("taking partitions.*perekap")
			recovering.Kill()
		}
		s.start("up")
		l.flow()
	}
	l.finish()
}

func TestKillingAService(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"perekam", "perekap", "sink"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			s := newDeployed(t, "REKAP_COMMIT_INTERVAL=1ms").start("perekam", "perekap", "sink")
			l := startLoad(s)
			for range 2 {
				s.processes[role].Kill()
				s.start(role)
				l.flow()
			}
			l.finish()
		})
	}
}

func TestFlushingRedis(t *testing.T) {
	t.Parallel()
	for name, roles := range map[string][]string{"embedded": {"up"}, "deployed": {"perekam", "perekap", "sink"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := testenv.OwnRedis(t)
			s := newEmbedded(t, "REKAP_REDIS="+url)
			if name == "deployed" {
				s = newDeployed(t, "REKAP_REDIS="+url)
			}
			admin := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(url, "redis://")})
			defer admin.Close()
			l := startLoad(s.start(roles...))
			for range 3 {
				testenv.Must(t, admin.FlushAll(t.Context()).Err())
				l.flow()
			}
			l.finish()

			books := s.status().Books
			testenv.Must(t, admin.FlushAll(t.Context()).Err()) // with nothing arriving
			s.expectBooks(books.Read, books.Counted, books.Duplicate, 0, 0)
		})
	}
}

// awaitOwners waits until every perekap is healthy and they own partitions as wanted. It returns their roles, fewest first.
func (s *system) awaitOwners(want ...int) (roles []string) {
	s.t.Helper()
	c := s.client()
	testenv.Eventually(s.t, func() error {
		owned := map[string]int{}
		roles = nil
		for _, process := range c.Status(s.t.Context()) {
			for role, address := range s.addresses {
				if address == process.Address && strings.HasPrefix(role, "perekap") && process.Err == nil && process.Services[0].GetServing() {
					roles, owned[role] = append(roles, role), len(process.Services[0].GetOwnedPartitions())
				}
			}
		}
		slices.SortFunc(roles, func(a, b string) int { return owned[a] - owned[b] })
		return testenv.Unless(slices.EqualFunc(roles, want, func(role string, n int) bool { return owned[role] == n }), "healthy instances own %v, want %v", owned, want)
	})
	return roles
}

func TestThreeInstancesShareAndAFourthTakesOver(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("perekam", "perekap-1", "sink")
	l := startLoad(s)
	s.start("perekap-2", "perekap-3", "perekap-4")
	roles := s.awaitOwners(0, 1, 1, 1)
	l.flow()

	standby := s.client(roles[0])
	for n := range int64(loadDevices) {
		testenv.Eventually(t, func() error {
			_, err := standby.Summaries.GetSummary(t.Context(), &rekapv1.GetSummaryRequest{DeviceId: loadEvent(n).Device})
			return err
		})
	}
	s.processes[roles[1]].Kill()
	s.forget(roles[1])
	s.awaitOwners(1, 1, 1)
	l.flow()
	s.processes[roles[2]].stop()
	s.forget(roles[2])
	s.awaitOwners(1, 2)
	l.finish()
}

func TestAnInstanceThatFreezesAndWakesDoesNoHarm(t *testing.T) {
	t.Parallel()
	s := newDeployedOn(t, kafkatest.RealKafka(t), "REKAP_COMMIT_INTERVAL=1ms").start("perekam", "perekap-1", "perekap-2", "sink")
	roles := s.awaitOwners(1, 2)
	l := startLoad(s)
	s.processes[roles[1]].Signal(syscall.SIGSTOP)
	s.awaitOwners(3)
	s.processes[roles[1]].Signal(syscall.SIGCONT)
	s.awaitOwners(1, 2)
	l.finish()
}

func TestResetGroupOffsetsAreIgnored(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("perekam", "perekap", "sink")
	s.run("import", exampleFile, "--wait")
	s.processes["perekap"].stop()

	cluster := s.kafka()
	topic, err := cluster.Describe(t.Context(), s.events)
	testenv.Must(t, err)
	ctx, leave := context.WithCancel(t.Context())
	var reset error
	testenv.Must(t, cluster.Join(ctx, s.group, topic, func(_ context.Context, a kafka.Assignment) error {
		for _, partition := range a.Partitions {
			reset = errors.Join(reset, a.CommitOffsets(kafka.GroupOffset{Topic: s.events, Partition: partition}))
		}
		leave()
		return nil
	}))
	testenv.Must(t, reset)

	s.start("perekap").processes["perekap"].AwaitLog("offset was set by something else and is ignored")
	s.expectSummaries(exampleSummary)
	s.expectBooks(8, 7, 1, 0, 0)
}
