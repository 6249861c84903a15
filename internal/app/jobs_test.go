package app

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner"
)

func readJobs(t *testing.T, texts ...string) (Jobs, error) {
	var files JobFiles
	for _, text := range texts {
		path := filepath.Join(t.TempDir(), "job.yaml")
		testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
		if strings.Contains(text, "kind:") {
			files.Joins = append(files.Joins, joiner.File{Path: path})
		} else {
			files.Summaries = append(files.Summaries, summary.File{Path: path})
		}
	}
	return files.Read(BuiltIn{Group: "sensors", Events: "events", Summaries: "summaries"})
}

func summaryFile(name, input, more string) string {
	return fmt.Sprintf("{name: %s, in: {topic: %s}, window: 1h, measures: {n: count()}, %s}", name, input, more)
}

func joinFile(kind, left, format string) string {
	return fmt.Sprintf("{name: j, kind: %s, left: {topic: %s}, right: {topic: r}, out: {topic: j, format: %s}}", kind, left, format)
}

func TestJobsThatDoNotFitTogetherAreRefused(t *testing.T) {
	const final = "emit: final"
	for want, texts := range map[string][]string{
		"two jobs are named a":                     {summaryFile("a", "x", ""), summaryFile("a", "y", "out: {topic: z}")},
		"jobs a and b both write a":                {summaryFile("a", "x", ""), summaryFile("b", "y", "out: {topic: a}")},
		"a reads from b reads from j reads from a": {summaryFile("a", "b", final), summaryFile("b", "j", final), joinFile("stream-table", "a", "json")},
		"give that job a window and emit: final":   {summaryFile("a", "x", ""), summaryFile("b", "a", "")},
		"give that join out.format: json":          {joinFile("stream-table", "l", "pipe"), summaryFile("b", "j", "")},
		"a join that has a stream on its left":     {joinFile("table-table", "l", "json"), summaryFile("b", "j", "")},
		"summarize events instead":                 {summaryFile("b", "summaries", "")},
	} {
		if _, err := readJobs(t, texts...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheBuiltInJobRunsUnlessSummariesLeaveItOut(t *testing.T) {
	for want, texts := range map[string][]string{
		"false []":       nil,
		"false [l r]":    {joinFile("stream-table", "l", "json")},
		"true [l r]":     {summaryFile("a", "j", ""), joinFile("stream-table", "l", "json")},
		"false [events]": {summaryFile("a", "events", "")},
		"false [r]":      {summaryFile("a", "j", ""), joinFile("stream-table", "summaries", "json")},
	} {
		jobs, err := readJobs(t, texts...)
		if got := fmt.Sprint(jobs.WithoutSensors, jobs.Sources()); got != want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}
