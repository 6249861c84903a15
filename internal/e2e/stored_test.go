package e2e

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/stream"
	"github.com/rekap/rekap/internal/task"
	"github.com/rekap/rekap/internal/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// sample is an unpacked copy of what scripts/stored-samples wrote with one release.
type sample struct {
	*joins
	dir string
}

// withSamples runs each test on each release's samples.
func withSamples(t *testing.T, tests map[string]func(*sample)) {
	t.Parallel()
	stored := testenv.Path("internal/e2e/testdata/stored")
	archives, _ := filepath.Glob(filepath.Join(stored, "*.zip"))
	testenv.Must(t, testenv.Unless(len(archives) > 0, "no samples"))
	for _, path := range archives {
		for name, test := range tests {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".zip")+"/"+name, func(t *testing.T) {
				t.Parallel()
				archive, err := zip.OpenReader(path)
				testenv.Must(t, err)
				defer archive.Close()
				// With this horizon, no window is retired for the sample's age.
				system := newEmbedded(t, "REKAP_HORIZON=36500d", fmt.Sprintf("REKAP_JOIN=%s/pairs.yaml,%[1]s/priced.yaml", stored))
				s := &sample{joins: &joins{system: system, role: "up"}, dir: t.TempDir()}
				testenv.Must(t, os.CopyFS(s.dir, archive))
				test(s)
			})
		}
	}
}

func (s *sample) set(name, value string) string {
	s.settings = append(s.settings, name+"="+value)
	return value
}

func (s *sample) useFolder() string { return s.set("REKAP_DATA", filepath.Join(s.dir, "data")) }

func (s *sample) useTopics() {
	broker := testenv.FakeKafka(s.t, kfake.DataDir(filepath.Join(s.dir, "kafka")))
	s.brokers = s.set("REKAP_KAFKA", broker.ListenAddrs()[0])
}

func (s *sample) useRedis() *redis.Client {
	options, err := redis.ParseURL(s.set("REKAP_REDIS", testenv.OwnRedis(s.t)))
	testenv.Must(s.t, err)
	client := redis.NewClient(options)
	s.t.Cleanup(func() { _ = client.Close() })
	for line := range strings.Lines(readFile(s.t, filepath.Join(s.dir, "redis.txt"))) {
		words := strings.Fields(line)
		command := []any{words[0], words[1]}
		for _, word := range words[2:] {
			argument, err := hex.DecodeString(word)
			testenv.Must(s.t, err)
			command = append(command, argument)
		}
		testenv.Must(s.t, client.Do(s.t.Context(), command...).Err())
	}
	return client
}

func (s *sample) usePostgres() string {
	address := s.set("REKAP_DB", testenv.Postgres(s.t))
	s.execute(address, readFile(s.t, filepath.Join(s.dir, "postgres.sql")))
	return address
}

func (s *sample) execute(address, statements string) {
	db, err := database.Open(address)
	testenv.Must(s.t, err)
	defer db.Close()
	_, err = db.CreateIfMissing(s.t.Context())
	testenv.Must(s.t, err)
	_, err = db.Write.ExecContext(s.t.Context(), statements)
	testenv.Must(s.t, err)
}

func TestWhatAReleaseStoredGoesOnWorking(t *testing.T) {
	withSamples(t, map[string]func(*sample){
		"data folder": func(s *sample) {
			s.useFolder()
			s.goOn("only-in-sql")
		},
		"Redis and PostgreSQL": func(s *sample) {
			s.useTopics()
			s.useRedis()
			s.usePostgres()
			if s.goOn("only-in-sql"); strings.Contains(s.processes["up"].Stderr.String(), "working copy") {
				s.t.Error("Redis was not taken as it was")
			}
		},
		"changelog": func(s *sample) {
			s.useTopics()
			s.goOn("moved")
			s.processes["up"].AwaitLog("restored the working copy")
		},
		"spool": func(s *sample) {
			s.set("REKAP_SPOOL", filepath.Join(s.dir, "spool"))
			s.start("up").expectSummaries(csvHeader + "spooled,2020-01-01T08:00:00Z,3,2.00,1.00,3.00\n")
			s.expectBooks(3, 3, 0, 0, 0)
		},
	})
}

// goOn sends what only the stored state can judge rightly. One row has another device's name in the sample's database than on its topic.
func (s *sample) goOn(renamedDevice string) {
	s.start("up")
	at := func(id, device string, hour, celsius int) event.Event {
		return event.Event{ID: id, Device: device, OccurredAt: time.Date(2020, 1, 1, hour, 10, 0, 0, time.UTC), Temperature: event.Temperature(celsius) * event.Degree}
	}
	live := []event.Event{at("too late", "busy", 8, 0), at("r3", "retired", 0, 0), at("k", "keyless é", 8, 0), at("last", "last", 8, 0)}
	for n := 1; n <= 150; n++ {
		live = append(live, at(fmt.Sprint("b", n), "busy", 8, 0))
	}
	s.sendLive(live...)
	_, err := s.client().Ingest.RecordEvents(s.t.Context(), &rekapv1.RecordEventsRequest{Events: messages(at("b151", "busy", 8, 151)), HeldBack: true})
	testenv.Must(s.t, err)
	s.expectSummaries(csvHeader + `retired,2020-01-01T00:00:00Z,1,1.00,1.00,1.00
retired,2020-01-01T05:00:00Z,1,2.00,2.00,2.00
busy,2020-01-01T08:00:00Z,151,76.00,1.00,151.00
keyless é,2020-01-01T08:00:00Z,1,4.00,4.00,4.00
last,2020-01-01T08:00:00Z,1,5.00,5.00,5.00
` + renamedDevice + `,2020-01-01T08:00:00Z,1,3.00,3.00,3.00
busy,2020-01-01T10:00:00Z,1,-0.50,-0.50,-0.50
`)
	if got := fmt.Sprint(s.status().Books); got != "&{314 157 154 map[invalid:1 late:1 retired:1]}" {
		s.t.Errorf("the books are %s", got)
	}
	cluster := s.kafka()
	if updates := slices.DeleteFunc(cluster.ReadAll(s.summaries), func(r stream.Record) bool { return string(r.Key) != "last" }); len(updates) != 1 {
		s.t.Errorf("the last commit's summary was written %d times", len(updates))
	}

	timed := func(topic, key string, atMs int) stream.Record {
		return stream.Record{Topic: topic, Partition: stream.ByKey, Key: []byte(key), Value: fmt.Appendf(nil, `{"at":%d}`, atMs)}
	}
	records, want := []stream.Record{timed("sales", "tea", 20), timed("sales", "tea", 40)}, []string{`tea {"at":20}|{"at":10}`, `tea {"at":40}|{"at":30}`}
	for n := 1; n <= 300; n++ {
		if want = append(want, fmt.Sprintf(`o%d {"at":%[1]d}|{"at":%d}`, n, n+1)); n > 40 {
			records = append(records, timed("payments", fmt.Sprint("o", n), n+1))
		}
	}
	cluster.Produce(records...)
	s.awaitRead(s.api(), "pairs", 600)
	s.awaitRead(s.api(), "priced", 4)
	s.expectResults(want, "pairs", "priced")
}

// expectResults compares "KEY VALUE" of each record on some topics, in any order.
func (s *system) expectResults(want []string, topics ...string) {
	s.t.Helper()
	var got []string
	for _, topic := range topics {
		for _, r := range s.kafka().ReadAll(topic) {
			got = append(got, fmt.Sprintf("%s %s", r.Key, r.Value))
		}
	}
	expectText(s.t, strings.Join(slices.Sorted(slices.Values(got)), "\n"), strings.Join(slices.Sorted(slices.Values(want)), "\n"))
}

const laterCheckpoint = `{"version":99,"places":"of a new shape"}`

func TestWhatALaterReleaseStoredIsRefusedUntouched(t *testing.T) {
	inFolder := func(folder, flag string) func(*sample) {
		return func(s *sample) {
			path := s.set(flag, filepath.Join(s.dir, folder))
			format := strings.TrimRight(readFile(s.t, filepath.Join(path, "format")), "0123456789\n")
			testenv.Must(s.t, os.WriteFile(filepath.Join(path, "format"), []byte(format+"99\n"), 0o600))
			s.expectRefusal(func() string { return s.digests(path, "") })
		}
	}
	inSQLite := func(file, statement string) func(*sample) {
		return func(s *sample) {
			folder := s.useFolder()
			s.execute("sqlite:"+filepath.Join(folder, file), statement)
			s.expectRefusal(func() string { return s.digests(folder, file) })
		}
	}
	const laterTables = `UPDATE rekap_schema SET version = 99 WHERE component = `
	withSamples(t, map[string]func(*sample){
		"data folder":          inFolder("data", "REKAP_DATA"),
		"spool":                inFolder("spool", "REKAP_SPOOL"),
		"state tables":         inSQLite("state.db", laterTables+`'state'`),
		"outbox tables":        inSQLite("state.db", laterTables+`'outbox'`),
		"sink tables":          inSQLite("rangkuman_suhu.db", laterTables+`'sink'`),
		"checkpoint in SQLite": inSQLite("state.db", `UPDATE state SET value = CAST('`+laterCheckpoint+`' AS BLOB) WHERE key = CAST('!checkpoint' AS BLOB)`),
		"PostgreSQL": func(s *sample) {
			address := s.usePostgres()
			s.execute(address, laterTables+`'sink'`)
			s.expectRefusal(func() string {
				lines := strings.Split(tool(s.t, "", "pg_dump", address), "\n")
				return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "restrict ") }), "\n") // those hold a random key
			})
		},
		"Redis": func(s *sample) {
			s.useTopics()
			client, ctx := s.useRedis(), s.t.Context()
			for _, hash := range client.Keys(ctx, "*:values").Val() {
				testenv.Must(s.t, client.HSet(ctx, hash, task.CheckpointKey, laterCheckpoint).Err())
			}
			s.expectRefusal(func() string {
				hashes := map[string]map[string]string{}
				for _, key := range client.Keys(ctx, "*").Val() {
					hashes[key] = client.HGetAll(ctx, key).Val()
				}
				return fmt.Sprintf("%q", hashes)
			})
		},
		"changelog": func(s *sample) {
			s.useTopics()
			cluster, topic := s.kafka(), s.group+"-rekap-changelog"
			for partition := range int32(3) {
				cluster.Produce(stream.Record{Topic: topic, Partition: partition, Key: []byte(task.CheckpointKey), Value: []byte(laterCheckpoint)})
			}
			s.expectRefusal(func() string { return fmt.Sprint(cluster.ReadAll(topic)) })
		},
	})
}

func (s *sample) expectRefusal(contents func() string) {
	s.t.Helper()
	before := contents()
	expectContains(s.t, s.spawn("up").expectExit(1).Stderr.String(), "99", "run the newer rekap")
	expectText(s.t, contents(), before)
}

// digests describes a folder's files whose paths start with a prefix.
func (s *sample) digests(folder, prefix string) string {
	sums := map[string]bool{}
	testenv.Must(s.t, fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasPrefix(path, prefix) {
			sums[fmt.Sprintf("%s %x", path, sha256.Sum256([]byte(readFile(s.t, filepath.Join(folder, path)))))] = true
		}
		return err
	}))
	testenv.Must(s.t, testenv.Unless(len(sums) > 0, "%s has no %s", folder, prefix))
	return strings.Join(slices.Sorted(maps.Keys(sums)), "\n")
}
