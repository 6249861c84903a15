package testenv

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// JoinCase is one of the join tests of Apache Kafka Streams.
type JoinCase struct {
	Name   string
	Inputs []JoinInput
	// Expected is as DescribeResults writes it.
	Expected []string
	// Checkpoints says how many results there are after a number of inputs.
	Checkpoints map[int]int

	settings  string
	versioned []string
}

// JoinInput is a record for the left side, 0, or the right, 1.
type JoinInput struct {
	Side   int
	Record stream.Record
}

type joinCaseRecord struct {
	Side                    string
	Key, Value, Left, Right *string
	TS                      int64
	Deleted                 bool
}

// JoinCases reads the cases from ../shared, and counts their times from start.
func JoinCases(t testing.TB, start time.Time) (cases []JoinCase) {
	t.Helper()
	data, err := os.ReadFile(Shared(t, "reference/join-cases.json"))
	Must(t, err)
	var file struct {
		Cases []struct {
			Name, Kind, Type string
			Window           int64  `json:"window_ms"`
			Grace            int64  `json:"grace_ms"`
			Before           *int64 `json:"before_ms"`
			After            int64  `json:"after_ms"`
			Versioned        []string
			Input, Expected  []joinCaseRecord
			Checkpoints      [][2]int
		}
	}
	Must(t, json.Unmarshal(data, &file))
	for _, raw := range file.Cases {
		c := JoinCase{Name: raw.Name, Checkpoints: map[int]int{}, versioned: raw.Versioned}
		c.settings = fmt.Sprintf("kind: %s\ntype: %s\n", raw.Kind, raw.Type)
		if raw.Before != nil {
			c.settings += fmt.Sprintf("before: %dms\nafter: %dms\ngrace: %dms\n", *raw.Before, raw.After, raw.Grace)
		} else if raw.Kind == "stream-stream" {
			c.settings += fmt.Sprintf("window: %dms\ngrace: %dms\n", raw.Window, raw.Grace)
		}
		for _, in := range raw.Input {
			record := stream.Record{Key: bytesOf(in.Key), Value: bytesOf(in.Value), TimeMs: start.UnixMilli() + in.TS}
			c.Inputs = append(c.Inputs, JoinInput{slices.Index([]string{"left", "right"}, in.Side), record})
		}
		for _, out := range raw.Expected {
			record := stream.Record{Key: bytesOf(out.Key), TimeMs: start.UnixMilli() + out.TS}
			if !out.Deleted {
				record.Value = []byte(orNull(bytesOf(out.Left)) + "|" + orNull(bytesOf(out.Right)))
			}
			c.Expected = append(c.Expected, DescribeResults([]stream.Record{record})...)
		}
		for _, checkpoint := range raw.Checkpoints {
			c.Checkpoints[checkpoint[0]] = checkpoint[1]
		}
		cases = append(cases, c)
	}
	return cases
}

// YAML describes the case's join.
func (c JoinCase) YAML(name, left, right, out string) string {
	input := func(side, topic string) string {
		if slices.Contains(c.versioned, side) {
			topic += ", versioned: 5m"
		}
		return fmt.Sprintf("%s: {topic: %s}\n", side, topic)
	}
	return fmt.Sprintf("name: %s\nout: {topic: %s}\n", name, out) + input("left", left) + input("right", right) + c.settings
}

// DescribeResults writes each record as KEY=VALUE@TIMESTAMP.
func DescribeResults(records []stream.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%s=%s@%d", orNull(r.Key), orNull(r.Value), r.TimeMs))
	}
	return lines
}

func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func orNull(data []byte) string {
	if data == nil {
		return "null"
	}
	return string(data)
}
