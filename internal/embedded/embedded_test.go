package embedded

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestRestartAppendsOnlyTheOutputsThatATopicLacks(t *testing.T) {
	// The outputs are alike, so that only their marks tell them apart.
	outputs := []stream.Record{{Key: []byte("abc"), Value: []byte("v")}, {Key: []byte("abc"), Value: []byte("v")}, {Key: []byte("abc")}, {Partition: 2, Value: []byte{}}}
	for _, appended := range [][]int{{}, {0}, {0, 1, 3}, {0, 1, 2, 3}} {
		t.Run(fmt.Sprint(appended), func(t *testing.T) {
			t.Parallel()
			ctx, cluster := t.Context(), kafkatest.Connect(t, kafkatest.Kafka(t))
			topic := cluster.NewTopic(3)
			db, err := database.OpenSQLite(filepath.Join(t.TempDir(), "state.db"))
			testenv.Must(t, err)
			defer db.Close()
			outbox, err := NewOutbox(ctx, db)
			testenv.Must(t, err)
			set, err := outbox.Prepare(ctx, &engine.Config{Kafka: cluster.Cluster, Group: "g"}, engine.Topology{Outputs: []kafka.Topic{topic}})
			testenv.Must(t, err)
			claim := func() *journal {
				j, _ := set.Open(engine.Lease{}).(*journal)
				t.Cleanup(j.Close)
				_, err := j.Claim(ctx)
				testenv.Must(t, err)
				return j
			}

			// A commit up to its crash, with another producer writing beside it.
			crashed, p := claim(), &pending{sequence: 1, changes: []state.Change{{Key: "k", Value: []byte("1")}}, outputs: slices.Clone(outputs)}
			for i := range p.outputs {
				p.outputs[i].Topic = topic.Name
			}
			testenv.Must(t, crashed.address(ctx, p))
			testenv.Must(t, db.Update(ctx, func(tx *sql.Tx) error { return crashed.record(ctx, tx, 1, p.encode()) }))
			written := []stream.Record{{Topic: topic.Name, Key: []byte("abc"), Value: []byte("v")}}
			for _, i := range appended {
				written = append(written, p.outputs[i])
			}
			cluster.Produce(written...)

			claim()
			values, stamp, err := claim().store.Get(ctx, []string{"k"})
			if err != nil || stamp.Offset != 1 || string(values[0]) != "1" {
				t.Errorf("the state is %q at %v, %v", values, stamp, err)
			}
			var got []string
			for _, r := range cluster.ReadAll(topic.Name) {
				mark, _ := r.Header(stream.HeaderCommit)
				got = append(got, fmt.Sprintf("%d:%s:%t", r.Partition, mark, r.Value == nil))
			}
			if want := "0::false 0:g/0/1/0:false 0:g/0/1/1:false 0:g/0/1/2:true 2:g/0/1/3:false"; strings.Join(got, " ") != want {
				t.Errorf("the topic holds %s", got)
			}
		})
	}
}

func TestFolderAdmitsOneProcessAndOnlyItsOwnFormat(t *testing.T) {
	dir := t.TempDir()
	folder, err := OpenFolder(dir, testenv.Log(t))
	testenv.Must(t, err)
	if _, err := OpenFolder(dir, testenv.Log(t)); err == nil || !strings.Contains(err.Error(), "another rekap is using") {
		t.Errorf("a second open: %v", err)
	}
	testenv.Must(t, folder.Close())
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "format"), []byte("rekap data folder, format 3\n"), 0o600))
	if _, err := OpenFolder(dir, testenv.Log(t)); err == nil || !strings.Contains(err.Error(), "run the newer rekap") {
		t.Errorf("a later format: %v", err)
	}
}
