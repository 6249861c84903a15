package e2e

import (
	"archive/zip"
	"encoding/hex"
	"fmt"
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
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const storedSamples = "test/e2e/testdata/stored"

// sample is an unpacked copy of what scripts/stored-samples wrote with one release.
type sample struct {
	*joins
	dir string
	// deployed means that each service is a process of its own.
	deployed bool
	// db is the sink's database. If newDB is set, it starts empty instead of as the release left it.
	db    string
	newDB bool
}

// withSamples runs each test on each release's samples.
func withSamples(t *testing.T, tests map[string]func(*sample)) {
	t.Parallel()
	archives, _ := filepath.Glob(testenv.Path(storedSamples + "/*.zip"))
	testenv.Must(t, testenv.Unless(len(archives) > 0, "no samples"))
	for _, path := range archives {
		for name, test := range tests {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".zip")+"/"+name, func(t *testing.T) {
				t.Parallel()
				archive, err := zip.OpenReader(path)
				testenv.Must(t, err)
				defer archive.Close()
				dir := t.TempDir()
				testenv.Must(t, os.CopyFS(dir, archive))
				// With this horizon, no window is retired for the sample's age.
				system := newEmbedded(t, "REKAP_HORIZON=36500d", "PWD="+dir)
				test(&sample{joins: &joins{system: system, role: "up"}, dir: dir})
			})
		}
	}
}

// inEachUpgrade runs a test on each set of stores from which a user may go on. Topics keep their ids, as in a real upgrade.
func inEachUpgrade(t *testing.T, test func(*sample)) {
	withSamples(t, map[string]func(*sample){
		"data folder": func(s *sample) {
			s.useFolder()
			test(s)
		},
		"Redis and PostgreSQL": func(s *sample) {
			s.useTopics()
			s.useRedis()
			s.usePostgres()
			s.deployed, s.role = true, "joiner"
			test(s)
		},
		"topics alone": func(s *sample) {
			s.useTopics()
			s.db, s.newDB = "sqlite:"+filepath.Join(s.setting("REKAP_DATA"), "rangkuman_suhu.db"), true
			test(s)
		},
	})
}

// startServices starts the given ones, or `rekap up`.
func (s *sample) startServices(services ...string) {
	s.t.Helper()
	if !s.deployed {
		services = []string{"up"}
	}
	s.start(services...)
}

func (s *sample) processOf(service string) *process {
	if !s.deployed {
		service = "up"
	}
	return s.processes[service]
}

// renamed is for a value that the sample's database has as "only-in-sql". A table that is filled again gets the topic's.
func (s *sample) renamed(onTopic string) string {
	if s.newDB {
		return onTopic
	}
	return "only-in-sql"
}

func (s *sample) set(name, value string) string {
	s.settings = append(s.settings, name+"="+value)
	return value
}

func (s *sample) useFolder() string {
	s.db = "sqlite:" + filepath.Join(s.dir, "data", "rangkuman_suhu.db")
	return s.set("REKAP_DATA", filepath.Join(s.dir, "data"))
}

func (s *sample) useTopics() {
	broker := kafkatest.FakeKafka(s.t, kfake.DataDir(filepath.Join(s.dir, "kafka")))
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
	s.db = s.set("REKAP_DB", testenv.Postgres(s.t))
	s.execute(s.db, readFile(s.t, filepath.Join(s.dir, "postgres.sql")))
	return s.db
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

// expectNonZeroBooks leaves out the reasons for which nothing was set aside, as releases add some.
func (s *sample) expectNonZeroBooks(want string) {
	s.t.Helper()
	books := s.status().Books
	if books != nil {
		maps.DeleteFunc(books.SetAside, func(_ string, count int64) bool { return count == 0 })
	}
	if got := fmt.Sprint(books); got != want {
		s.t.Errorf("the books are %s, want %s", got, want)
	}
}

// The test sends what only the stored state can judge rightly.
func TestStoredSummariesGoOn(t *testing.T) {
	inEachUpgrade(t, func(s *sample) {
		s.startServices("perekam", "perekap", "sink")
		at := func(id, device string, hour, celsius int) event.Event {
			return event.Event{ID: id, Device: device, OccurredAt: time.Date(2020, 1, 1, hour, 10, 0, 0, time.UTC), Temperature: event.Temperature(celsius) * event.Degree}
		}
		// The release kept no trace of an id's value, so these repeats with another one are plain duplicates.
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
followed,2020-01-01T08:00:00Z,2,1.50,1.00,2.00
keyless é,2020-01-01T08:00:00Z,1,4.00,4.00,4.00
last,2020-01-01T08:00:00Z,1,5.00,5.00,5.00
` + s.renamed("moved") + `,2020-01-01T08:00:00Z,1,3.00,3.00,3.00
busy,2020-01-01T10:00:00Z,1,-0.50,-0.50,-0.50
`)
		s.expectNonZeroBooks("&{316 159 154 map[invalid:1 late:1 retired:1]}")
		expectContains(s.t, s.run("set-aside", "--records", "--format", "csv"), ",not JSON")
		if updates := slices.DeleteFunc(s.kafka().ReadAll(s.summaries), func(r stream.Record) bool { return string(r.Key) != "last" }); len(updates) != 1 {
			s.t.Errorf("the last commit's summary was written %d times", len(updates))
		}
		// What the release left in Redis cannot show whether it is whole, so it is built again.
		restored := strings.Contains(s.processOf("perekap").Stderr.String(), "restored the working copy")
		if hasChangelog := s.setting("REKAP_KAFKA") != ""; restored != hasChangelog {
			s.t.Errorf("the state was restored from the changelog: %t; want %t", restored, hasChangelog)
		}
	})
}

func TestAStoredSpoolIsSent(t *testing.T) {
	withSamples(t, map[string]func(*sample){
		"spool": func(s *sample) {
			s.set("REKAP_SPOOL", filepath.Join(s.dir, "spool"))
			s.start("up").expectSummaries(csvHeader + "spooled,2020-01-01T08:00:00Z,3,2.00,1.00,3.00\n")
			s.expectBooks(3, 3, 0, 0, 0)
		},
	})
}
