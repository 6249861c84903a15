package bench

import (
	"context"
	"crypto/sha512"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	"github.com/rekap/rekap/pkg/event"
)

var (
	takeoverMB     = flag.Int("takeover-mb", 1024, "MiB of state in BenchmarkTakeover's second half")
	takeoverRounds = flag.Int("takeover-rounds", 3, "crashes, and clean stops, for each size of state")
)

// BenchmarkTakeover has two perekap processes share a load, under default settings, and ends one of them. It times
// from the signal until every partition has given a committed summary of an event sent after that process was gone.
// It does so with 1 MiB of state, and again once more events have grown the state.
func BenchmarkTakeover(b *testing.B) {
	p := newPerekapPair(b)
	slowest := map[string][]float64{}
	for _, mb := range []int{1, *takeoverMB} {
		p.grow(int64(mb) << 20)
		stopLoad := p.startLoad()
		took := map[string][]float64{}
		for range *takeoverRounds {
			took["crash"] = append(took["crash"], p.takeOver(syscall.SIGKILL).Seconds())
			took["stop"] = append(took["stop"], p.takeOver(syscall.SIGTERM).Seconds())
		}
		stopLoad()
		b.Logf("%d devices in %.1f MiB of Redis: crashes %.2f s, stops %.2f s", p.devices, float64(p.stateBytes())/(1<<20), took["crash"], took["stop"])
		for kind, seconds := range took {
			slowest[kind] = append(slowest[kind], slices.Max(seconds))
			b.ReportMetric(slices.Max(seconds), fmt.Sprintf("%s-%dMiB-s", kind, mb))
		}
	}
	for kind, seconds := range slowest {
		b.ReportMetric(seconds[1]/seconds[0], kind+"-large/small")
	}
	b.ReportMetric(0, "ns/op")
}

type perekapPair struct {
	b                 *testing.B
	cluster           kafkatest.Cluster
	events, summaries kafka.Topic
	redis             *redis.Client
	command           []string
	processes         [2]*testenv.Process
	addresses         [2]string
	devices           int
}

func newPerekapPair(b *testing.B) *perekapPair {
	brokers, redisURL := kafkatest.RealKafka(b), testenv.OwnRealRedis(b)
	p := &perekapPair{b: b, cluster: kafkatest.Connect(b, brokers), redis: redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(redisURL, "redis://")})}
	b.Cleanup(func() { _ = p.redis.Close() })
	p.events, p.summaries = p.cluster.NewTopic(3), p.cluster.NewTopic(1)
	p.command = []string{
		build(b), "perekap", "--kafka", brokers, "--redis", redisURL, "--http", "127.0.0.1:0",
		"--events-topic", p.events.Name, "--summaries-topic", p.summaries.Name, "--group", testenv.Name(),
	}
	for i := range p.processes {
		p.addresses[i] = testenv.FreeAddress(b)
		p.start(i)
	}
	return p
}

func (p *perekapPair) start(i int) {
	p.processes[i] = testenv.Start(p.b, exec.Command(p.command[0], slices.Concat(p.command[1:], []string{"--listen", p.addresses[i]})...))
}

// awaitSharing returns the instance with two of the three partitions.
func (p *perekapPair) awaitSharing() (busier int) {
	c, err := client.Dial(p.addresses[:])
	testenv.Must(p.b, err)
	defer c.Close()
	testenv.Eventually(p.b, func() error {
		var owned [2]int
		for i, process := range c.Status(p.b.Context()) {
			if process.Err == nil && process.Services[0].GetServing() {
				owned[i] = len(process.Services[0].GetOwnedPartitions())
			}
		}
		busier = slices.Index(owned[:], 2)
		return testenv.Unless(owned[0]*owned[1] == 2, "the instances own %v", owned)
	})
	return busier
}

func (p *perekapPair) record(device string) stream.Record {
	now := time.Now()
	e := event.Event{ID: strconv.FormatInt(now.UnixNano(), 36), Device: device, OccurredAt: now, Temperature: 20 * event.Degree}
	return stream.Record{Topic: p.events.Name, Partition: stream.ByKey, Key: []byte(device), Value: e.AppendJSON(nil)}
}

// longName makes a gigabyte of state from under a million events. It does not compress.
func longName(device int) string {
	return fmt.Sprintf("%x%x", sha512.Sum512(fmt.Append(nil, device)), sha512.Sum384(fmt.Append(nil, device)))
}

// stateBytes is what Redis holds for keys and values, without its own buffers.
func (p *perekapPair) stateBytes() int64 {
	info, err := p.redis.InfoMap(p.b.Context(), "memory").Result()
	testenv.Must(p.b, err)
	bytes, err := strconv.ParseInt(info["Memory"]["used_memory_dataset"], 10, 64)
	testenv.Must(p.b, err)
	return bytes
}

// grow sends events of new devices until the state has the size. So it is in the changelog too.
func (p *perekapPair) grow(bytes int64) {
	const bytesOfDevice, mostAtOnce = 1200, 100_000
	p.awaitSharing()
	for lacking := bytes - p.stateBytes(); lacking > 0 || p.devices == 0; lacking = bytes - p.stateBytes() {
		records := make([]stream.Record, min(max(lacking/bytesOfDevice, 200), mostAtOnce))
		for i := range records {
			records[i] = p.record(longName(p.devices + i))
		}
		p.devices += len(records)
		p.cluster.Produce(records...)
		awaitNoLag(p.b, p.addresses[0])
	}
}

// startLoad sends 1,000 events a second for known devices, so that a signal finds transactions open.
func (p *perekapPair) startLoad() (stop func()) {
	ctx, cancel := context.WithCancel(p.b.Context())
	var sender sync.WaitGroup
	sender.Go(func() {
		for n, ticks := 0, time.Tick(20*time.Millisecond); ctx.Err() == nil; <-ticks {
			records := make([]stream.Record, 20)
			for i := range records {
				records[i], n = p.record(longName(n*7919%p.devices)), n+1
			}
			p.cluster.Produce(records...)
		}
	})
	stop = func() { cancel(); sender.Wait() }
	p.b.Cleanup(stop)
	return stop
}

func (p *perekapPair) takeOver(signal syscall.Signal) time.Duration {
	victim := p.awaitSharing()
	awaited := map[string]bool{}
	var probes []stream.Record
	for partition := range p.events.Partitions {
		device := testenv.Name()
		for stream.PartitionFor(device, p.events.Partitions) != partition {
			device = testenv.Name()
		}
		awaited[device], probes = true, append(probes, p.record(device))
	}
	extent, err := p.cluster.Extent(p.b.Context(), p.summaries, 0)
	testenv.Must(p.b, err)

	signalled := time.Now()
	p.processes[victim].Signal(signal)
	p.processes[victim].AwaitExit()
	p.cluster.Produce(probes...)
	ctx, cancel := context.WithTimeout(p.b.Context(), testenv.Timeout)
	defer cancel()
	var took time.Duration
	testenv.Must(p.b, p.cluster.Read(ctx, "bench", p.summaries.Name, 0, extent.End, func(batch stream.Batch) bool {
		for _, r := range batch.Records {
			delete(awaited, string(r.Key))
		}
		took = time.Since(signalled)
		return len(awaited) > 0
	}))
	p.start(victim)
	return took
}
