package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/rekap/rekap/bench/internal/usage"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
)

// BenchmarkJoinerMemory reports a joiner process's peak resident size for 20,000
// pairs. They lie within one window, so that all of them are in the state at once.
func BenchmarkJoinerMemory(b *testing.B) {
	const pairs = 20_000
	brokers, rekap := kafkatest.RealKafka(b), build(b)
	cluster := kafkatest.Connect(b, brokers)
	orders, payments, now := cluster.NewTopic(3), cluster.NewTopic(3), time.Now().UnixMilli()
	var records []stream.Record
	for n := range int64(pairs) {
		key := fmt.Append(nil, "D", n)
		records = append(records,
			stream.Record{Topic: orders.Name, Partition: stream.ByKey, Key: key, Value: fmt.Append(nil, "don-", n), TimeMs: now + n/20},
			stream.Record{Topic: payments.Name, Partition: stream.ByKey, Key: key, Value: fmt.Append(nil, "tt-", n), TimeMs: now + n/20 + 1000})
	}
	cluster.Produce(records...)

	var peaks []float64
	for range rounds {
		name, address, file := testenv.Name(), testenv.FreeAddress(b), filepath.Join(b.TempDir(), "join.yaml")
		testenv.Must(b, os.WriteFile(file, fmt.Appendf(nil,
			"{name: %s, kind: stream-stream, window: 5s, grace: 0s, left: {topic: %s}, right: {topic: %s}, out: {topic: %[1]s}}", name, orders.Name, payments.Name), 0o600))
		process := exec.CommandContext(b.Context(), rekap, "joiner", "--join", file, "--kafka", brokers, "--redis", testenv.OwnRealRedis(b),
			"--listen", address, "--log-level", "error")
		process.Stderr = b.Output()
		testenv.Must(b, process.Start())
		awaitNoLag(b, address)
		if results := len(cluster.ReadAll(name)); results != pairs {
			b.Fatalf("%d results", results)
		}
		used, err := usage.Of(process.Process.Pid)
		testenv.Must(b, err)
		peaks = append(peaks, float64(used.PeakBytes)/(1<<20))
		testenv.Must(b, process.Process.Signal(syscall.SIGTERM))
		testenv.Must(b, process.Wait())
	}
	b.Logf("peaks: %.1f MiB", peaks)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(peaks), "peak-MiB")
}

func awaitNoLag(b *testing.B, address string) {
	c, err := client.Dial([]string{address})
	testenv.Must(b, err)
	defer c.Close()
	testenv.Eventually(b, func() error {
		process := c.Status(b.Context())[0]
		var lag, inputs int64
		for _, service := range process.Services {
			for _, input := range service.GetInputs() {
				lag, inputs = lag+input.GetEndOffset()-input.GetPosition(), inputs+1
			}
		}
		return testenv.Unless(inputs > 0 && lag == 0, "%v", process)
	})
}
