package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// inspect runs a command that reads the stores itself.
func (s *system) inspect(args ...string) *process {
	s.t.Helper()
	p := spawn(s.t, "", slices.Concat(args, s.settings)...)
	p.AwaitExit()
	return p
}

// expectChecks waits until the checks that do not pass are just those named, as "backlog fail", and returns the output.
func (s *system) expectChecks(want string, args ...string) (output string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		p := s.inspect(append([]string{"check", "--format", "json"}, args...)...)
		var notPassed []string
		for line := range strings.Lines(p.Stdout.String()) {
			var result struct {
				Check, Verdict string
				NextStep       string `json:"next_step"`
			}
			if testenv.Must(s.t, json.Unmarshal([]byte(line), &result)); result.Verdict != "pass" {
				notPassed = append(notPassed, result.Check+" "+result.Verdict)
			}
			if (result.Verdict == "pass") != (result.NextStep == "") {
				s.t.Errorf("a next step belongs to each check that does not pass, and to no other: %s", line)
			}
		}
		if output = p.Stdout.String(); p.AwaitExit() != min(1, len(notPassed)) || output == "" {
			s.t.Fatalf("check exited with %d after %q", p.AwaitExit(), output)
		}
		return testenv.Unless(strings.Join(notPassed, ", ") == want, "want %q, got\n%s", want, output)
	})
	return output
}

func (s *system) admin() *ck.AdminClient {
	admin, err := ck.NewAdminClient(&ck.ConfigMap{"bootstrap.servers": s.brokers, "log_level": 0})
	testenv.Must(s.t, err)
	s.t.Cleanup(admin.Close)
	return admin
}

// configure takes settings as "name=value".
func (s *system) configure(topic string, settings ...string) {
	s.t.Helper()
	resource := ck.ConfigResource{Type: ck.ResourceTopic, Name: topic}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		resource.Config = append(resource.Config, ck.ConfigEntry{Name: name, Value: value, IncrementalOperation: ck.AlterConfigOpTypeSet})
	}
	results, err := s.admin().IncrementalAlterConfigs(s.t.Context(), []ck.ConfigResource{resource})
	if err != nil || results[0].Error.Code() != ck.ErrNoError {
		s.t.Fatal(results, err)
	}
}

// editRows runs SQL in which TABLE stands for the table of summaries.
func (s *system) editRows(statement string) {
	s.t.Helper()
	result, err := s.openHistory().Write.ExecContext(s.t.Context(), strings.ReplaceAll(statement, "TABLE", database.Quote(s.summaries)))
	testenv.Must(s.t, err)
	if changed, _ := result.RowsAffected(); changed == 0 {
		s.t.Fatalf("%s changed no row", statement)
	}
}

// keyless is a record that most likely lies on another partition than its device's.
func (s *system) keyless(partition int32, e event.Event) stream.Record {
	return stream.Record{Topic: s.events, Partition: partition, Value: e.AppendJSON(nil)}
}

// newChecked is a deployed pipeline that has counted, repeated, late, invalid and forwarded events behind it.
func newChecked(t *testing.T, settings ...string) *system {
	t.Parallel()
	s := newDeployed(t, settings...).start("perekam", "perekap", "sink")
	s.sendLive(reading("1", "a", "08:10", 10), reading("1", "a", "08:10", 10), reading("2", "a", "10:00", 1), reading("3", "a", "08:20", 20))
	s.kafka().Produce(s.keyless(0, reading("4", "b", "08:00", 4)), s.keyless(1, reading("5", "b", "08:01", 5)), stream.Record{Topic: s.events})
	s.expectSummaries(checkedSummaries)
	return s
}

const checkedSummaries = csvHeader + `a,2020-01-01T08:00:00Z,1,10.00,10.00,10.00
b,2020-01-01T08:00:00Z,2,4.50,4.00,5.00
a,2020-01-01T10:00:00Z,1,1.00,1.00,1.00
`

func TestAHealthySystemPassesAndItsTopicsCanFailIt(t *testing.T) {
	s := newChecked(t)
	testenv.Eventually(t, func() error { // perekam reports its writes within a second
		measured := s.expectChecks("", "--only", "availability")
		return testenv.Unless(strings.Contains(measured, "of 4 writes"), "%s", measured)
	})
	// With no allowance at all, a transaction marker would be a backlog.
	expectContains(t, s.expectChecks("", "--max-backlog", "0s"), "100% of 4 writes", "acks=all means one copy", `"3 rows"`, "0 of 3 windows differ")
	expectContains(t, s.inspect("check", "--only", "summary-retention,backlog").expectExit(0).Stdout.String(),
		"backlog            pass     0s: no record waits  at most 10m\nsummary-retention  pass     30d                  at least 30d\n")

	retentions := []string{"--only", "event-retention,summary-retention"}
	s.configure(s.events, "retention.ms=86400000")
	expectContains(t, s.expectChecks("event-retention fail", retentions...), `"24h"`, "retention.ms=604800000")
	s.configure(s.events, "retention.ms=-1", "retention.bytes=100000")
	s.configure(s.summaries, "cleanup.policy=compact")
	expectContains(t, s.expectChecks("event-retention fail, summary-retention fail", retentions...), "retention.bytes=100000", "compaction")
	s.configure(s.events, "retention.bytes=100000000000")
	s.configure(s.summaries, "cleanup.policy=delete", "retention.ms=604800000")
	s.expectChecks("summary-retention fail", retentions...)

	s.configure(s.events, "max.message.bytes=70")
	testenv.Eventually(t, func() error {
		response, err := s.client().Ingest.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: messages(reading("1", "a", "08:10", 10))})
		return testenv.Unless(err == nil && response.GetResults()[0].GetOutcome() == rekapv1.Outcome_OUTCOME_FAILED, "%v, %v", response, err)
	})
	s.processes["perekam"].stop()
	s.start("perekam")
	expectContains(t, s.expectChecks("availability fail", "--only", "availability"), "1 write failed")
}

func TestAStoppedServiceFailsItsCheck(t *testing.T) {
	s := newChecked(t)
	s.processes["perekap"].stop()
	s.expectChecks("", "--only", "backlog,replay")
	waiting := s.keyless(2, reading("6", "c", "08:00", 6))
	waiting.TimeMs = time.Now().Add(-11 * time.Minute).UnixMilli()
	forwarded := waiting
	forwarded.Partition, forwarded.Offset = 0, 1000
	s.kafka().Produce(stream.Forward(&forwarded, s.group+"-rekap-repartition", stream.PartitionFor("c", 3)))
	expectContains(t, s.expectChecks("backlog fail", "--only", "backlog,replay"), "-rekap-repartition partition")
	waiting.TimeMs -= time.Hour.Milliseconds()
	s.kafka().Produce(waiting)
	expectContains(t, s.expectChecks("backlog fail", "--only", "backlog"), "1h11m", s.events+" partition 2")

	s.processes["sink"].stop()
	s.start("perekap")
	expectContains(t, s.expectChecks("history fail", "--only", "backlog,history"), "3 rows, and the sink is not running")

	s.settings = append(s.settings, "REKAP_KAFKA="+testenv.FreeAddress(t))
	expectContains(t, s.expectChecks("backlog unknown, availability unknown, event-retention unknown, summary-retention unknown, history unknown, replay unknown"),
		"cannot reach Kafka")
}

func TestEditedRowsFailTheChecksUntilReplayMendsThem(t *testing.T) {
	s := newChecked(t)
	s.editRows(`UPDATE TABLE SET "data.jumlah" = 7, "data.suhu_max" = 99.5 WHERE "data.id_perangkat" = 'b'`)
	s.expectChecks("replay fail", "--only", "history,replay")
	s.editRows(`DELETE FROM TABLE WHERE "data.suhu_max" = 1`)

	scheduled := s.spawn("check", "--every", "1s").awaitReady()
	metrics := "http://" + scheduled.AwaitLog(`msg=listening .*http=(\S+)`) + "/metrics"
	testenv.Eventually(t, func() error {
		response, err := s.client("check").Checks.ListChecks(t.Context(), new(rekapv1.ListChecksRequest))
		var verdicts []string
		for _, check := range response.GetChecks() {
			verdicts = append(verdicts, strings.TrimPrefix(check.GetVerdict().String(), "VERDICT_"))
		}
		return testenv.Unless(fmt.Sprint(verdicts) == "[PASS PASS PASS PASS FAIL FAIL]", "%v, %v", response, err)
	})
	expectContains(t, mustAnswer(t, "GET", metrics, ""),
		`rekap_check_passed{check="backlog"} 1`, `rekap_check_passed{check="history"} 0`, `rekap_check_value{check="replay"} 2`)
	testenv.Eventually(t, func() error { return testenv.Unless(scheduled.Stdout.String() != "", "no round has been printed") })
	scheduled.stop()
	s.forget("check")
	expectContains(t, scheduled.Stdout.String(), "2 rows, 1 missing", `the first is "a" at 2020-01-01T10:00:00Z`)

	const differences = `id_perangkat,jam_window,log,table,state
b,2020-01-01T08:00:00Z,"count 2, mean 4.5, 4 to 5","count 7, mean 4.5, 4 to 99.5",same
a,2020-01-01T10:00:00Z,"count 1, mean 1, 1 to 1",none,same
`
	expectText(t, s.inspect("replay", "--format", "csv").expectExit(1).Stdout.String(), differences)
	expectContains(t, s.inspect("replay", "--apply", "--session-timeout", "0s").expectExit(1).Stderr.String(), "perekap is running")
	s.processes["perekap"].Kill()
	expectText(t, s.inspect("replay", "--apply", "--format", "csv", "--session-timeout", "30s").expectExit(0).Stdout.String(), differences)
	s.start("perekap").expectSummaries(checkedSummaries)
	s.expectChecks("")
}

func TestAnEmbeddedFolderIsCheckedRunningOrNot(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	s.run("import", exampleFile, "--wait")
	s.expectChecks("")
	testenv.Eventually(t, func() error {
		response, err := s.client().Checks.ListChecks(t.Context(), new(rekapv1.ListChecksRequest))
		return testenv.Unless(strings.Count(response.String(), "VERDICT_PASS") == 6, "%v, %v", response, err)
	})
	s.processes["up"].stop()
	s.expectChecks("history fail")
	s.settings = []string{"REKAP_DATA=" + t.TempDir()}
	expectContains(t, s.expectChecks("backlog unknown", "--only", "backlog"), "is not a data folder")
}
