package embedded

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// stoppedCopies returns a folder as a kill and as a stop leave it. Its topic has nine records in three segments, and a job has read them.
func stoppedCopies(t *testing.T) (topic kafka.Topic, killed, stopped string) {
	b := openBox(t, t.TempDir())
	topic = b.topic("events", "segment.bytes", fmt.Sprint(3*recordBytes))
	b.append("events", 4)
	b.jobHasRead(topic, 9)
	killed = t.TempDir()
	testenv.Must(t, os.CopyFS(killed, os.DirFS(b.dir)))
	b.close()
	return topic, killed, b.dir
}

func editFile(t *testing.T, path string, edit func([]byte) []byte) {
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(path, edit(content), 0o600))
}

func TestDamagedSegmentsLoseOnlyTheirDamagedRecordsAndSaySo(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	topic, killed, stopped := stoppedCopies(t)
	flip := func(at int) func([]byte) []byte { return func(b []byte) []byte { b[at] ^= 0x40; return b } }
	cut := func(size int) func([]byte) []byte { return func(b []byte) []byte { return b[:size] } }
	for name, c := range map[string]struct {
		file   string
		edit   func([]byte) []byte // nil removes the files that match
		kept   string
		losses []string
	}{
		"nothing":              {"6.dat", slices.Clone[[]byte], "012345678", nil},
		"a torn append":        {"6.dat", func(b []byte) []byte { return append(b, b[:500]...) }, "012345678", nil},
		"zeros at the end":     {"6.dat", func(b []byte) []byte { return append(b, make([]byte, 4096)...) }, "012345678", nil},
		"no index":             {"*.idx", nil, "012345678", nil},
		"a garbled index":      {"6.idx", flip(3), "012345678", nil},
		"a garbled record":     {"3.dat", flip(recordBytes + 500), "01235678", []string{"offsets 4 to 4 of events partition 0", "3.dat"}},
		"a garbled offset":     {"6.dat", flip(6), "01234578", []string{"offsets 6 to 6", "6.dat"}},
		"a garbled length":     {"0.dat", flip(9), "12345678", []string{"offsets 0 to 0", "0.dat"}},
		"a cut in the middle":  {"3.dat", cut(recordBytes + 500), "0123678", []string{"offsets 4 to 5", "3.dat"}},
		"a cut at the end":     {"6.dat", cut(recordBytes + 500), "0123456", []string{"from offset 7 on", "6.dat"}},
		"an empty first file":  {"0.dat", cut(0), "345678", []string{"offsets 0 to 2", "0.dat"}},
		"an empty last file":   {"6.dat", cut(0), "012345", []string{"from offset 6 on", "6.dat"}},
		"no middle segment":    {"3.*", nil, "012678", []string{"offsets 3 to 5"}},
		"no last segment":      {"6.*", nil, "012345", []string{"from offset 6 on"}},
		"no segment":           {"*.dat", nil, "", []string{"from offset 0 on", "0.dat"}},
		"no partition at all":  {"../events-0", nil, "", []string{"from offset 0 on", "events-0"}},
		"no cluster id":        {"../../meta.json", nil, "012345678", nil},
		"garbled settings":     {"../../acls.json", cut(3), "012345678", nil},
		"no mark of the crash": {"../../../running", nil, "012345678", nil},
	} {
		for how, source := range map[string]string{"killed": killed, "stopped": stopped} {
			t.Run(name+", "+how, func(t *testing.T) {
				t.Parallel()
				dir := t.TempDir()
				testenv.Must(t, os.CopyFS(dir, os.DirFS(source)))
				paths, _ := filepath.Glob(filepath.Join(dir, "kafka/partitions/events-0", c.file))
				for _, path := range paths {
					if c.edit == nil {
						testenv.Must(t, os.RemoveAll(path))
					} else {
						editFile(t, path, c.edit)
					}
				}
				b := openBox(t, dir)
				b.append("events", 1)
				b = b.crash() // the repair lasts, and is not reported twice

				var kept string
				records := b.ReadAll("events")
				for _, r := range records[:len(records)-1] {
					kept += fmt.Sprint(r.Offset)
				}
				if next := records[len(records)-1].Offset; kept != c.kept || next < 9 || next > 9 && len(c.losses) == 0 {
					t.Errorf("offsets %s are kept and the next is %d, want %s", kept, next, c.kept)
				}
				_, err := b.ExtentsSince(t.Context(), topic, time.UnixMilli(1))
				testenv.Must(t, err)
				losses := b.broker.Losses()
				if len(losses) != min(1, len(c.losses)) || slices.ContainsFunc(c.losses, func(part string) bool { return !strings.Contains(losses[0], part) }) {
					t.Errorf("the losses are %q, want %q", losses, c.losses)
				}
			})
		}
	}
}

func TestAPartitionThatAClientEmptiedKeepsItsOffsetsAndIsNoLoss(t *testing.T) {
	t.Parallel()
	b := openBox(t, t.TempDir())
	b.topic("events")
	testenv.Must(t, b.broker.cluster.DeleteRecords("events", 0, 5))
	if losses := b.crash().broker.Losses(); len(losses) > 0 {
		t.Errorf("after a kill: %q", losses)
	}
	b.close()
	b = openBox(t, b.dir)
	b.Produce(stream.Record{Topic: "events"})
	if records := b.ReadAll("events"); len(records) != 1 || records[0].Offset != 5 || len(b.broker.Losses()) > 0 {
		t.Errorf("after a stop: %v, %q", records, b.broker.Losses())
	}
}

func TestAnyDamageToASegmentLeavesItsOtherBatchesInPlace(t *testing.T) {
	var whole []byte
	const batches = 20
	for n := range int64(batches) {
		whole = append(whole, emptyBatches(offsets{3 * n, 3*n + 3})[0]...)
	}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		data, from := slices.Clone(whole), random.IntN(len(whole))
		to := min(len(data), from+1+random.IntN(1+random.IntN(200)))
		for i := from; i < to; i++ {
			data[i] = byte(random.UintN(1 << random.IntN(9)))
		}
		s := readSegment(data, offsets{0, 3 * batches})
		s.loseUpTo(3 * batches)
		for _, gap := range s.lost {
			if gap.start < int64(from/batchHeaderBytes*3) || gap.end > int64((to-1)/batchHeaderBytes*3+3) {
				t.Fatalf("seed %d: damage to bytes %d to %d costs offsets %v", seed, from, to, gap)
			}
		}
		if again := readSegment(s.segment(), offsets{0, 3 * batches}); len(again.lost) > 0 || again.skipped || again.torn || again.end != 3*batches {
			t.Fatalf("seed %d: the repaired segment is not whole", seed)
		}
	}
}
