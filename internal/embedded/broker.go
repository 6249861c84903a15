package embedded

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Broker is a one-node Kafka that syncs each append to the folder.
type Broker struct {
	cluster          *kfake.Cluster
	dir, runningMark string
}

// StartBroker serves on the listener, which the Broker then owns.
func (f *Folder) StartBroker(listener net.Listener) (*Broker, error) {
	b := &Broker{dir: filepath.Join(f.path, "kafka"), runningMark: runningMark(f.path)}
	if err := b.start(listener); err != nil {
		_ = listener.Close() // kfake may have closed it already
		return nil, fmt.Errorf("starting the embedded broker in %s: %w", f.path, err)
	}
	return b, nil
}

func (b *Broker) start(listener net.Listener) (err error) {
	options := []kfake.Opt{
		kfake.NumBrokers(1), kfake.DataDir(b.dir), kfake.SyncWrites(),
		kfake.BrokerConfigs(map[string]string{
			// Retention does the cleaning. kfake's own compaction is not crash-safe,
			// and a partition that it empties starts again at offset 0.
			"log.cleaner.backoff.ms": "3000000000000",
			// The disk is freed a segment at a time.
			"log.segment.bytes": "4194304",
			// Retention waits for a sink by its group's offsets, however long it is away.
			"offsets.retention.minutes": "52560000",
		}),
	}
	if _, err := os.Stat(b.runningMark); err == nil {
		// A crash can leave torn tails that hide later appends until a clean close.
		recovery, err := kfake.NewCluster(options...)
		if err != nil {
			return err
		}
		recovery.Close()
	}
	if err := os.WriteFile(b.runningMark, nil, 0o640); err != nil {
		return err
	}
	listen := kfake.ListenFn(func(string, string) (net.Listener, error) { return listener, nil })
	if b.cluster, err = kfake.NewCluster(append(options, listen)...); err != nil {
		return err
	}
	if err := os.WriteFile(b.runningMark, []byte(b.Address()), 0o640); err != nil {
		b.cluster.Close()
		return err
	}
	return nil
}

// Address is where clients connect.
func (b *Broker) Address() string { return b.cluster.ListenAddrs()[0] }

// Close saves what the broker keeps only in memory.
func (b *Broker) Close() error {
	b.cluster.Close()
	if err := os.Remove(b.runningMark); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
