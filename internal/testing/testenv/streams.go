package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// StreamsCommand runs a class of bench/peers, the Kafka Streams peer, which it builds if need be.
// A JVM is heavy, so the test runs only in the pass on real servers.
func StreamsCommand(t *testing.T, class string) *exec.Cmd {
	t.Helper()
	NeedRealServers(t)
	Program(t, "javac")
	Program(t, "mvn")
	build := exec.Command(Path("bench/peers/build"))
	build.Stderr = t.Output()
	classPath, err := build.Output()
	Must(t, err)
	return exec.Command(Program(t, "java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", "-Djava.io.tmpdir="+t.TempDir(),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", strings.TrimSpace(string(classPath)), "rekap.peer.streams."+class)
}

// StreamsCase is a job, as KEY=VALUE words for bench/peers, and its records in the order in which it gets them.
type StreamsCase struct {
	Job     string
	Records []stream.Record
}

// DriveStreams returns what Kafka Streams writes for each case. It needs no broker.
func DriveStreams(t *testing.T, cases []StreamsCase) (results [][]stream.Record) {
	t.Helper()
	command := StreamsCommand(t, "Drive")
	// The driver syncs its stores after every record, which costs nothing in a file system in memory.
	state, err := os.MkdirTemp("/dev/shm", "rekap-streams") //nolint:usetesting // t.TempDir is on a disk
	if err != nil {
		state = t.TempDir()
	}
	defer os.RemoveAll(state)
	var input strings.Builder
	for _, c := range cases {
		fmt.Fprintln(&input, c.Job, "out=out application.id=peer bootstrap.servers=127.0.0.1:1", "state.dir="+state)
		for _, r := range c.Records {
			fmt.Fprintf(&input, "%s\t%d\t%s\t%s\n", r.Topic, r.TimeMs, orNull(r.Key), orNull(r.Value))
		}
		fmt.Fprintln(&input)
	}
	command.Stdin, command.Stderr = strings.NewReader(input.String()), t.Output()
	output, err := command.Output()
	Must(t, err)
	var records []stream.Record
	for line := range strings.Lines(string(output)) {
		if line == "\n" {
			results, records = append(results, records), nil
			continue
		}
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "\t", 4)
		if len(fields) != 4 {
			t.Fatalf("Kafka Streams wrote %q", line)
		}
		timeMs, err := strconv.ParseInt(fields[1], 10, 64)
		Must(t, err)
		records = append(records, stream.Record{Topic: fields[0], TimeMs: timeMs, Key: unlessNull(fields[2]), Value: unlessNull(fields[3])})
	}
	if len(results) != len(cases) {
		t.Fatalf("Kafka Streams answered %d of %d cases", len(results), len(cases))
	}
	return results
}

func unlessNull(field string) []byte {
	if field == "null" {
		return nil
	}
	return []byte(field)
}
