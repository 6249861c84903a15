package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func writeAsAStranger(t *testing.T, broker, topic string) error {
	stranger, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic), kgo.RequestRetries(0), kgo.RecordRetries(0))
	testenv.Must(t, err)
	defer stranger.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
	defer cancel()
	if err := stranger.Ping(ctx); err != nil {
		return err
	}
	return stranger.ProduceSync(ctx, kgo.StringRecord("from a stranger")).FirstErr()
}

func TestWithTokensOnlyKafkaListenOpensTheEmbeddedBroker(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t, "REKAP_ADMIN_TOKEN="+sensorToken)
	s.settings = slices.DeleteFunc(s.settings, func(setting string) bool { return strings.HasPrefix(setting, "REKAP_KAFKA_LISTEN=") })
	for range 2 { // each start has a password of its own
		s.start("up").run("import", exampleFile, "--wait", "--token", sensorToken)
		if writeAsAStranger(t, s.brokers, s.events) == nil {
			t.Fatal("a program without a token wrote an event")
		}
		s.expectChecks("", "--only", "history,replay")
		s.processes["up"].Kill()
	}
	s.settings = append(s.settings, "REKAP_KAFKA_LISTEN=127.0.0.1:0")
	testenv.Must(t, writeAsAStranger(t, s.start("up").brokers, s.events))
}

func TestAWildcardForTheEmbeddedBrokerIsRefused(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"0.0.0.0:0", ":0"} {
		expectContains(t, newEmbedded(t).spawn("up", "--kafka-listen", address, "--insecure").expectExit(2).Stderr.String(), "wildcard")
	}
}

// filesWith lists the files of a folder that have a text in them.
func filesWith(t *testing.T, dir, text string) (found []string) {
	testenv.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(filepath.Join(dir, name)); bytes.Contains(content, []byte(text)) {
			found = append(found, name)
		}
		return err
	}))
	return found
}

func TestAConnectorsPasswordIsOnNoEmbeddedTopic(t *testing.T) {
	t.Parallel()
	const password = "canary-of-a-connector"
	s := newEmbedded(t).start("up")
	data, topic := s.setting("REKAP_DATA"), s.kafka().NewTopic(1).Name
	s.processes["up"].callConnect("PUT /connectors/c/config", fmt.Sprintf(`{"connector.class": "JdbcSinkConnector", "topics": %q,
		"connection.url": "jdbc:postgresql://%s/db", "connection.user": "u", "connection.password": %q}`, topic, testenv.FreeAddress(t), password), http.StatusCreated)
	s.restart()
	s.processes["up"].callConnect("GET /connectors/c", "", http.StatusOK)
	expectText(t, fmt.Sprint(filesWith(t, data, password)), "[connectors/m8-suhu-kejadian-rekap-connectors.json]")
	if _, err := s.kafka().Describe(t.Context(), s.events+"-rekap-connectors"); !kafka.IsMissingTopic(err) {
		t.Errorf("the connectors have a topic: %v", err)
	}
	s.processes["up"].callConnect("DELETE /connectors/c", "", http.StatusNoContent)
	expectText(t, fmt.Sprint(filesWith(t, data, password)), "[]")
}

// expectPrivate fails for what another user could read, if the folder itself let them in.
func expectPrivate(t *testing.T, dir string) {
	entries, err := os.ReadDir(dir)
	testenv.Must(t, errors.Join(err, testenv.Unless(len(entries) > 3, "the folder has %v", entries)))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is %s", entry.Name(), info.Mode())
		}
	}
}

func TestDataFilesArePrivateAlsoInAFolderOfTheRelease(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	data := s.setting("REKAP_DATA")
	s.run("import", exampleFile, "--wait")
	expectPrivate(t, data)

	s.processes["up"].stop()
	entries, _ := filepath.Glob(filepath.Join(data, "*"))
	for _, entry := range entries {
		testenv.Must(t, os.Chmod(entry, 0o755))
	}
	testenv.Must(t, os.WriteFile(filepath.Join(data, "format"), []byte("rekap data folder, format 1\n"), 0o600))
	s.start("up").expectSummaries(exampleSummary)
	expectPrivate(t, data)
}
