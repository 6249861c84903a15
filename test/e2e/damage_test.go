package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// harm changes a file's content. Nil removes the file.
type harm func([]byte) []byte

func emptied([]byte) []byte     { return []byte{} }
func halved(data []byte) []byte { return data[:len(data)/2] }

func garbled(data []byte) []byte {
	copy(data[len(data)/2:], bytes.Repeat([]byte{0xa5}, max(16, len(data)/8)))
	return data
}

func (h harm) apply(t *testing.T, path string) {
	t.Helper()
	if h == nil {
		testenv.Must(t, os.Rename(path, filepath.Join(t.TempDir(), "away")))
	} else {
		testenv.Must(t, os.WriteFile(path, h([]byte(readFile(t, path))), 0o600))
	}
}

// newUsedFolder has counted two hours of the load, in several commits.
func newUsedFolder(t *testing.T, kill bool) *system {
	s := newEmbedded(t).start("up")
	for from := int64(0); from < 4000; from += 1000 {
		s.sendLoad(from, from+1000, rekapv1.Outcome_OUTCOME_STORED)
		s.drain()
	}
	if kill {
		s.processes["up"].Kill()
	} else {
		s.processes["up"].stop()
	}
	return s
}

// expectExactAgain sends the last hour once more, and another.
func (s *system) expectExactAgain() {
	s.t.Helper()
	s.sendLoad(2000, 6000, rekapv1.Outcome_OUTCOME_STORED)
	s.expectSummaries(expectedOfLoad(6000))
}

func TestADamagedDataFolderIsRefusedByNameAndItsWayOutWorks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kill      bool
		file      string
		harm      harm
		says      string
		moveAway  string
		takesOver bool
	}{
		"no state":         {file: "state.db", says: "state.db is missing or empty", takesOver: true},
		"a cut state":      {file: "state.db", harm: halved, says: "state.db is damaged", moveAway: "state.db", takesOver: true},
		"a garbled state":  {file: "state.db", harm: garbled, says: "is damaged", moveAway: "state.db", takesOver: true},
		"no log of state":  {kill: true, file: "state.db-wal", says: "state.db-wal", takesOver: true},
		"a cut log":        {kill: true, file: "state.db-wal", harm: halved, says: "state.db-wal is damaged or missing", takesOver: true},
		"no list":          {kill: true, file: "kafka/topics.json", says: "topics.json is missing or damaged", moveAway: "kafka"},
		"a garbled list":   {file: "kafka/topics.json", harm: halved, says: "topics.json is damaged", moveAway: "kafka"},
		"a garbled format": {file: "format", harm: garbled, says: "that file is damaged, so delete it", moveAway: "format"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newUsedFolder(t, c.kill)
			data := s.setting("REKAP_DATA")
			c.harm.apply(t, filepath.Join(data, c.file))
			for range 2 { // a refusal must not clear the way for the next start
				up := s.spawn("up")
				if up.AwaitLog(`(msg="?ready|rekap: )`) != "rekap: " {
					t.Fatal("it started")
				}
				expectContains(t, up.expectExit(1).Stderr.String(), c.says, filepath.Join(data, c.file))
			}
			if c.moveAway != "" {
				harm(nil).apply(t, filepath.Join(data, c.moveAway))
			}
			if c.takesOver {
				expectContains(t, s.processes["up"].Stderr.String(), "--take-over")
				s.spawn("up", "--take-over").awaitReady()
				s.drain()
				s.processes["up"].stop()
			}
			s.start("up").expectExactAgain()
		})
	}
}

func TestADamagedDataFolderIsRepairedAndSaysWhatIsLost(t *testing.T) {
	t.Parallel()
	const events, summaries = "kafka/partitions/m8-suhu-kejadian-0/0.dat", "kafka/partitions/m8-suhu-rangkuman-0/0.dat"
	for name, c := range map[string]struct {
		kill, loses bool
		file        string
		harm        harm
	}{
		"cut events":      {file: events, harm: halved, loses: true},
		"garbled events":  {kill: true, file: events, harm: garbled, loses: true},
		"no summaries":    {kill: true, file: summaries, loses: true},
		"no cluster id":   {file: "kafka/meta.json"},
		"an empty format": {file: "format", harm: emptied},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newUsedFolder(t, c.kill)
			data := s.setting("REKAP_DATA")
			c.harm.apply(t, filepath.Join(data, c.file))
			s.start("up").expectExactAgain()
			s.expectBooks(8000, 6000, 2000, 0, 0)
			s.restart()
			// The sink also reports the summaries that it may have missed.
			warnings := slices.DeleteFunc(s.status().Warnings, func(w string) bool { return c.file == summaries && strings.HasPrefix(w, "sink: ") })
			if !c.loses && len(warnings) == 0 {
				return
			}
			if !c.loses || len(warnings) != 1 || !strings.Contains(warnings[0], "are lost, as "+filepath.Join(data, c.file)) {
				t.Fatalf("the warnings are %q", warnings)
			}
			testenv.Must(t, os.Remove(filepath.Join(data, "losses.txt")))
			s.awaitNoWarningOf("lost")
		})
	}
}

func TestASpoolThatHasLostEventsSaysSo(t *testing.T) {
	t.Parallel()
	for name, h := range map[string]harm{"cut": halved, "empty": emptied, "removed": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spool := t.TempDir()
			s := newDeployedOn(t, testenv.FreeAddress(t), "REKAP_SPOOL="+spool).start("perekam")
			s.sendLoad(0, 101, rekapv1.Outcome_OUTCOME_SPOOLED)
			s.processes["perekam"].Kill()
			h.apply(t, filepath.Join(spool, "suhu-tertahan.log"))
			expectContains(t, s.start("perekam").run("status"), "bytes of spooled events are lost, as "+filepath.Join(spool, "suhu-tertahan"))
		})
	}
}
