package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rekap/rekap/internal/embedded/folder"
	"github.com/rekap/rekap/internal/kafka"
)

// Broker is a one-node Kafka that syncs each append to the folder.
type Broker struct {
	cluster          *kfake.Cluster
	dir, runningMark string
	// password is empty if any local program may connect.
	password string
	disk     *folder.Disk
	losses   *folder.Losses
	// refusing makes it fail every append, from a failed write until there is room again. A later
	// batch that still fits must not overtake the one that did not.
	refusing atomic.Bool
	// topicsUnsaved means that its list of topics on disk is out of date.
	topicsUnsaved atomic.Bool
	resuming      sync.Mutex
}

// StartBroker repairs what is damaged, and serves on the listener, which the Broker then owns.
// A private one admits only those who can read the folder.
func (f *Folder) StartBroker(ctx context.Context, listener net.Listener, outbox *Outbox, private bool) (*Broker, error) {
	b := &Broker{dir: f.brokerDir(), runningMark: runningMark(f.path), disk: dataFolder.Disk(f.path, roomBytes, f.log), losses: f.losses}
	if private {
		b.password = rand.Text()
	}
	err := f.repairBroker(ctx, outbox)
	if err == nil {
		err = f.explainStart(b.start(listener, f.closedCleanly))
	}
	if err != nil {
		_ = listener.Close() // kfake may have closed it already
		return nil, fmt.Errorf("starting the embedded broker: %w", err)
	}
	f.broker = b
	return b, nil
}

func (b *Broker) start(listener net.Listener, closedCleanly bool) (err error) {
	options := []kfake.Opt{
		kfake.NumBrokers(1), kfake.DataDir(b.dir), kfake.SyncWrites(), kfake.WithLogger(writeWatcher{b}),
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
	if err := removeAll([]string{filepath.Join(b.dir, "sasl.json")}); err != nil { // the file has the password of the last start
		return err
	}
	if b.password != "" {
		options = append(options, kfake.EnableSASL(), kfake.Superuser("PLAIN", kafka.EmbeddedUser, b.password))
	}
	if !closedCleanly && exists(b.dir) {
		// A crash can leave torn tails that hide later appends until a clean close.
		recovery, err := kfake.NewCluster(options...)
		if err != nil {
			return err
		}
		recovery.Close()
	}
	if err := os.WriteFile(b.runningMark, nil, 0o600); err != nil {
		return err
	}
	listen := kfake.ListenFn(func(string, string) (net.Listener, error) { return listener, nil })
	if b.cluster, err = kfake.NewCluster(append(options, listen)...); err != nil {
		return err
	}
	b.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Count: -1, When: func(kmsg.Request) bool { return b.refusing.Load() }})
	if err := os.WriteFile(b.runningMark, []byte(b.Address()+"\n"+b.password), 0o600); err != nil {
		b.cluster.Close()
		return err
	}
	return nil
}

// writeWatcher is notified of failed writes, of which kfake tells only its log. Its clients get an unknown error, or none.
type writeWatcher struct{ *Broker }

func (w writeWatcher) Logf(level kfake.LogLevel, format string, args ...any) {
	if level > kfake.LogLevelWarn || len(args) == 0 {
		return
	}
	cause, _ := args[len(args)-1].(error)
	if _, isSystem := errors.AsType[syscall.Errno](cause); !isSystem {
		return
	}
	if format == "persist %s: %v" && args[0] == "topics" {
		w.topicsUnsaved.Store(true)
	}
	_ = w.disk.Fail(cause, 0) // Err returns it
	w.refusing.Store(true)
}

// Err says why the broker takes no records. It must be called now and then, since it also lets the broker resume.
func (b *Broker) Err() error {
	if !b.refusing.Load() {
		return nil
	}
	b.resuming.Lock()
	defer b.resuming.Unlock()
	if b.disk.Err() == nil && b.topicsUnsaved.Swap(false) {
		// Records of a topic that is not on the list would be lost in a crash. Only a change makes kfake write the list.
		const name = "rekap-saving-topics"
		_, _ = b.cluster.CreateTopic(name, 1, nil), b.cluster.DeleteTopic(name) // writeWatcher is notified of a failure
	}
	if err := b.disk.Err(); err != nil {
		return err
	}
	b.refusing.Store(false)
	err := b.disk.Err() // a write may have failed meanwhile
	if err != nil {
		b.refusing.Store(true)
	}
	return err
}

// Losses reports the records that damage to the broker's files has cost.
func (b *Broker) Losses() []string { return b.losses.Warnings() }

// Address is where clients connect.
func (b *Broker) Address() string { return b.cluster.ListenAddrs()[0] }

// Password is empty unless the broker is private.
func (b *Broker) Password() string { return b.password }

// Close saves what the broker keeps only in memory. If it cannot, the next start recovers as after a crash.
func (b *Broker) Close() error {
	b.cluster.Close()
	if b.refusing.Load() {
		return nil
	}
	return removeAll([]string{b.runningMark})
}
