package kafkatest

import (
	"net"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// Broker is a Kafka of the test's own, which keeps its address and its data while it is stopped.
// It is Apache Kafka on real servers, and otherwise kfake.
type Broker struct {
	Address string

	t                     testing.TB
	dir, port, controller string
	settings              []string
	stop                  func()
}

// NewBroker returns a broker that is not started yet. It takes settings as "name=value".
func NewBroker(t testing.TB, settings ...string) *Broker {
	testenv.SkipIfShort(t)
	t.Helper()
	b := &Broker{Address: testenv.FreeAddress(t), t: t, dir: t.TempDir(), settings: settings, stop: func() {}}
	_, b.port, _ = net.SplitHostPort(b.Address)
	_, b.controller, _ = net.SplitHostPort(testenv.FreeAddress(t))
	t.Cleanup(b.Stop)
	return b
}

// Start returns once the broker answers.
func (b *Broker) Start() {
	b.t.Helper()
	if !testenv.OnRealServers(b.t) {
		port, _ := strconv.Atoi(b.port)
		settings := map[string]string{}
		for _, setting := range b.settings {
			name, value, _ := strings.Cut(setting, "=")
			settings[name] = value
		}
		cluster, err := kfake.NewCluster(kfake.Ports(port), kfake.DataDir(b.dir), kfake.GroupMinSessionTimeout(0), kfake.BrokerConfigs(settings))
		testenv.Must(b.t, err)
		b.stop = cluster.Close
		return
	}
	server := exec.Command(testenv.Path("scripts/servers"), append([]string{"broker", b.dir, b.port, b.controller}, b.settings...)...)
	server.Stderr = b.t.Output()
	testenv.Must(b.t, server.Start())
	b.stop = func() {
		_ = server.Process.Signal(syscall.SIGTERM)
		_ = server.Wait()
	}
	Connect(b.t, b.Address)
}

// Stop returns once the broker is gone.
func (b *Broker) Stop() {
	b.stop()
	b.stop = func() {}
}

// KafkaClassPath is for running Apache Kafka's own programs with java.
func KafkaClassPath(t testing.TB) string {
	t.Helper()
	return testenv.RealServer(t, "REKAP_TEST_KAFKA_JARS") + "/*"
}

// Kafka returns a broker's address. It may be shared, so use Name for topics and groups.
func Kafka(t testing.TB) string {
	t.Helper()
	if testenv.OnRealServers(t) {
		return RealKafka(t)
	}
	return FakeKafka(t).ListenAddrs()[0]
}

// RealKafka is for what kfake does not do, such as fencing.
func RealKafka(t testing.TB) string {
	t.Helper()
	return testenv.RealServer(t, "REKAP_TEST_KAFKA")
}

// FakeKafka returns a broker of the test's own, which it may stall or stop.
func FakeKafka(t testing.TB, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(0)}, options...)...)
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}
