package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func writeFolder(t *testing.T, files map[string]string) string {
	folder := t.TempDir()
	for name, text := range files {
		testenv.Must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	return folder
}

func TestWrongFilesOfAFolderStopNothingElse(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t)
	if testenv.OnRealServers(t) {
		s = newDeployed(t)
	}
	j := declare(s)
	if len(j.roles) > 1 {
		j.roles = append(j.roles, "joiner") // it has no job here
	}
	other := strings.Replace(hourlySales, "hourly", "other", 1)
	folder := writeFolder(t, map[string]string{
		"a.yaml": hourlySales, "b.YML": other, "copy.yaml": hourlySales, ".hidden.yaml": "?", "README.md": "?",
		"misspelt.yaml": "name: x\nwindwo: 1h\n", "half-join.yaml": "{name: j, left: {topic: a}}",
		"0-revisions.yaml": "{name: revisions, in: {topic: hourly}, measures: {n: count()}}",
		"unknown.json":     `{"connector.class": "S3Sink"}`,
		"unfit.properties": "connector.class=JdbcSinkConnector\ntopics=x\ninsert.mode=often\n",
		"mirror.json": fmt.Sprintf(`{"name": "%smirror", "connector.class": "JdbcSinkConnector", "topics": "%[1]ssales", "auto.create": "true",
			"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false"}`, j.prefix),
	})
	j.settings = append(j.settings, "REKAP_JOBS="+folder)
	j.start(j.roles...)
	j.send(sale(`"a"`, "08:10", "1"))
	j.expectRows("hourly", "a,08:00,09:00,1,1\n")
	j.expectRows("other", "a,08:00,09:00,1,1\n")
	j.awaitStatusTable(1, ".*copy.yaml: two jobs are named", ".*misspelt.yaml: line 2.*window", ".*half-join.yaml: out.topic is missing", ".*0-revisions.yaml: job .* cannot summarize",
		`.*unknown.json: connector.class: no service runs "S3Sink"`, ".*unfit.properties: .*insert.mode",
		".*mirror +connector +running +sink +"+j.prefix+"sales +0 ", ".*hourly +summary +running +perekap +"+j.prefix+"sales +0 +0s +0 +"+j.prefix+"hourly")
	if one := j.run("status", "--name", j.prefix+"hourly"); strings.Contains(one, "other") || strings.Contains(one, ".yaml") || !strings.Contains(one, "hourly  table") {
		t.Errorf("the status of one job is\n%s", one)
	}
	expectContains(t, spawn(t, "", "status", "--name", "daily", j.addrSetting()).expectExit(1).Stderr.String(), `no job is named "daily"`, j.prefix+"hourly")
	expectContains(t, j.inspect(1, "backup", filepath.Join(t.TempDir(), "b")).Stderr.String(), "misspelt.yaml")

	// The state refuses this change only once the job starts.
	j.stop()
	testenv.Must(t, os.WriteFile(filepath.Join(folder, "b.YML"), []byte(strings.Replace(other, "1h", "2h", 1)), 0o600))
	j.start(j.roles...)
	j.send(sale(`"a"`, "08:20", "2"))
	j.expectRows("hourly", "a,08:00,09:00,2,3\n")
	j.awaitStatusTable(1, ".*(b.YML +file|other +summary) +failed", ".*(b.YML|other): .*window")
	mustAnswer(t, http.MethodGet, j.processes[j.roles[0]].url()+"/healthz", "")
}

func TestAFolderOfJoinsAlone(t *testing.T) {
	t.Parallel()
	s, shop := newEmbedded(t), testenv.Path("examples/shop")
	folder := writeFolder(t, map[string]string{"join.yaml": readFile(t, shop+"/paid-orders.yaml")})
	up := s.spawn("up", "--jobs", folder, shop+"/orders.csv", shop+"/payments.csv").awaitReady()
	s.awaitStatusTable(0, "join paid-orders: 6 results")
	testenv.Eventually(t, func() error {
		checks := mustAnswer(t, http.MethodGet, up.url()+"/v1/checks", "")
		return testenv.Unless(strings.Count(checks, "VERDICT_") == 1 && strings.Contains(checks, "VERDICT_PASS"), "the checks are %s", checks)
	})
	expectContains(t, spawn(t, "", "up", "--jobs", t.TempDir()).expectExit(2).Stderr.String(), "has no file that ends in .yaml")
}

func TestTheStatusOfTwoPipelinesWithTheSameNames(t *testing.T) {
	t.Parallel()
	var addresses []string
	for events := range 2 {
		s := newEmbedded(t).start("up")
		for n := range events + 1 {
			s.kafka().Produce(stream.Record{Topic: s.events, Partition: stream.ByKey, Value: new(reading(fmt.Sprint(n), "a", "08:00", 1)).AppendJSON(nil)})
		}
		s.drain()
		addresses = append(addresses, s.processes["up"].address())
	}
	both := "--addr=" + strings.Join(addresses, ",")
	expectContains(t, rekap(t, "status", both), "books of m8-perekap-streams at "+addresses[0]+": 1 read", "books of m8-perekap-streams at "+addresses[1]+": 2 read")
	var status struct {
		Books struct{ Read int }
		Jobs  []struct{ Kind string }
	}
	if testenv.Must(t, json.Unmarshal([]byte(rekap(t, "status", both, "--format", "json")), &status)); status.Books.Read != 3 || len(status.Jobs) != 4 {
		t.Errorf("the status is %+v", status)
	}
	// Under another name, the first is as a second instance would be.
	twice := "--addr=" + addresses[1] + "," + strings.Replace(addresses[1], "127.0.0.1", "localhost", 1)
	expectText(t, rekap(t, "status", twice, "--format", "csv"), "read,counted,duplicate,invalid,late,retired,conflict\n2,2,0,0,0,0,0\n")
}
