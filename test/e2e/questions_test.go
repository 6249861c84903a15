package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// newPipeline is embedded, or on real servers deployed, so that the two passes of CI cover both.
func newPipeline(t *testing.T, settings ...string) *system {
	t.Parallel()
	if testenv.OnRealServers(t) {
		return newDeployed(t, settings...).start("perekam", "perekap", "sink")
	}
	return newEmbedded(t, settings...).start("up")
}

func TestRollUpsAndRanges(t *testing.T) {
	s := newPipeline(t, "REKAP_WINDOW=30m")
	beforeNoMidnight := event.Event{ID: "1", Device: "c", OccurredAt: time.Date(2018, time.November, 4, 2, 0, 0, 0, time.UTC)}
	s.sendLive(reading("1", "a", "16:00", 1), reading("2", "a", "16:10", 2), reading("3", "a", "17:00", 8.01), reading("4", "a", "18:30", 8),
		reading("1", "b", "16:00", -18), reading("2", "b", "17:00", -25.01), beforeNoMidnight)
	s.drain()
	for flags, want := range map[string]string{
		"--every day --tz Asia/Jakarta --from 2020-01-01": "a,2019-12-31T17:00:00Z,2,1.50,1.00,2.00 b,2019-12-31T17:00:00Z,1,-18.00,-18.00,-18.00 " +
			"a,2020-01-01T17:00:00Z,2,8.01,8.00,8.01 b,2020-01-01T17:00:00Z,1,-25.01,-25.01,-25.01",
		"--every day --tz Asia/Kolkata --device a":             "a,2019-12-31T18:30:00Z,3,3.67,1.00,8.01 a,2020-01-01T18:30:00Z,1,8.00,8.00,8.00",
		"--every week --tz -05:00 --below -25":                 "b,2019-12-30T05:00:00Z,2,-21.51,-25.01,-18.00",
		"--every month --device a --from 2020-01-01T17:00":     "a,2020-01-01T00:00:00Z,2,8.01,8.00,8.01",
		"--above 8 --below -25":                                "a,2020-01-01T17:00:00Z,1,8.01,8.01,8.01 b,2020-01-01T17:00:00Z,1,-25.01,-25.01,-25.01",
		"--above -18.001 --device b":                           "b,2020-01-01T16:00:00Z,1,-18.00,-18.00,-18.00",
		"--to 2018-11-04 --tz America/Sao_Paulo --every month": "c,2018-11-01T03:00:00Z,1,0.00,0.00,0.00",
	} {
		expectText(t, s.run(strings.Fields("summaries --format csv "+flags)...), csvHeader+strings.ReplaceAll(want, " ", "\n")+"\n")
	}
	refused := spawn(t, "", "summaries", "--every", "day", "--tz", "Asia/Kathmandu", s.addrSetting()).expectExit(1)
	expectContains(t, refused.Stderr.String(), "a day in Asia/Kathmandu begins at 2018-11-03T18:15:00Z, inside a window of 30m")
	expectText(t, refused.Stdout.String(), "")
	for flags, want := range map[string]string{"--every year": "day, week or month", "--above warm": "-17.5", "--above 2 --below 8": "swap"} {
		expectContains(t, spawn(t, "", strings.Fields("summaries "+flags)...).expectExit(2).Stderr.String(), want)
	}

	history := s.client().History
	days := &rekapv1.ListSummariesRequest{Every: rekapv1.Period_PERIOD_DAY, TimeZone: "+07:00", PageSize: 2}
	var lastToken string
	expectText(t, pages(t, func(token string) (string, string, error) {
		days.PageToken, lastToken = token, token
		page, err := history.ListSummaries(t.Context(), days)
		return brief(page.GetSummaries()...), page.GetNextPageToken(), err
	}), "c@17=1 a@17=2 | b@17=1 a@17=2 | b@17=1")
	for field, request := range map[string]*rekapv1.ListSummariesRequest{
		"page_token": {Every: rekapv1.Period_PERIOD_DAY, PageToken: lastToken},
		"every":      {Every: 9},
		"time_zone":  {TimeZone: "Mars/Olympus"},
		"server's":   {TimeZone: "Local"},
		"above_c":    {AboveC: new(math.NaN())},
		"swap":       {AboveC: new(1.0), BelowC: new(2.0)},
	} {
		_, err := history.ListSummaries(t.Context(), request)
		expectCode(t, err, codes.InvalidArgument, field)
	}
}

func TestSilentDevices(t *testing.T) {
	s := newPipeline(t, "REKAP_SILENT_AFTER=90m")
	heard := func(device string, ago time.Duration) event.Event {
		return event.Event{ID: "1", Device: device, OccurredAt: time.Now().Add(-ago)}
	}
	// The crowd takes more than one read of each kind.
	events := []event.Event{heard("a", 2*time.Hour), heard("b", time.Hour), heard("next year", -365*24*time.Hour), heard("z", 3*time.Hour)}
	for i := range 7000 {
		events = append(events, heard(fmt.Sprint("crowd-", i), time.Duration(i%2)*100*time.Minute))
	}
	var file []byte
	for _, e := range events {
		file = append(e.AppendJSON(file), '\n')
	}
	s.run("import", writeFile(t, "fleet.jsonl", string(file))) // it waits if perekam asks for a pause
	s.drain()
	expectSilent := func(length string, want string, crowd int) {
		t.Helper()
		var named []string
		lines := strings.Split(strings.TrimSpace(s.run("devices", "--silent", length, "--format", "csv")), "\n")
		for _, line := range lines {
			if name, _, _ := strings.Cut(line, ","); !strings.HasPrefix(name, "crowd") {
				named = append(named, name)
			}
		}
		if got := strings.Join(named, ","); got != "id_perangkat"+want || len(lines)-len(named) != crowd {
			t.Errorf("silent for %s: %s and %d of the crowd, want %s and %d", length, got, len(lines)-len(named), want, crowd)
		}
	}
	expectSilent("1d", "", 0)
	expectSilent("30m", ",a,b,z", 3500)
	expectSilent("0s", ",a,b,next year,z", 7000)
	expectSilent("1ms", ",a,b,next year,z", 7000) // a wrong clock hides no silence

	summaries := s.client().Summaries
	expectText(t, pages(t, func(token string) (string, string, error) {
		page, err := summaries.ListSilentDevices(t.Context(), &rekapv1.ListSilentDevicesRequest{PageSize: 3501, PageToken: token})
		return fmt.Sprint(len(page.GetDevices()), " ", page.GetSilentFor().AsDuration()), page.GetNextPageToken(), err
	}), "3501 1h30m0s | 1 1h30m0s")
	_, err := summaries.ListSilentDevices(t.Context(), &rekapv1.ListSilentDevicesRequest{SilentFor: durationpb.New(-time.Second)})
	expectCode(t, err, codes.InvalidArgument, "silent_for")

	perekap := s.processes["perekap"]
	if perekap == nil {
		perekap = s.processes["up"]
	}
	metrics := "http://" + perekap.AwaitLog(`msg=listening .*http=(\S+)`) + "/metrics"
	testenv.Eventually(t, func() error {
		return testenv.Unless(strings.Contains(mustAnswer(t, http.MethodGet, metrics, ""), "\nrekap_silent_devices 3502\n"), "the gauge is not 3502")
	})
}

func TestSimulateSaysWhatItSent(t *testing.T) {
	s := newPipeline(t)
	var sent struct{ Sent, History, Live, Duplicate int64 }
	run := spawn(t, "", "simulate", "--devices", "5", "--rate", "2000", "--count", "1000", "--format", "json", s.addrSetting()).expectExit(0)
	testenv.Must(t, json.Unmarshal([]byte(run.Stdout.String()), &sent))
	if sent.Sent != 1000 || sent.History == 0 || sent.Duplicate == 0 {
		t.Fatalf("it sent %+v", sent)
	}
	s.drain()
	s.expectBooks(1000, sent.History+sent.Live, sent.Duplicate, 0, 0)
	expectContains(t, run.Stderr.String(), "clock of sim-office-01", "sim-warehouse-01 died")
	expectContains(t, s.run("status"), `device "sim-office-01" dated`)
	if silent := s.run("devices", "--silent", "30m"); strings.Count(silent, "sim-") != 1 || !strings.Contains(silent, "sim-warehouse-01") {
		t.Errorf("the silent devices are:\n%s", silent)
	}

	expectContains(t, s.run("simulate", "--history", "0s", "--rate", "100", "--duration", "200ms", "--format", "json"), `"history":0,"live":20,`)
	endless := spawn(t, "", "simulate", "--history", "0s", s.addrSetting())
	endless.AwaitLog("stop with Ctrl-C")
	endless.Signal(syscall.SIGTERM)
	expectContains(t, endless.expectExit(0).Stdout.String(), "held_back")
}

func TestSimulateStaysOutOfARealHistory(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("perekam", "perekap", "sink")
	simulate := []string{"simulate", "--history", "0s", "--rate", "1000", "--count", "3"}
	expectRefusal(t, "cannot tell whether this history has real devices", append(simulate, "--addr", s.addressOf("perekam"))...)
	s.run("import", exampleFile, "--wait")
	expectRefusal(t, `real devices, such as "sensor-01"`, append(simulate, s.addrSetting())...)
	s.expectSummaries(exampleSummary)
	s.run(append(simulate, "--force")...)
	s.drain()
	expectContains(t, s.run("summaries"), "sim-")
}

func TestNamesStayTextInEveryCommand(t *testing.T) {
	s := newPipeline(t)
	const name, escape = "=1+1\u202e", "\x1b[2J"
	tomorrow := time.Now().Add(24 * time.Hour).UTC()
	// Its date makes status name the device, and the second row is refused with the name in the reason.
	file := writeFile(t, escape+".csv", fmt.Sprintf("device,time,temp_c\n%s,%s,1\n%s,2020-01-01T08:00:00Z,1\n",
		name, tomorrow.Format(time.RFC3339), escape))
	expectHarmless := func(what, text, harmful string) {
		t.Helper()
		if strings.ContainsAny(text, harmful) {
			t.Errorf("%s printed %q", what, text)
		}
	}
	imported := spawn(t, "", "import", file, "--wait", s.addrSetting()).expectExit(1).Stderr.String()
	expectHarmless("import", imported, "\x1b\u202e")
	expectContains(t, imported, `\x1b[2J.csv:3: `)

	// Any producer can put anything on the topics: here a record for set-aside, and a wrong summary for replay.
	wrong := event.Summary{Device: name, WindowStart: tomorrow.Truncate(time.Hour), Count: 2}
	s.kafka().Produce(stream.Record{Topic: s.events, Value: []byte(name + "," + escape)}, stream.Record{Topic: s.summaries, Value: wrong.AppendFlatJSON(nil)})
	s.drain()

	for format, want := range map[string]string{"table": `=1+1\u202e`, "json": `"=1+1\u202e`, "csv": "'" + name + ","} {
		harmful := map[bool]string{true: "\x1b", false: "\x1b\u202e"}[format == "csv"]
		for _, args := range [][]string{
			{"summaries"}, {"devices"}, {"watch"}, {"import", file, "--dry-run"}, {"set-aside", "--records"}, append([]string{"replay"}, s.settings...),
		} {
			p := spawn(t, "", append(args, "--format", format, s.addrSetting())...)
			if args[0] == "watch" {
				testenv.Eventually(t, func() error { return testenv.Unless(strings.Contains(p.Stdout.String(), "1+1"), "nothing is watched") })
				p.Signal(syscall.SIGTERM)
			}
			p.AwaitExit()
			expectContains(t, p.Stdout.String(), want)
			expectHarmless(args[0]+" as "+format, p.Stdout.String()+p.Stderr.String(), harmful)
		}
		if format != "csv" { // as CSV it has only numbers
			status := s.run("status", "--format", format)
			expectContains(t, status, "=1+1")
			expectHarmless("status as "+format, status, harmful)
		}
	}
}
