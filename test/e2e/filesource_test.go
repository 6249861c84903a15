package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func fileSource(t *testing.T, name, file, topic string) string {
	text, err := json.Marshal(map[string]any{"name": name, "config": map[string]string{
		"connector.class": "org.apache.kafka.connect.file.FileStreamSourceConnector", "tasks.max": "1", "file": file, "topic": topic,
	}})
	testenv.Must(t, err)
	return string(text)
}

func TestAFileSourceKeepsItsPosition(t *testing.T) {
	t.Parallel()
	s, example := newDeployed(t).start("perekap", "sink"), readFile(t, exampleFile)
	path := writeFile(t, "suhu-tertahan.log", "bukan JSON: °é温\n"+example[:20])
	config := writeFile(t, "source.json", fileSource(t, "source", path, s.events))
	s.spawn("perekam", "--connector", config)
	s.awaitRead(1)
	cluster := s.kafka()
	testenv.Eventually(t, func() error {
		return testenv.Unless(len(cluster.ReadAll(s.events+"-rekap-positions")) > 0, "no position is kept")
	})
	s.processes["perekam"].Kill()

	appendTo(t, path, example[20:])
	s.spawn("perekam", "--connector", config)
	s.awaitRead(9)
	s.expectSummaries(exampleSummary)
	s.expectBooks(9, 7, 1, 1, 0)
}

func TestAFileSourcePassesBytesOnUnchanged(t *testing.T) {
	t.Parallel()
	const inWindows1251 = "\xd1\xea\xeb\xe0\xe4"
	s := newDeployed(t)
	cluster := s.kafka()
	topic := cluster.NewTopic(1).Name
	s.spawn("perekam", "--connector", writeFile(t, "source.json", fileSource(t, "source", writeFile(t, "lines", inWindows1251+"\n"), topic)))
	testenv.Eventually(t, func() error {
		records := cluster.ReadAll(topic)
		return testenv.Unless(len(records) == 1 && records[0].Text() == inWindows1251, "the topic has %v", records)
	})
}

func TestTheSharedFileSourceStartsAsItIs(t *testing.T) {
	t.Parallel()
	config := testenv.Shared(t, "data/connect/source-file-suhu.json")
	perekam := newDeployedOn(t, kafkatest.FakeKafka(t).ListenAddrs()[0]).spawn("perekam", "--connector", config).awaitReady()
	perekam.AwaitLog(`waiting for the file to appear.*/var/log/gateway/suhu-tertahan.log`)
	perekam.stop()
}

func TestARegisteredFileSourceStaysUnderTheImportFolder(t *testing.T) {
	t.Parallel()
	inside, outside := writeFile(t, "lines", "satu\n"), writeFile(t, "secret", "secret\n")
	dir := filepath.Dir(inside)
	testenv.Must(t, os.Symlink(outside, filepath.Join(dir, "link")))
	s := newDeployed(t)
	register := func(name, file, topic string, want int, text string) {
		t.Helper()
		url := "http://" + s.processes["perekam"].awaitReady().AwaitLog(`msg=listening .*http=(\S+)`) + "/connectors"
		if code, answer := postTo(t, url, fileSource(t, name, file, topic)); code != want || !strings.Contains(answer, text) {
			t.Fatalf("%s to %s: %d %s", file, topic, code, answer)
		}
	}
	s.spawn("perekam")
	register("a", inside, s.summaries, http.StatusBadRequest, "--import-dir")
	s.processes["perekam"].stop()

	s.spawn("perekam", "--import-dir", dir)
	climbing, err := filepath.Rel(dir, outside)
	testenv.Must(t, err)
	for _, file := range []string{outside, dir + "/" + climbing, dir + "/link"} {
		register("a", file, s.summaries, http.StatusBadRequest, "--import-dir")
	}
	register("a", inside, s.events+"-rekap-connectors", http.StatusBadRequest, "own topics")
	cluster := s.kafka()
	topic := cluster.NewTopic(1).Name
	register("a", inside, topic, http.StatusCreated, `"source"`)
	register("later", dir+"/later", topic, http.StatusCreated, `"source"`)
	testenv.Must(t, os.Symlink(outside, filepath.Join(dir, "later")))
	s.processes["perekam"].AwaitLog("path escapes")
	testenv.Eventually(t, func() error {
		records := cluster.ReadAll(topic)
		return testenv.Unless(len(records) == 1 && records[0].Text() == "satu" && records[0].Key == nil, "the topic has %v", records)
	})
}

// Three connectors of one worker write the file: with each of JsonConverter's spellings, and as it is.
func TestKafkasOwnFileStreamSourceImportsAFileAgainAndAgain(t *testing.T) {
	t.Parallel()
	testenv.NeedRealServers(t)
	s := newDeployed(t).start("perekap", "sink")
	args := []string{"-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp", kafkatest.KafkaClassPath(t), "org.apache.kafka.connect.cli.ConnectStandalone",
		writeFile(t, "worker.properties", fmt.Sprintf(`bootstrap.servers=%s
listeners=http://%s
offset.storage.file.filename=%s/offsets
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
`, s.brokers, testenv.FreeAddress(t), t.TempDir()))}
	for i, setting := range []string{
		"",
		"value.converter=org.apache.kafka.connect.json.JsonConverter\nvalue.converter.schemas.enable=false",
		"value.converter=org.apache.kafka.connect.storage.StringConverter",
	} {
		args = append(args, writeFile(t, "source.properties", fmt.Sprintf(
			"name=source-%d\nconnector.class=FileStreamSource\nfile=%s\ntopic=%s\n%s\n", i, exampleFile, s.events, setting)))
	}
	worker := exec.Command(testenv.Program(t, "java"), args...)
	worker.Stdout, worker.Stderr = t.Output(), t.Output()
	testenv.Must(t, worker.Start())
	t.Cleanup(func() {
		_ = worker.Process.Kill()
		_ = worker.Wait()
	})
	s.awaitRead(24)
	s.expectSummaries(exampleSummary)
	s.expectBooks(24, 7, 17, 0, 0)
	spellings := map[string]int{}
	for _, record := range s.kafka().ReadAll(s.events) {
		spellings[record.Text()[:4]]++
	}
	expectText(t, fmt.Sprint(spellings), `map["{\":8 {"ev:8 {"sc:8]`)
}
