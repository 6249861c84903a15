package embedded

import (
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// box is a data folder with its broker running.
type box struct {
	kafkatest.Cluster
	t      *testing.T
	dir    string
	close  func()
	broker *Broker
	outbox *Outbox
}

func openBox(t *testing.T, dir string) *box {
	folder, err := OpenFolder(dir, testenv.Log(t))
	testenv.Must(t, err)
	outbox, err := folder.OpenOutbox(t.Context(), false)
	testenv.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	broker, err := folder.StartBroker(t.Context(), listener, outbox, false)
	testenv.Must(t, err)
	closeAll := sync.OnceFunc(func() { _, _, _ = broker.Close(), outbox.Close(), folder.Close() })
	t.Cleanup(closeAll)
	return &box{Cluster: kafkatest.Connect(t, broker.Address()), t: t, dir: dir, close: closeAll, broker: broker, outbox: outbox}
}

// crash opens a copy of the folder as it is now, which is what a kill would leave.
func (b *box) crash() *box {
	dir := b.t.TempDir()
	testenv.Must(b.t, os.CopyFS(dir, os.DirFS(b.dir)))
	return openBox(b.t, dir)
}

// topic has one partition, with a day's retention and a segment for each record.
func (b *box) topic(name string, settings ...string) kafka.Topic {
	spec := kafka.TopicSpec{Name: name, Partitions: 1, Retention: 24 * time.Hour, Settings: map[string]string{"segment.bytes": "1000"}}
	for i := 0; i < len(settings); i += 2 {
		spec.Settings[settings[i]] = settings[i+1]
	}
	topic, err := b.EnsureTopic(b.t.Context(), spec)
	testenv.Must(b.t, err)
	b.append(name, 5)
	return topic
}

const recordBytes = 10_000

func (b *box) append(topic string, records int) {
	for range records {
		value := make([]byte, recordBytes)
		_, _ = rand.Read(value)
		b.Produce(stream.Record{Topic: topic, Key: []byte("k"), Value: value, TimeMs: 1}) // a timestamp that has long expired
	}
}

// eachSegment visits the files of every topic.
func (b *box) eachSegment(visit func(path string, info fs.FileInfo)) {
	paths, err := filepath.Glob(filepath.Join(b.broker.dir, "partitions", "*", "*.dat"))
	testenv.Must(b.t, err)
	for _, path := range paths {
		info, err := os.Stat(path)
		testenv.Must(b.t, err)
		visit(path, info)
	}
}

func (b *box) stayOffForAMonth() {
	b.eachSegment(func(path string, info fs.FileInfo) {
		testenv.Must(b.t, os.Chtimes(path, time.Time{}, info.ModTime().AddDate(0, -1, 0)))
	})
}

func (b *box) sweep() {
	b.broker.Retention(b.outbox, b.Cluster.Cluster, []string{"summaries"}, testenv.Log(b.t)).Start(b.t.Context())
}

func (b *box) expectExtent(topic kafka.Topic, start, end int64) {
	b.t.Helper()
	extent, err := b.Extent(b.t.Context(), topic, 0)
	if records := len(b.ReadAll(topic.Name)); err != nil || extent.Start != start || extent.End != end || int64(records) != end-start {
		b.t.Errorf("%+v has %d records, want offsets %d to %d; %v", extent, records, start, end, err)
	}
}

func (b *box) claim(group string, outputs ...kafka.Topic) *journal {
	set, err := b.outbox.Prepare(b.t.Context(), &engine.Config{Kafka: b.Cluster.Cluster, Group: group}, engine.Topology{Outputs: outputs})
	testenv.Must(b.t, err)
	j, _ := set.Open(engine.Lease{}).(*journal)
	b.t.Cleanup(j.Close)
	_, err = j.Claim(b.t.Context())
	testenv.Must(b.t, err)
	return j
}

func (b *box) jobHasRead(topic kafka.Topic, offset int64) {
	j := b.claim("job-" + topic.Name)
	saved, err := json.Marshal(task.Checkpoint{Version: 1, Places: []task.Place{{Position: stream.Position{Topic: topic.Name, TopicID: topic.ID, Offset: offset}}}})
	testenv.Must(b.t, err)
	_, err = j.Commit(b.t.Context(), &task.Commit{Sequence: j.stamp.Offset + 1, Changes: []state.Change{{Key: task.CheckpointKey, Value: saved}}})
	testenv.Must(b.t, err)
}

func (b *box) groupHasRead(group string, topic kafka.Topic, offset int64) {
	testenv.Must(b.t, b.SetGroupOffsets(b.t.Context(), group, kafka.GroupOffset{Topic: topic.Name, Offset: offset, Metadata: "mark"}))
	if offsets, err := b.GroupOffsets(b.t.Context(), group, topic.Name, 0); offsets[0].Metadata != "mark" {
		b.t.Errorf("the group has %v, %v", offsets, err)
	}
}

func TestRetentionFreesTheDiskAndKeepsOffsetsAcrossCrashes(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	b := openBox(t, t.TempDir())
	topic := b.topic("events")
	b.sweep()
	b.expectExtent(topic, 0, 5)

	b.stayOffForAMonth()
	b.append("events", 2)
	b.sweep()
	b.expectExtent(topic, 5, 7)

	for end := int64(7); end < 20; end += 5 {
		b = b.crash()
		b.stayOffForAMonth()
		b.sweep()
		var bytes int64
		b.eachSegment(func(_ string, info fs.FileInfo) { bytes += info.Size() })
		if bytes > recordBytes*11/10 {
			t.Errorf("%d bytes are left of %d records", bytes, end)
		}
		b = b.crash()
		b.expectExtent(topic, end-1, end)
		b.append("events", 5)
	}
}

func TestRetentionSparesWhatIsStillNeeded(t *testing.T) {
	t.Parallel()
	b := openBox(t, t.TempDir())
	starts := map[kafka.Topic]int64{
		b.topic("compacted", "cleanup.policy", "compact"):        0,
		b.topic("both", "cleanup.policy", "compact,delete"):      0,
		b.topic("for-ever", "retention.ms", "-1"):                0,
		b.topic("longer", "retention.ms", "9223372036854775807"): 0,
		b.topic("a.year-1", "retention.ms", "31536000000"):       0,
		b.topic("summaries"):                                     0, // its sink has not written yet
	}
	input, copied, watched, recreated := b.topic("input"), b.topic("copied"), b.topic("watched"), b.topic("recreated")
	starts[input], starts[copied], starts[watched], starts[recreated] = 2, 3, 4, 0
	b.jobHasRead(input, 2)
	b.jobHasRead(kafka.Topic{Name: "recreated", ID: "an earlier one"}, 5)
	b.groupHasRead("connect-sink", copied, 3)
	b.groupHasRead("a-user", watched, 1)

	b = b.crash()
	b.stayOffForAMonth()
	b.sweep()
	for topic, start := range starts {
		b.expectExtent(topic, start, 5)
	}
	b.jobHasRead(input, 5)
	b.sweep()
	b.expectExtent(input, 4, 5)
}

func TestRetentionLeavesAnUnfinishedCommitItsMarks(t *testing.T) {
	t.Parallel()
	b, ctx := openBox(t, t.TempDir()), t.Context()
	topic := b.topic("out")
	crashed, p := b.claim("job", topic), &pending{sequence: 1, outputs: []stream.Record{{Topic: "out"}, {Topic: "out"}, {Topic: "out"}}}
	testenv.Must(t, crashed.address(ctx, p))
	testenv.Must(t, b.outbox.db.Update(ctx, func(tx *sql.Tx) error { return crashed.record(ctx, tx, 1, p.encode()) }))
	b.Produce(p.outputs[:2]...)

	b = b.crash()
	b.stayOffForAMonth()
	b.sweep()
	b.claim("job", topic)
	b.expectExtent(topic, 5, 8)
}
