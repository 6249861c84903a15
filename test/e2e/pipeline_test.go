package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	csvHeader      = "id_perangkat,jam_window,jumlah,suhu_rata,suhu_min,suhu_max\n"
	exampleSummary = csvHeader + `sensor-01,2026-11-07T08:00:00Z,2,24.60,24.50,24.70
sensor-02,2026-11-07T08:00:00Z,1,23.80,23.80,23.80
sensor-03,2026-11-07T08:00:00Z,2,23.05,22.90,23.20
sensor-01,2026-11-07T09:00:00Z,1,25.10,25.10,25.10
sensor-02,2026-11-07T09:00:00Z,1,24.00,24.00,24.00
`
)

var exampleFile = testenv.Path("examples/readings.jsonl")

func exampleEvents(t *testing.T) (events []event.Event) {
	for line := range strings.Lines(readFile(t, exampleFile)) {
		e, err := event.Parse(line)
		testenv.Must(t, err)
		events = append(events, e)
	}
	return events
}

// reading is an event at a time of day on 2020-01-01.
func reading(id, device, clock string, celsius float64) event.Event {
	at, _ := time.Parse("2006-01-02 15:04", "2020-01-01 "+clock)
	temperature, _ := event.FromFloat(celsius)
	return event.Event{ID: id, Device: device, OccurredAt: at, Temperature: temperature}
}

func messages(events ...event.Event) (all []*rekapv1.Event) {
	for _, e := range events {
		all = append(all, &rekapv1.Event{EventId: e.ID, OccurredAt: timestamppb.New(e.OccurredAt), DeviceId: e.Device, TemperatureC: new(e.Temperature.Float())})
	}
	return all
}

// sendLive records events that must all be stored.
func (s *system) sendLive(events ...event.Event) {
	s.t.Helper()
	response, err := s.client().Ingest.RecordEvents(s.t.Context(), &rekapv1.RecordEventsRequest{Events: messages(events...)})
	testenv.Must(s.t, err)
	for _, result := range response.GetResults() {
		if result.GetOutcome() != rekapv1.Outcome_OUTCOME_STORED {
			s.t.Fatal(result)
		}
	}
}

func TestTheExampleHoweverItArrives(t *testing.T) {
	t.Parallel()
	for name, send := range map[string]func(*testing.T, *system){
		"import": func(_ *testing.T, s *system) { s.run("import", exampleFile) },
		"live":   func(t *testing.T, s *system) { s.sendLive(exampleEvents(t)...) },
		// kcat places keys by CRC32, so most of these are forwarded.
		"kcat with keys": func(t *testing.T, s *system) {
			var lines string
			for _, e := range exampleEvents(t) {
				lines += fmt.Sprintf("%s|%s\n", e.Device, e.AppendJSON(nil))
			}
			tool(t, lines, "kcat", "-P", "-b", s.brokers, "-t", s.events, "-K", "|")
		},
		"kcat without keys": func(t *testing.T, s *system) {
			tool(t, readFile(t, exampleFile), "kcat", "-P", "-b", s.brokers, "-t", s.events, "-X", "sticky.partitioning.linger.ms=0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.HasPrefix(name, "kcat") {
				testenv.Program(t, "kcat")
			}
			inBothModes(t, func(t *testing.T, s *system) {
				send(t, s)
				s.expectSummaries(exampleSummary)
				s.expectBooks(8, 7, 1, 0, 0)
				send(t, s)
				s.expectSummaries(exampleSummary)
				s.expectBooks(16, 7, 9, 0, 0)
			})
		})
	}
}

func TestRealFiles(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{
		"nycflights13_weather.csv":    "--device-column origin --time-column time_hour --temp-column temp --unit f",
		"nab_machine_temperature.csv": "--time-column timestamp --temp-column value --tz UTC --unit c --device-from-name",
	} {
		for _, order := range []string{"in order", "shuffled"} {
			t.Run(name+"/"+order, func(t *testing.T) {
				path, want := testenv.Shared(t, "data/"+name), readFile(t, testenv.Shared(t, "data/expected/"+name))
				if order == "shuffled" {
					lines := strings.Split(strings.TrimSpace(readFile(t, path)), "\n")
					rows := lines[1:]
					rand.New(rand.NewPCG(1, 2)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
					path = writeFile(t, name, strings.Join(lines, "\n"))
				}
				inBothModes(t, func(t *testing.T, s *system) {
					importFile := append([]string{"import", path, "--wait"}, strings.Fields(flags)...)
					s.run(importFile...)
					expectText(t, s.run("summaries", "--format", "csv"), want)
					first := s.status().Books
					s.restart()
					s.run(importFile...)
					s.expectSummaries(want)
					s.expectBooks(2*first.Read, first.Counted, first.Read+first.Duplicate, 0, 0)
				})
			})
		}
	}
}

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestWhatIsSetAsideIsExplainedAndLateEventsComeBack(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		ahead := event.Event{ID: "4", Device: "fast", OccurredAt: time.Now().AddDate(1, 0, 0)}
		s.sendLive(reading("1", "a", "08:10", 10), reading("2", "a", "10:00", 1), reading("3", "a", "08:20", 20), ahead)
		cluster := s.kafka()
		noise := make([]byte, 1_040_000) // with headers added, more than a broker takes by default
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		cluster.Produce(stream.Record{Topic: s.events, Partition: 1, Value: noise}, stream.Record{Topic: s.events, Partition: 1})
		s.drain()
		s.expectBooks(6, 3, 0, 2, 1)
		expectContains(t, s.run("status"), "6 read = 3 counted + 0 duplicate + 3 set aside (2 invalid, 1 late)",
			"1 event set aside as late", "rekap set-aside retry", `device "fast" dated 1 event in the future`)

		expectContains(t, s.run("set-aside", "--format", "csv"), "reason,device,records,last_time,last_detail\ninvalid,,2,", "\nlate,a,1,", "had closed")
		expectContains(t, s.run("set-aside", "--records", "--device", "a", "--format", "json"), `"reason":"late"`, `"offset":2,`, `08:20:00Z`)
		expectContains(t, pages(t, func(token string) (string, string, error) {
			page, err := s.client().SetAside.ListSetAside(t.Context(), &rekapv1.ListSetAsideRequest{Reason: "invalid", PageSize: 1, PageToken: token})
			var sizes string
			for _, r := range page.GetRecords() {
				sizes += fmt.Sprint(len(r.GetValue()), r.GetValueTruncated())
			}
			return sizes, page.GetNextPageToken(), err
		}), "524288 true | 0 false")

		wholeNoise := false
		for _, r := range cluster.ReadAll(s.group + "-rekap-set-aside") {
			wholeNoise = wholeNoise || r.Text() == string(noise)
		}
		if !wholeNoise {
			t.Error("the invalid record was not kept whole")
		}
		s.run("set-aside", "retry")
		s.run("set-aside", "retry", "--wait")
		s.expectBooks(8, 4, 1, 2, 1)
		expectText(t, s.run("summaries", "--format", "csv", "--to", "2020-01-01T09:00"), csvHeader+"a,2020-01-01T08:00:00Z,2,15.00,10.00,20.00\n")
	})
}

func TestTopicsAreCreatedAndNeverAltered(t *testing.T) {
	t.Parallel()
	s := newDeployed(t, "REKAP_SUMMARY_FORMAT=flat")
	cluster := s.kafka()
	_, err := cluster.EnsureTopic(t.Context(), kafka.TopicSpec{Name: s.summaries, Partitions: 2, Retention: time.Hour})
	testenv.Must(t, err)
	s.start("perekam", "perekap", "sink")
	s.processes["sink"].AwaitLog(`exists with other settings.*2 partitions, not 1.*retention.ms=3600000, not 2592000000`)
	for name, want := range map[string]string{
		s.events: "3 delete 604800000", s.summaries: "2 delete 3600000", s.group + "-rekap-changelog": "3 compact -1",
		s.group + "-rekap-repartition": "3 delete 604800000", s.group + "-rekap-set-aside": "1 delete -1",
	} {
		topic, err := cluster.Describe(t.Context(), name)
		testenv.Must(t, err)
		settings, err := cluster.TopicSettings(t.Context(), name)
		if got := fmt.Sprint(topic.Partitions, " ", settings["cleanup.policy"], " ", settings["retention.ms"]); err != nil || got != want {
			t.Errorf("%s: %s, %v; want %s", name, got, err, want)
		}
	}

	s.run("import", exampleFile)
	s.expectSummaries(exampleSummary)
	for _, r := range append(cluster.ReadAll(s.events), cluster.ReadAll(s.summaries)...) {
		if partitions := map[string]int32{s.events: 3, s.summaries: 2}[r.Topic]; r.Partition != stream.PartitionFor(r.Key, partitions) {
			t.Errorf("%s is on partition %d of %s, where Java would not put it", r.Key, r.Partition, r.Topic)
		}
		if r.Topic == s.summaries && !strings.HasPrefix(r.Text(), `{"id_perangkat":"`+string(r.Key)) {
			t.Errorf("not flat: %s", r.Value)
		}
	}
}

func TestAddedPartitionsOnlyForward(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.run("import", exampleFile, "--wait")
		cluster := s.kafka()
		topic, err := cluster.Describe(t.Context(), s.events)
		testenv.Must(t, err)
		_, err = cluster.AddPartitions(t.Context(), topic, 5)
		testenv.Must(t, err)
		for i, e := range exampleEvents(t) {
			cluster.Produce(stream.Record{Topic: s.events, Partition: 3 + int32(i%2), Key: []byte(e.Device), Value: e.AppendJSON(nil)})
		}
		s.expectSummaries(exampleSummary)
		s.expectBooks(16, 7, 9, 0, 0)
	})
}

func TestAnotherWindowSizeIsRefused(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.run("import", exampleFile, "--wait")
		role := "perekap"
		if s.processes["up"] != nil {
			role = "up"
		}
		s.processes[role].stop()
		expectContains(t, s.spawn(role, "--window", "30m").expectExit(1).Stderr.String(), "start with --window 1h")
		s.start(role).expectBooks(8, 7, 1, 0, 0)
	})
}

func TestUpTakesAnyMixOfStores(t *testing.T) {
	t.Parallel()
	for _, given := range []string{"KAFKA", "REDIS", "DB", "KAFKA REDIS DB"} {
		t.Run(given, func(t *testing.T) {
			t.Parallel()
			args := []string{"up", exampleFile, "--once", "--format", "csv", "--data", t.TempDir()}
			for _, setting := range newDeployed(t).settings {
				name, _, _ := strings.Cut(strings.TrimPrefix(setting, "REKAP_"), "=")
				if !slices.Contains([]string{"KAFKA", "REDIS", "DB"}, name) || strings.Contains(given, name) {
					args = append(args, setting)
				}
			}
			for _, books := range []string{"8 read = 7 counted + 1 duplicate", "16 read = 7 counted + 9 duplicate"} {
				up := spawn(t, "", args...).expectExit(0)
				expectText(t, up.Stdout.String(), exampleSummary)
				expectContains(t, up.Stderr.String(), books)
			}
		})
	}
}
