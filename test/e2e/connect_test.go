package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// exampleSink is the example file, pointed at the test's own database, topic and group.
func exampleSink(t *testing.T, s *system, db string) string {
	t.Helper()
	const exampleURL = "jdbc:postgresql://localhost:5432/rangkuman_suhu"
	text := readFile(t, testenv.Path("examples/connect/sink-jdbc-suhu.json"))
	if !strings.Contains(text, exampleURL) {
		t.Fatal("the example names another database, to which no test may connect")
	}
	text = strings.NewReplacer(exampleURL, db, "m8-suhu-rangkuman", s.summaries).Replace(text)
	if name := s.setting("REKAP_CONNECTOR_NAME"); name != "" {
		text = strings.ReplaceAll(text, "sink-jdbc-suhu", name)
	}
	return text
}

func saveConnector(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "connector.json")
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// callConnect takes "METHOD PATH", and returns the answer's body.
func (p *process) callConnect(line, body string, status int) string {
	p.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(p.t.Context(), method, "http://"+p.AwaitLog(`msg=listening .*http=(\S+)`)+path, strings.NewReader(body))
	testenv.Must(p.t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	testenv.Must(p.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		p.t.Fatalf("%s: %d %s, %v; want %d", line, response.StatusCode, answer, err, status)
	}
	return string(answer)
}

func (p *process) awaitTaskState(name, state string) {
	p.t.Helper()
	testenv.Eventually(p.t, func() error {
		answer := p.callConnect("GET /connectors/"+name+"/tasks/0/status", "", http.StatusOK)
		return testenv.Unless(strings.Contains(answer, state), "%s", answer)
	})
}

func awaitCell(t *testing.T, address, query, want string) {
	t.Helper()
	db, err := database.Open(address)
	testenv.Must(t, err)
	defer db.Close()
	testenv.Eventually(t, func() error {
		var got string
		err := db.Read.QueryRowContext(t.Context(), query).Scan(&got)
		return testenv.Unless(got == want, "%s gives %q, %v; want %q", query, got, err, want)
	})
}

// sendShrinkingSummaries sends a's count going down, and then b's only summary.
func (s *system) sendShrinkingSummaries() {
	var records []stream.Record
	for _, row := range []string{`"a","jumlah":5`, `"a","jumlah":2`, `"b","jumlah":1`} {
		records = append(records, stream.Record{Topic: s.summaries, Value: fmt.Appendf(nil,
			`{"data":{"id_perangkat":%s,"jam_window":"2026-11-07T08:00:00Z","suhu_rata":1,"suhu_min":1,"suhu_max":1}}`, row)})
	}
	s.kafka().Produce(records...)
}

func (s *system) expectUnshrunkHistory(db string) {
	s.t.Helper()
	awaitCell(s.t, db, `SELECT SUM(jumlah) FROM rangkuman`, "6")
	expectContains(s.t, s.run("summaries", "--format", "csv"), "a,2026-11-07T08:00:00Z,5,", "b,2026-11-07T08:00:00Z,1,")
}

func TestTheSinkFileConfiguresTheHistory(t *testing.T) {
	t.Parallel()
	for _, overridden := range []bool{false, true} {
		t.Run(fmt.Sprint("with --db: ", overridden), func(t *testing.T) {
			t.Parallel()
			s := newDeployed(t)
			db, inFile := s.setting("REKAP_DB"), "jdbc:postgresql://"+testenv.FreeAddress(t)+"/unused"
			if !overridden {
				s.settings, inFile = append(s.settings, "REKAP_DB="), "jdbc:"+db
			}
			sink := s.spawn("sink", "--connector", saveConnector(t, exampleSink(t, s, inFile))).awaitReady()
			s.sendShrinkingSummaries()
			s.expectUnshrunkHistory(db)
			sink.awaitTaskState(s.group, "RUNNING")
			sink.callConnect("POST /connectors", exampleSink(t, s, inFile), http.StatusConflict)
			sink.stop()
		})
	}
}

func TestTheSinkFileCanBePosted(t *testing.T) {
	t.Parallel()
	for _, hasOwn := range []bool{false, true} {
		t.Run(fmt.Sprint("with --db: ", hasOwn), func(t *testing.T) {
			t.Parallel()
			s, db := newDeployed(t), testenv.Postgres(t)
			own := s.setting("REKAP_DB")
			if !hasOwn {
				s.settings, own = append(s.settings, "REKAP_DB="), db
			}
			sink := s.start("sink").processes["sink"]
			sink.callConnect("POST /connectors", exampleSink(t, s, "jdbc:"+db), http.StatusCreated)
			sink.awaitTaskState(s.group, "RUNNING")
			s.sendShrinkingSummaries()
			awaitCell(t, db, `SELECT SUM(jumlah) FROM rangkuman`, "6")
			s.expectUnshrunkHistory(own)
		})
	}
}

func TestAConnectorForTheSinksOwnTableAddsNoWriter(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("sink")
	sink, db := s.processes["sink"], s.setting("REKAP_DB")
	sink.callConnect("POST /connectors", exampleSink(t, s, "jdbc:"+db), http.StatusCreated)
	sink.awaitTaskState(s.group, "RUNNING")
	sink.callConnect("DELETE /connectors/"+s.group, "", http.StatusNoContent)
	s.sendShrinkingSummaries()
	s.expectUnshrunkHistory(db)
	awaitCell(t, db, `SELECT COUNT(*) FROM rekap_offsets`, "1")
}

func TestRegisteredConnectorsOutliveAKill(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	up, db, topic := s.processes["up"], "sqlite:"+filepath.Join(s.setting("REKAP_DATA"), "rangkuman_suhu.db"), s.kafka().NewTopic(1).Name
	up.callConnect("PUT /connectors/log/config", `{"connector.class": "JdbcSinkConnector", "topics": "`+topic+`", "auto.create": true}`, http.StatusCreated)
	s.kafka().Produce(stream.Record{Topic: topic, Value: []byte(`{"n":1}`)})
	awaitCell(t, db, "SELECT SUM(n) FROM "+topic, "1")

	forbidden := filepath.Join(t.TempDir(), "new", "file.db")
	up.callConnect("POST /connectors", exampleSink(t, s, "jdbc:sqlite:"+forbidden), http.StatusBadRequest)
	if _, err := os.Stat(filepath.Dir(forbidden)); err == nil {
		t.Error("a refused connector made a folder")
	}
	// Its database is down, which is no reason for the rest to stop or not to start.
	answers := up.callConnect("POST /connectors", exampleSink(t, s, "jdbc:postgresql://"+testenv.FreeAddress(t)+"/x?user=u&password=hunter2"), http.StatusCreated)
	up.awaitTaskState("sink-jdbc-suhu", "FAILED")
	answers += up.callConnect("GET /connectors?expand=info&expand=status", "", http.StatusOK) + s.run("status")
	expectContains(t, answers, "connector sink-jdbc-suhu: PostgreSQL at")
	if up.Kill(); strings.Contains(answers+up.Stderr.String(), "hunter2") {
		t.Errorf("the password shows in:\n%s\n%s", answers, up.Stderr.String())
	}

	up = s.start("up").processes["up"]
	expectText(t, up.callConnect("GET /connectors", "", http.StatusOK), `["log","sink-jdbc-suhu"]`+"\n")
	s.kafka().Produce(stream.Record{Topic: topic, Value: []byte(`{"n":10}`)})
	awaitCell(t, db, "SELECT SUM(n) FROM "+topic, "11")
	s.sendShrinkingSummaries()
	s.expectUnshrunkHistory(db)
	up.stop()
}

func TestAnUnfitConnectorFileIsWrongUsage(t *testing.T) {
	t.Parallel()
	path := saveConnector(t, `{"connector.class": "JdbcSinkConnector", "topics": "t", "insert.mode": "update"}`)
	expectContains(t, spawn(t, "", "up", "--once", "--connector", path).expectExit(2).Stderr.String(), path, "insert.mode")
}
