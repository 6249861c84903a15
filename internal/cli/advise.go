package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/services/joiner"
)

type adviseCommand struct {
	File        string          `arg:"" help:"A stream-stream join's YAML file."`
	Kafka       string          `default:"127.0.0.1:9092" help:"Kafka brokers, as HOST:PORT,…"`
	Login       kafkaConfigFlag `embed:""`
	Environment prefixFlag      `embed:""`
	Output      formatFlag      `embed:""`
	Schemas     registryFlags   `embed:"" group:"Schema Registry"`
}

func (cmd *adviseCommand) Run(ctx context.Context, c *console) error {
	log := slog.New(slog.NewTextHandler(c.err, nil))
	cluster, err := kafka.Connect(kafka.Config{Brokers: cmd.Kafka, Properties: cmd.Login.properties, Registry: cmd.Schemas.registry, Log: log})
	if err != nil {
		return err
	}
	defer cluster.Close()
	advice, err := joiner.Advise(ctx, cluster, cmd.Environment.Prefix.joinFile(cmd.File), log)
	if err != nil {
		return err
	}
	switch cmd.Output.Format {
	case "json":
		return json.NewEncoder(c.out).Encode(advice)
	case "csv":
		return writeCandidatesCSV(c.out, advice)
	default:
		_, err = io.WriteString(c.out, adviceText(advice))
		return err
	}
}

func adviceText(a *joiner.Advice) string {
	span := func(ms int64) string { return timespan.Format(timespan.RoundUp(time.Duration(ms) * time.Millisecond)) }
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %d records on the left, %d on the right, %d pairs\n\n", a.Join, a.LeftRecords, a.RightRecords, a.Pairs)
	fmt.Fprintf(&text, "gap to the nearest partner: p50 %s, p90 %s, p99 %s, max %s\n", span(a.P50Ms), span(a.P90Ms), span(a.P99Ms), span(a.MaxMs))
	const longestBar = 40
	var tallest int64
	for _, bar := range a.Histogram {
		tallest = max(tallest, bar.Pairs)
	}
	for _, bar := range a.Histogram {
		length := int((bar.Pairs*longestBar + tallest - 1) / tallest)
		fmt.Fprintf(&text, "  up to %5s  %-*s  %d\n", span(bar.UpToMs), longestBar, strings.Repeat("#", length), bar.Pairs)
	}
	fmt.Fprintf(&text, "\nrecommended window: %s (twice the p99)\n\n", span(a.RecommendedWindowMs))

	var rows [][]string
	for _, c := range a.Candidates {
		name := c.Window()
		if c.Current {
			name += " (current)"
		}
		if c.Recommended {
			name += " (recommended)"
		}
		share := fmt.Sprintf("%.1f%%", float64(int(c.Share*1000))/10) // rounded down, so that 100% means every pair
		rows = append(rows, []string{name, share, fmt.Sprint(c.Pairs), fmt.Sprintf("%d records, %s", c.StateRecords, humanize.Bytes(uint64(c.StateBytes)))})
	}
	// Writing to a builder cannot fail.
	_ = newRowWriter(&text, "table", column{name: "candidate"}, column{name: "matches"}, column{name: "pairs"}, column{name: "state"}).write(rows)
	for _, note := range a.Notes {
		text.WriteString("\n" + note + "\n")
	}
	return text.String()
}

func writeCandidatesCSV(out io.Writer, a *joiner.Advice) error {
	var rows [][]string
	for _, c := range a.Candidates {
		rows = append(rows, []string{
			fmt.Sprint(c.BeforeMs), fmt.Sprint(c.AfterMs), fmt.Sprint(c.Pairs), fmt.Sprintf("%.4f", c.Share),
			fmt.Sprint(c.StateRecords), fmt.Sprint(c.StateBytes), fmt.Sprint(c.Current), fmt.Sprint(c.Recommended),
		})
	}
	columns := numericColumns("before_ms", "after_ms", "pairs", "share", "state_records", "state_bytes", "current", "recommended")
	return newRowWriter(out, "csv", columns...).write(rows)
}
