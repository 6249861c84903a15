package engine_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/tasktest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// TestConformance holds every way to commit, with every store, to the same promises.
func TestConformance(t *testing.T) {
	t.Parallel()
	for _, setup := range []string{"changelog/memory", "changelog/redis", "changelog/sqlite", "outbox/memory", "outbox/redis", "outbox/sqlite", "outbox/own"} {
		for name, test := range map[string]func(*bench){
			"restart":               (*bench).testRestart,
			"crash before store":    (*bench).testCrashBeforeStore,
			"store emptied":         (*bench).testStoreEmptied,
			"store rolled back":     (*bench).testStoreRolledBack,
			"crash while restoring": (*bench).testCrashWhileRestoring,
			"zombie":                (*bench).testZombie,
		} {
			if setup == "outbox/own" && name != "restart" && name != "zombie" {
				continue // that store is the journal itself, and cannot differ from it
			}
			t.Run(setup+"/"+name, func(t *testing.T) {
				t.Parallel()
				brokers := kafkatest.Kafka
				if name == "zombie" && strings.HasPrefix(setup, "changelog") {
					brokers = kafkatest.RealKafka
				}
				test(newBench(t, brokers(t), setup))
			})
		}
	}
}

func (b *bench) testRestart() {
	b.open()
	b.feed("a b a -b")
	testenv.Must(b, b.commit())
	b.feed("a c") // lost with the crash, and read again
	b.open()
	b.feed("b")
	b.expect("a=1 b=1 a=2 a=3 c=1 b=1")
}

func (b *bench) testCrashBeforeStore() {
	b.open()
	b.feed("a b")
	testenv.Must(b, b.commit())
	b.feed("a -b")
	b.store.failIn = 1
	if err := b.commit(); !errors.Is(err, errCrash) {
		b.Fatal(err)
	}
	b.open()
	b.feed("a b")
	b.expect("a=1 b=1 a=2 a=3 b=1")
}

func (b *bench) testStoreEmptied() {
	b.open()
	b.feed("a b -b")
	testenv.Must(b, b.commit())
	b.rewind(state.Stamp{}, nil)
	b.rig.Now = b.rig.Task.Due()
	if err := b.rig.Task.Advance(b.Context()); !errors.Is(err, state.ErrStampMismatch) {
		b.Fatalf("an idle task did not notice: %v", err)
	}
	b.open()
	b.feed("a b")
	b.expect("a=1 b=1 a=2 b=1")
}

func (b *bench) testStoreRolledBack() {
	b.open()
	b.feed("a b")
	testenv.Must(b, b.commit())
	stamp, snapshot := b.snapshot("a", "b", task.CheckpointKey)
	b.feed("a -b")
	testenv.Must(b, b.commit())
	b.open() // so that nothing is cached
	b.rewind(stamp, snapshot)
	b.append("a b")
	if _, err := b.rig.Step(); !errors.Is(err, state.ErrStampMismatch) {
		b.Fatalf("a read did not notice: %v", err)
	}
	b.open()
	b.expect("a=1 b=1 a=2 a=3 b=1")
}

func (b *bench) testCrashWhileRestoring() {
	b.open()
	b.feed("a b a")
	testenv.Must(b, b.commit())
	b.rewind(state.Stamp{}, nil)
	b.store.failIn = 2
	if err := b.tryOpen(); !errors.Is(err, errCrash) {
		b.Fatal(err)
	}
	if stamp, _ := b.snapshot(); stamp.Whole() {
		b.Fatalf("a half-restored store passes for whole: %v", stamp)
	}
	b.open()
	b.feed("a b")
	b.expect("a=1 b=1 a=2 a=3 b=2")
}

func (b *bench) testZombie() {
	b.open()
	b.feed("a")
	zombie := b.rig.Task
	b.open()
	if err := zombie.Flush(b.Context()); err == nil {
		b.Fatal("the zombie committed")
	}
	b.feed("a")
	b.expect("a=1 a=2")
}

func TestStoreOlderThanTheTombstonesIsRebuilt(t *testing.T) {
	t.Parallel()
	b := newBench(t, kafkatest.Kafka(t), "changelog/memory")
	b.open()
	stamp, snapshot := b.snapshot(task.CheckpointKey)
	b.feed("a")
	testenv.Must(t, b.commit())
	// As if the key had been deleted since, and compaction had dropped the tombstone.
	stamp.TimeMs -= 25 * time.Hour.Milliseconds()
	b.rewind(stamp, append(snapshot, state.Change{Key: "gone", Value: []byte("41")}))
	b.open()
	b.feed("gone a")
	b.expect("a=1 gone=1 a=2")
}

func TestTheStampIsJustPastItsCheckpoint(t *testing.T) {
	t.Parallel()
	b := newBench(t, kafkatest.Kafka(t), "changelog/memory")
	for _, keys := range []string{"a b c", "", "-a", "a b"} {
		if keys != "-a" {
			b.open()
		}
		b.feed(keys)
		testenv.Must(t, b.commit())
		stamp, saved := b.snapshot(task.CheckpointKey)
		testenv.Eventually(t, func() error {
			changelog := b.cluster.ReadAll(engine.ChangelogTopic(b.config.Group))
			last := changelog[len(changelog)-1]
			return testenv.Unless(last.Offset+1 == stamp.Offset && string(last.Value) == string(saved[0].Value),
				"after %q the stamp is %v, and the changelog ends with %s at %d", keys, stamp, last.Value, last.Offset)
		})
	}
}

func TestOwnerOfAnEarlierGenerationCannotCommit(t *testing.T) {
	t.Parallel()
	b := newBench(t, kafkatest.RealKafka(t), "changelog/memory")
	b.open()
	b.feed("a")
	b.join() // a second member, which ends the generation without claiming the journal
	if err := b.commit(); err == nil {
		t.Fatal("the commit was accepted")
	}
	if got := b.cluster.ReadAll(b.output.Name); len(got) > 0 {
		t.Errorf("its outputs can be read: %s", tasktest.Values(got))
	}
}

// bench is a task with a real journal and store. Its input is the rig's.
type bench struct {
	*testing.T
	cluster       kafkatest.Cluster
	config        *engine.Config
	input, output kafka.Topic
	journals      engine.JournalSet
	assignment    kafka.Assignment
	store         *crashingStore
	rig           *tasktest.Rig[*stream.Record]
}

func newBench(t *testing.T, brokers, setup string) *bench {
	b := &bench{T: t, cluster: kafkatest.Connect(t, brokers)}
	b.input, b.output = b.cluster.NewTopic(1), b.cluster.NewTopic(1)
	b.config = &engine.Config{Kafka: b.cluster.Cluster, Journals: engine.Changelog{}, Stores: state.NewMemory(), Group: testenv.Name(), Store: "s"}
	commit, store, _ := strings.Cut(setup, "/")
	var err error
	if commit == "outbox" {
		outbox, err := embedded.NewOutbox(t.Context(), openSQLite(t))
		testenv.Must(t, err)
		if b.config.Journals = outbox; store == "own" {
			b.config.Stores = outbox.Stores()
		}
	} else {
		b.assignment = b.join()
	}
	switch store {
	case "redis":
		redis, err := state.OpenRedis(testenv.Redis(t))
		testenv.Must(t, err)
		t.Cleanup(func() { _ = redis.Close() })
		b.config.Stores = redis
	case "sqlite":
		b.config.Stores, err = state.NewSQLite(t.Context(), openSQLite(t))
		testenv.Must(t, err)
	}
	b.journals, err = b.config.Journals.Prepare(t.Context(), b.config, engine.Topology{Inputs: []engine.Input{{Topic: b.input}}, Outputs: []kafka.Topic{b.output}})
	testenv.Must(t, err)

	b.store = &crashingStore{Store: b.config.Stores.Open(b.config.StoreName(), 0)}
	b.rig = tasktest.New(0, 1, time.Now(), func() stream.Logic[*stream.Record] { return tasktest.Counter{Topic: b.output.Name} })
	b.rig.Config.Store = b.store
	b.rig.Config.Sources = func(context.Context) ([]task.Source, error) {
		return []task.Source{{Extent: stream.Extent{Topic: b.input.Name, TopicID: b.input.ID, End: int64(len(b.rig.Logs[0]))}}}, nil
	}
	return b
}

func openSQLite(t *testing.T) *database.DB {
	db, err := database.OpenSQLite(filepath.Join(t.TempDir(), "state.db"))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// join adds a member to the group for the rest of the test, and returns its first assignment.
func (b *bench) join() kafka.Assignment {
	assignments, left := make(chan kafka.Assignment, 10), make(chan error, 1)
	go func() {
		left <- b.cluster.Join(b.Context(), b.config.Group, b.input, func(_ context.Context, a kafka.Assignment) error {
			assignments <- a
			return nil
		})
	}()
	b.Cleanup(func() { testenv.Must(b, <-left) })
	select {
	case assignment := <-assignments:
		return assignment
	case <-time.After(testenv.Timeout):
		b.Fatal("no assignment")
		return kafka.Assignment{}
	}
}

// tryOpen starts a new owner, and leaves the last one as it is.
func (b *bench) tryOpen() error {
	journal := b.journals.Open(engine.Lease{Assignment: b.assignment, Log: testenv.Log(b)})
	b.Cleanup(journal.Close)
	b.rig.Config.Journal = journal
	return b.rig.Open()
}

func (b *bench) open() {
	b.Helper()
	testenv.Must(b, b.tryOpen())
}

// append takes keys to count; "-key" forgets one.
func (b *bench) append(keys string) {
	for key := range strings.FieldsSeq(keys) {
		if key, forget := strings.CutPrefix(key, "-"); forget {
			b.rig.Append(0, stream.Record{Key: []byte(key)})
		} else {
			b.rig.Append(0, stream.Record{Key: []byte(key), Value: []byte("v")})
		}
	}
}

func (b *bench) feed(keys string) {
	b.Helper()
	b.append(keys)
	_, err := b.rig.Step()
	testenv.Must(b, err)
}

func (b *bench) commit() error { return b.rig.Task.Flush(b.Context()) }

func (b *bench) expect(want string) {
	b.Helper()
	b.feed("")
	testenv.Must(b, b.commit())
	if got := tasktest.Values(b.cluster.ReadAll(b.output.Name)); got != want {
		b.Errorf("outputs are %q, want %q", got, want)
	}
	_, saved := b.snapshot(task.CheckpointKey)
	checkpoint, err := task.DecodeCheckpoint(saved[0].Value)
	testenv.Must(b, err)
	testenv.Eventually(b, func() error {
		sequences, err := b.journals.LastSequences(b.Context())
		return testenv.Unless(sequences[0] == checkpoint.Sequence, "the journal is at commit %v, the store at %d: %v", sequences, checkpoint.Sequence, err)
	})
}

func (b *bench) snapshot(keys ...string) (stamp state.Stamp, entries []state.Change) {
	values, stamp, err := b.store.Get(b.Context(), keys)
	testenv.Must(b, err)
	for i, key := range keys {
		entries = append(entries, state.Change{Key: key, Value: values[i]})
	}
	return stamp, entries
}

// rewind replaces what the store holds, as restoring an old backup would.
func (b *bench) rewind(to state.Stamp, entries []state.Change) {
	current, _ := b.snapshot()
	testenv.Must(b, b.store.Clear(b.Context(), current, to))
	testenv.Must(b, b.store.Apply(b.Context(), to, to, entries))
}

var errCrash = errors.New("crash")

// crashingStore fails the write that comes failIn writes from now.
type crashingStore struct {
	state.Store
	failIn int
}

func (s *crashingStore) Apply(ctx context.Context, expect, next state.Stamp, changes []state.Change) error {
	if s.failIn--; s.failIn == 0 {
		return errCrash
	}
	return s.Store.Apply(ctx, expect, next, changes)
}
