package join

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner/internal/diagnose"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// TestScenarios runs testdata/*.txt, in which each command is followed by its
// effects on lines that start with ">". Times count from a day before the wall
// clock's start, and "-" is a null key or value.
//
//	join YAML; YAML; …           starts a new join
//	change YAML; YAML; …         restarts it with other settings
//	left|right TIME KEY VALUE    appends a record, and runs the join
//	+left|+right TIME KEY VALUE  only appends
//	wait DURATION                moves the wall clock, and runs the join
//	figures, findings
//
// Each runs with everything cached, and with a restart before every record.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	testenv.Must(t, testenv.Unless(len(files) > 0, "no scenarios"))
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			testenv.Must(t, err)
			runScenario(t, string(text), false)
			if !strings.Contains(string(text), "\nfindings") { // the sample of keys does not survive a restart
				runScenario(t, string(text), true)
			}
		})
	}
}

var scenarioStart = wallClock.Add(-24 * time.Hour)

func runScenario(t *testing.T, text string, restarting bool) {
	var h *harness
	testenv.Transcript(t, text, func(line string) []string {
		command, rest, _ := strings.Cut(line, " ")
		switch command {
		case "join":
			h = newHarness(t, strings.ReplaceAll(rest, "; ", "\n"))
			return nil
		case "change":
			h.configure(strings.ReplaceAll(rest, "; ", "\n"))
			if err := h.Open(); err != nil {
				return []string{err.Error()}
			}
			return nil
		case "figures":
			return h.describeFigures()
		case "findings":
			var texts []string
			for _, finding := range h.findings() {
				texts = append(texts, finding.Text)
			}
			return texts
		case "wait":
			h.Now = h.Now.Add(h.duration(rest))
		default:
			words := strings.SplitN(rest, " ", 3)
			side := slices.Index([]string{"left", "right"}, strings.TrimPrefix(command, "+"))
			h.Append(side, stream.Record{TimeMs: scenarioStart.Add(h.duration(words[0])).UnixMilli(), Key: nullable(words[1]), Value: nullable(words[2])})
			if command[0] == '+' {
				return nil
			}
			if restarting {
				h.Task = nil
			}
		}
		return describeOutputs(h.run())
	})
}

func (h *harness) findings() []diagnose.Finding {
	var evidence diagnose.Evidence
	ledgers := []*Ledger{h.ledger()}
	evidence.Merge(&ledgers[0].Evidence, h.Now.UnixMilli())
	findings := slices.Concat(diagnose.Findings(h.settings.Join, &evidence, h.settings.SetAsideTopic), h.settings.Findings(ledgers))
	if overdue, ok := h.settings.Overdue(ledgers, h.Now.UnixMilli()); ok {
		findings = append(findings, overdue)
	}
	return findings
}

func (h *harness) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	testenv.Must(h.t, err)
	return d
}

func nullable(text string) []byte {
	if text == "-" {
		return nil
	}
	return []byte(text)
}

func describeOutputs(records []stream.Record) (lines []string) {
	orDash := func(data []byte) string {
		if data == nil {
			return "-"
		}
		return string(data)
	}
	for _, r := range records {
		if detail, ok := r.Header(stream.HeaderDetail); ok {
			reason, _ := r.Header(stream.HeaderReason)
			lines = append(lines, fmt.Sprintf("%s: %s", reason, detail))
			continue
		}
		side, _ := r.Header(headerSide)
		line := fmt.Sprint(r.Topic, " ", time.UnixMilli(r.TimeMs).Sub(scenarioStart), " ", orDash(r.Key), " ", orDash(r.Value), " ", string(side))
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

func (h *harness) describeFigures() (lines []string) {
	ledger := h.ledger()
	for _, side := range spec.Sides {
		f := ledger.Sides[side]
		line := fmt.Sprint(side, ": read ", f.Read)
		for i, n := range []int64{f.Matched, f.Waiting, f.Expired, f.Applied, f.Skipped, f.SetAside, f.Late} {
			if n > 0 {
				line += fmt.Sprint(", ", []string{"matched", "waiting", "expired", "applied", "skipped", "set aside", "late"}[i], " ", n)
			}
		}
		lines = append(lines, line)
	}
	return append(lines, fmt.Sprint("results ", ledger.Results, ", state ", ledger.StateItems))
}
