package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/testing/testenv"
)

const runNewer = "run the newer rekap"

func TestWhatALaterReleaseStoredIsRefusedUntouched(t *testing.T) {
	inFolder := func(folder, flag string) func(*sample) {
		return func(s *sample) {
			path := s.set(flag, filepath.Join(s.dir, folder))
			format := strings.TrimRight(readFile(s.t, filepath.Join(path, "format")), "0123456789\n")
			testenv.Must(s.t, os.WriteFile(filepath.Join(path, "format"), []byte(format+"99\n"), 0o600))
			s.expectRefusal("up", func() string { return s.digests(path, "") }, "99", runNewer)
		}
	}
	inSQLite := func(file, statement string) func(*sample) {
		return func(s *sample) {
			folder := s.useFolder()
			s.execute("sqlite:"+filepath.Join(folder, file), statement)
			s.expectRefusal("up", func() string { return s.digests(folder, file) }, "99", runNewer)
		}
	}
	const laterTables = `UPDATE rekap_schema SET version = 99 WHERE component = `
	withSamples(t, map[string]func(*sample){
		"data folder":   inFolder("data", "REKAP_DATA"),
		"spool":         inFolder("spool", "REKAP_SPOOL"),
		"state tables":  inSQLite("state.db", laterTables+`'state'`),
		"outbox tables": inSQLite("state.db", laterTables+`'outbox'`),
		"sink tables":   inSQLite("rangkuman_suhu.db", laterTables+`'sink'`),
		"PostgreSQL": func(s *sample) {
			s.useTopics()
			s.execute(s.usePostgres(), laterTables+`'sink'`)
			s.expectRefusal("sink", func() string {
				lines := strings.Split(tool(s.t, "", "pg_dump", s.db), "\n")
				return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "restrict ") }), "\n") // those hold a random key
			}, "99", runNewer)
		},
		"position": func(s *sample) {
			address := s.start("up").addressOf("perekam")
			folder, position := s.usePosition(address)
			const later = `{"format":99}`
			testenv.Must(s.t, os.WriteFile(position, []byte(later), 0o600))
			expectContains(s.t, s.importLogger(address, "--follow", "--data", folder).expectExit(1).Stderr.String(), "newer rekap")
			expectText(s.t, readFile(s.t, position), later)
		},
	})
}

// storedJob is a job of the samples.
type storedJob struct{ kind, service, group, store, results string }

var (
	storedSummary = storedJob{kind: "summary", service: "perekap", group: "m8-perekap-streams", store: "rangkuman-jam", results: "m8-suhu-rangkuman"}
	storedJoin    = storedJob{kind: "join", service: "joiner", group: "pairs", store: "join", results: "pairs"}
)

// jobState is a job's state in one store.
type jobState struct {
	setCheckpoints func(checkpoint string)
	contents       func() string
}

// stateStores prepare a sample, and return a job's state in it.
var stateStores = map[string]func(*sample, storedJob) jobState{
	"SQLite": func(s *sample, job storedJob) jobState {
		address, rows := "sqlite:"+filepath.Join(s.useFolder(), "state.db"), fmt.Sprintf("task GLOB '%s:%s:*'", job.group, job.store)
		return jobState{
			func(checkpoint string) {
				s.execute(address, fmt.Sprintf(`UPDATE state SET value = CAST('%s' AS BLOB) WHERE key = CAST('%s' AS BLOB) AND %s`, checkpoint, task.CheckpointKey, rows))
			},
			func() (contents string) {
				db, err := database.Open(address)
				testenv.Must(s.t, err)
				defer db.Close()
				query := `SELECT string_agg(task || hex(key) || hex(value), char(10) ORDER BY task, key) FROM state WHERE ` + rows
				testenv.Must(s.t, db.Read.QueryRowContext(s.t.Context(), query).Scan(&contents))
				return contents
			},
		}
	},
	"Redis": func(s *sample, job storedJob) jobState {
		s.useTopics()
		s.deployed = true
		client, ctx := s.useRedis(), s.t.Context()
		hashes := client.Keys(ctx, "rekap:{"+job.group+":*:values").Val()
		testenv.Must(s.t, testenv.Unless(len(hashes) == 3, "Redis has %v", hashes))
		return jobState{
			func(checkpoint string) {
				for _, hash := range hashes {
					testenv.Must(s.t, client.HSet(ctx, hash, task.CheckpointKey, checkpoint).Err())
				}
			},
			func() string {
				all := map[string]map[string]string{}
				for _, key := range client.Keys(ctx, "*").Val() {
					all[key] = client.HGetAll(ctx, key).Val()
				}
				return fmt.Sprintf("%q", all) + s.topicsOf(job)
			},
		}
	},
	"changelog": func(s *sample, job storedJob) jobState {
		s.useTopics()
		s.deployed = true
		return jobState{
			func(checkpoint string) {
				cluster := s.kafka()
				for partition := range int32(3) {
					cluster.Produce(stream.Record{Topic: job.group + "-rekap-changelog", Partition: partition, Key: []byte(task.CheckpointKey), Value: []byte(checkpoint)})
				}
			},
			func() string { return s.topicsOf(job) },
		}
	},
}

func (s *sample) topicsOf(job storedJob) string {
	cluster := s.kafka()
	return fmt.Sprint(cluster.ReadAll(job.group+"-rekap-changelog"), cluster.ReadAll(job.results))
}

func (s *sample) roleOf(job storedJob) string {
	if s.deployed {
		return job.service
	}
	return "up"
}

func TestEachKindOfStateHasItsOwnVersion(t *testing.T) {
	tests := map[string]func(*sample){}
	for store, open := range stateStores {
		for job, other := range map[storedJob]storedJob{storedSummary: storedJoin, storedJoin: storedSummary} {
			tests[job.kind+" in "+store] = func(s *sample) {
				s.useJoins(storedJoin.group)
				state := open(s, job)
				state.setCheckpoints(fmt.Sprintf(`{"kind":%q,"version":99,"places":"of a new shape"}`, job.kind))
				s.expectRefusal(s.roleOf(job), state.contents, "the "+job.kind+"'s state has format version 99", runNewer)
				if s.deployed {
					s.start(other.service).processes[other.service].stop()
				}
			}
		}
	}
	withSamples(t, tests)
}

func TestTheStateOfAnotherKindIsRefusedUntouched(t *testing.T) {
	// Each of these points a job at the other's state, and at the topic that this was built from.
	intrusions := map[storedJob]func(*sample) storedJob{
		storedJoin: func(s *sample) storedJob {
			s.settings = append(s.settings, "REKAP_GROUP=pairs", "REKAP_STORE=join", "REKAP_EVENTS_TOPIC=orders")
			return storedSummary
		},
		storedSummary: func(s *sample) storedJob {
			s.set("REKAP_JOIN", s.file("name: m8-perekap-streams; kind: stream-stream; window: 1h; "+
				"left: {topic: m8-suhu-kejadian}; right: {topic: payments}; out: {topic: mixed}"))
			return storedJoin
		},
	}
	tests := map[string]func(*sample){}
	for store, open := range stateStores {
		for owner, intrude := range intrusions {
			if store == "SQLite" && owner == storedSummary {
				continue // there, a join's state has a name that a summary's has only with --store join
			}
			tests[owner.kind+" in "+store+", as the release left it"] = func(s *sample) {
				state := open(s, owner)
				s.expectRefusal(s.roleOf(intrude(s)), state.contents, "a group of its own")
			}
			if store == "Redis" {
				continue // the changelog answers first
			}
			tests[owner.kind+" in "+store+", with its kind"] = func(s *sample) {
				state := open(s, owner)
				state.setCheckpoints(fmt.Sprintf(`{"kind":%q,"version":1,"logic":{}}`, owner.kind))
				intruder := intrude(s)
				s.expectRefusal(s.roleOf(intruder), state.contents, fmt.Sprintf("that of a %s, not of a %s", owner.kind, intruder.kind))
			}
		}
	}
	withSamples(t, tests)
}

func (s *sample) expectRefusal(role string, contents func() string, says ...string) {
	s.t.Helper()
	before := contents()
	expectContains(s.t, s.spawn(role).expectExit(1).Stderr.String(), says...)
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
