//go:build !race

// The race detector would make each of these many starts several times slower.

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Half of the kills come during start-up, which after a kill is recovery, and
// half while events and orders flow. REKAP_KILL_SEED chooses other moments.
func TestFiftyKillsOfUpLoseNothing(t *testing.T) {
	t.Parallel()
	const kills = 50
	seed, _ := strconv.ParseUint(os.Getenv("REKAP_KILL_SEED"), 10, 64)
	random := rand.New(rand.NewPCG(seed, 0))
	j := &joins{system: newEmbedded(t, "REKAP_KAFKA_LISTEN="+testenv.FreeAddress(t)), role: "up", origin: time.Now().Add(-time.Hour)}
	j.settings = append(j.settings, "REKAP_JOIN="+j.ordersJoin("paid", "kind: stream-stream; window: 1s; grace: 1h"))
	j.addresses["up"] = testenv.FreeAddress(t)
	events, orders := startEagerLoad(j.system), &orderLoad{joins: j}

	startUp, early := 200*time.Millisecond, 0
	for kill := range kills {
		if kill < 3 || random.IntN(2) == 0 { // the first ones meet a folder that is being created
			up := j.spawn("up")
			time.Sleep(time.Duration(random.Float64() * float64(startUp)))
			up.Kill()
			up.expectExit(-1)
			early++
			continue
		}
		started := time.Now()
		j.start("up")
		startUp = time.Since(started)
		stored, batches := events.stored.Load(), orders.batches.Load()
		stop := orders.flow()
		testenv.Eventually(t, func() error {
			return testenv.Unless(events.stored.Load() > stored && orders.batches.Load() > batches, "nothing is being stored")
		})
		time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
		j.processes["up"].Kill()
		j.processes["up"].expectExit(-1)
		stop()
	}
	j.start("up")
	events.finish()
	pairs := orders.finish("paid")
	if warnings := j.status().Warnings; len(warnings) > 0 {
		t.Errorf("status warns: %q", warnings)
	}
	t.Logf("seed %d: %d kills, %d of them timed for start-up; %d events and %d pairs are exact", seed, kills, early, events.stored.Load(), pairs)
}

// startEagerLoad connects again without a pause, and never repeats an event that was acknowledged, whether stored or spooled.
func startEagerLoad(s *system) *load {
	eager := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, MaxDelay: 20 * time.Millisecond}, MinConnectTimeout: testenv.Timeout,
	})
	c, err := client.Dial([]string{s.addressOf("perekam")}, eager)
	testenv.Must(s.t, err)
	l, ctx := &load{system: s, done: make(chan struct{})}, s.t.Context()
	go func() {
		defer close(l.done)
		defer c.Close()
		// A batch with an unknown outcome is sent again even after the stop.
		for unsettled := false; (unsettled || !l.stopped.Load()) && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			first := l.stored.Load()
			response, err := c.Ingest.RecordEvents(ctx, &rekapv1.RecordEventsRequest{Events: messages(loadEvents(first, first+loadBatch)...)})
			unsettled = err != nil || slices.ContainsFunc(response.GetResults(), func(r *rekapv1.EventResult) bool {
				return r.GetOutcome() != rekapv1.Outcome_OUTCOME_STORED && r.GetOutcome() != rekapv1.Outcome_OUTCOME_SPOOLED
			})
			if !unsettled {
				l.stored.Store(first + loadBatch)
			}
		}
	}()
	s.t.Cleanup(func() { <-l.done })
	return l
}

// orderLoad writes each payment some batches after its order, so that kills find pairs half joined.
type orderLoad struct {
	*joins
	next         int
	acknowledged []stream.Record
	batches      atomic.Int64
	cluster      *kafka.Cluster
}

func (o *orderLoad) flow() (stop func()) {
	const batch, lag = 20, 50
	if o.cluster == nil {
		o.cluster = o.kafka().Cluster
	}
	producer, err := o.cluster.NewProducer(context.Background(), "test", testenv.Timeout)
	testenv.Must(o.t, err)
	ctx, cancel := context.WithCancel(o.t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			var records []stream.Record
			for range batch {
				records = append(records, o.orders(o.next+lag, 1, time.Millisecond, 0)[0], o.orders(o.next, 1, time.Millisecond, 0)[1])
				o.next++
			}
			if err := producer.Write(records); err == nil {
				o.acknowledged = append(o.acknowledged, records...)
				o.batches.Add(1)
			}
		}
	})
	return func() {
		cancel()
		producer.Close()
		writing.Wait()
	}
}

// finish joins by search what the topics hold, which may be more than was acknowledged.
func (o *orderLoad) finish(join string) (pairs int) {
	cluster := o.kafka()
	orders, payments := cluster.ReadAll(o.prefix+"j-don"), cluster.ReadAll(o.prefix+"j-tt")
	copies := map[string]int{}
	for _, r := range slices.Concat(orders, payments) {
		copies[r.Topic+" "+string(r.Key)]++
	}
	for _, r := range o.acknowledged {
		if copies[r.Topic+" "+string(r.Key)] == 0 {
			o.t.Fatalf("%s was acknowledged, but is not on %s", r.Value, r.Topic)
		}
	}
	var want []string
	for _, order := range orders {
		for range copies[o.prefix+"j-tt "+string(order.Key)] {
			want = append(want, fmt.Sprintf("%s %s|tt-%s", order.Key, order.Value, order.Key[1:]))
		}
	}
	figures := o.awaitRead(o.api(), join, len(orders)+len(payments))
	if o.expectResults(want, o.prefix+join); len(want) == 0 || figures.GetResults() != int64(len(want)) || figures.GetLeft().GetRead() != int64(len(orders)) {
		o.t.Errorf("%d orders make %d pairs, but the figures are %v", len(orders), len(want), figures)
	}
	return len(want)
}
