package e2e

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestUpPrintsItsFilesSummariesAndKeepsServing(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t)
	up := s.spawn("up", exampleFile).awaitReady()
	expectContains(t, readFile(t, testenv.Path("README.md")), up.Stdout.String())
	expectText(t, s.run("summaries", "--format", "csv"), exampleSummary)
	expectContains(t, spawn(t, "", append([]string{"up", "--once"}, s.settings...)...).expectExit(1).Stderr.String(), "another rekap is using")
	expectContains(t, spawn(t, "", "up", "--listen", s.addressOf("up")).expectExit(1).Stderr.String(), "choose another with --listen")
	up.stop()

	fridge := writeFile(t, "fridge.csv", "time,temp\n2026-11-07 08:10,4\n")
	const row = "fridge,2026-11-07T08:00:00Z,1,4.00,4.00,4.00\n"
	once := s.spawn("up", fridge, "--tz", "UTC", "--unit", "c", "--device-from-name", "--once", "--format", "csv").expectExit(0)
	expectText(t, once.Stdout.String(), csvHeader+row)
	expectContains(t, once.Stderr.String(), "UTC")
	expectText(t, s.spawn("up", "--once", "--format", "csv").expectExit(0).Stdout.String(), strings.Replace(exampleSummary, csvHeader, csvHeader+row, 1))
}

func TestBadLinesAreReportedAndTheRestGoIn(t *testing.T) {
	t.Parallel()
	path := writeFile(t, "log.csv", "device,time,temp_c\na,2020-01-01T08:00:00Z,1\na,yesterday,2\na,2020-01-01T08:10:00Z,NA\n"+
		"a,2020-01-01T08:20:00Z,-300\na,2020-01-01T08:30:00Z,3\n")
	const want = csvHeader + "a,2020-01-01T08:00:00Z,2,2.00,1.00,3.00\n"
	s := newEmbedded(t)
	expectText(t, s.spawn("up", path, "--once", "--format", "csv").expectExit(1).Stdout.String(), want)

	s = newEmbedded(t)
	s.spawn("up", path).awaitReady().Signal(syscall.SIGTERM)
	s.processes["up"].expectExit(1)

	s = newEmbedded(t).start("up")
	zoneless := writeFile(t, "local.csv", "device,time,temp_c\nlocal,2020-01-01 08:10,4\n")
	expectContains(t, spawn(t, "", "import", "missing.csv", path, "--wait", s.addrSetting()).expectExit(1).Stderr.String(),
		"missing.csv: ", "log.csv:3: ", "yesterday", "log.csv:5: ", "outside the valid range", "2 stored, 1 skipped, 2 refused")
	expectText(t, s.run("summaries", "--format", "csv"), want)
	expectText(t, rekap(t, "import", zoneless, "--dry-run", "--tz", "-05:00", "--format", "csv"),
		"file,line,id_perangkat,occurred_at,suhu_c\n"+zoneless+",2,local,2020-01-01T13:10:00Z,4\n")
}

func TestFiltersAndFormats(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	s.sendLive(reading("1", "=1+1", "08:00", -1), reading("1", "a,\"b\u202e", "16:00", 0), reading("2", "a,\"b\u202e", "17:00", 2))
	s.expectSummaries(csvHeader + "'=1+1,2020-01-01T08:00:00Z,1,-1.00,-1.00,-1.00\n" +
		"\"a,\"\"b\u202e\",2020-01-01T16:00:00Z,1,0.00,0.00,0.00\n\"a,\"\"b\u202e\",2020-01-01T17:00:00Z,1,2.00,2.00,2.00\n")
	expectText(t, s.run("summaries", "--device", "=1+1", "--format", "json"),
		`{"id_perangkat":"=1+1","jam_window":"2020-01-01T08:00:00Z","jumlah":1,"suhu_rata":-1.00,"suhu_min":-1.00,"suhu_max":-1.00}`+"\n")
	expectText(t, s.run("summaries", "--device", "a,\"b\u202e", "--from", "2020-01-02", "--tz", "Asia/Jakarta"),
		"id_perangkat  jam_window            jumlah  suhu_rata  suhu_min  suhu_max\n"+
			`a,"b\u202e    2020-01-01T17:00:00Z       1       2.00      2.00      2.00`+"\n")
	expectText(t, s.run("summaries", "--device", "none", "--format", "csv"), csvHeader)
	expectText(t, s.run("status", "--format", "csv"), "read,counted,duplicate,invalid,late,retired,conflict\n3,3,0,0,0,0,0\n")
}

func TestWrongUsageAndNoServer(t *testing.T) {
	t.Parallel()
	nobody := testenv.FreeAddress(t)
	for line, want := range map[string]struct {
		exit int
		text string
	}{
		"":                                       {2, "Usage: rekap"},
		"sumaries":                               {2, "summaries"},
		"import":                                 {2, "<file>"},
		"import x --unit r":                      {2, "--unit"},
		"import x --tz Mars/Olympus":             {2, "Asia/Jakarta"},
		"summaries --from 07/11/2026":            {2, "write 2026-11-07"},
		"summaries --format xml":                 {2, "--format"},
		"up --window 1.5s":                       {2, "whole number of seconds"},
		"up REKAP_GRACE=-5m":                     {2, "not a duration"},
		"up --valid-range 5":                     {2, "MIN..MAX"},
		"up --events-topic a/b":                  {2, "--events-topic"},
		"up --once --redis http://u:secret@x":    {2, "--redis"},
		"up --once --db postgres://u:secret@x:y": {2, "--db"},
		"up --listen 0.0.0.0:0":                  {2, "--insecure"},
		"up missing.csv":                         {1, "missing.csv: no such file"},
		"status --addr " + nobody:                {1, "no answer from " + nobody},
		"summaries --addr " + nobody:             {1, "no answer from " + nobody},
	} {
		p := spawn(t, "", strings.Fields(line)...).expectExit(want.exit)
		if expectContains(t, p.Stderr.String(), want.text); p.Stdout.String() != "" || strings.Contains(p.Stderr.String(), "secret") {
			t.Errorf("%s printed %q and %q", line, p.Stdout.String(), p.Stderr.String())
		}
	}
	expectContains(t, rekap(t, "up", "--help"), "$REKAP_KAFKA_LISTEN", "$REKAP_TZ")
}

func TestLogsAreStructured(t *testing.T) {
	t.Parallel()
	p := newDeployed(t).spawn("perekap", "--log-format", "json")
	p.AwaitLog(`"msg":"ready"`)
	p.stop()
	for line := range strings.Lines(p.Stderr.String()) {
		var entry struct{ Level, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Level != "INFO" {
			t.Errorf("a clean start and stop logged %s", line)
		}
	}
}

func TestUpGivesEachRealExportItsExpectedSummaries(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{
		"example.jsonl": "", "hoboware.csv": "--device hoboware", "ibutton.csv": "--tz UTC --device ibutton --day-first",
		"govee.csv": "--tz UTC --device govee", "sensor_community.csv": "--tz UTC --unit c",
		"thingspeak.csv": "--temp-column field1 --unit c --device thingspeak", "rtl_433.jsonl": "--device-column id --tz UTC",
		"nab_machine_temperature.csv": "--time-column timestamp --temp-column value --tz UTC --unit c --device nab_machine_temperature",
	} {
		t.Run(name, func(t *testing.T) {
			base, _, _ := strings.Cut(name, ".")
			args := append([]string{"up", testenv.Shared(t, "data/"+name), "--once", "--format", "csv"}, strings.Fields(flags)...)
			expectText(t, rekap(t, args...), readFile(t, testenv.Shared(t, "data/expected/"+base+".csv")))
		})
	}
}
