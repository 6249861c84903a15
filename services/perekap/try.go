package perekap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/settings/summary"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// A trial keeps its rows in memory, and the first of what it sets aside.
const maxTrialRows, maxTrialFaults = 200_000, 20

// Trial is what a job would make of some records.
type Trial struct {
	// Rows are sorted by window and group. With emit: final, they include the windows that are still open.
	Rows     []summary.Row
	Books    *rekapv1.Books
	SetAside []Fault
	Findings []string
}

// Fault is a record that would be set aside.
type Fault struct {
	stream.Origin
	Reason, Detail string
}

// Try runs a declared job on some extents of its input, as if it had seen nothing else. It writes nothing to Kafka.
func Try(ctx context.Context, c Config, extents []stream.Extent) (trial Trial, err error) {
	if err := c.checkCompaction(ctx); err != nil {
		return trial, err
	}
	scratch, err := replay.NewScratch(ctx)
	if err != nil {
		return trial, err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	t := topics{summaries: kafka.Topic{Name: c.Summaries.Name}, repartition: kafka.Topic{Partitions: 1}, setAside: kafka.Topic{Name: kafka.SetAsideTopic(c.Engine.Group, 0).Name}}
	settings := c.settings(t).WithoutWaiting()
	logic, rows, readRow := window.New(settings, 0), map[summary.RowID]summary.Row{}, c.Job.RowReader()
	run := replay.Run[window.Event]{
		Kafka: c.Engine.Kafka, Group: c.Engine.Group, Logic: logic, State: scratch.Table("trial"), CacheBytes: c.Engine.CacheBytes, Advanced: func(int64) {},
		Outputs: func(records []stream.Record) error {
			for i := range records {
				if r := &records[i]; r.Topic == t.setAside.Name {
					trial.noteSetAside(r)
				} else if row, err := readRow(r); err == nil {
					rows[row.ID()] = row
				}
			}
			if len(rows) > maxTrialRows {
				return fmt.Errorf("the job makes over %d rows of these records; try fewer, with --last", maxTrialRows)
			}
			return nil
		},
	}
	for _, extent := range extents {
		run.Sources = append(run.Sources, task.Source{Input: window.InputEvents, Extent: extent})
	}
	if err := run.Do(ctx); err != nil {
		return trial, err
	}
	for _, id := range slices.SortedFunc(maps.Keys(rows), summary.RowID.Compare) {
		if rows[id].Events > 0 {
			trial.Rows = append(trial.Rows, rows[id])
		}
	}
	ledger := logic.Ledger()
	trial.Books, trial.Findings = booksMessage(ledger.Books), settings.Explain(&ledger.Evidence)
	return trial, nil
}

func (t *Trial) noteSetAside(r *stream.Record) {
	if len(t.SetAside) < maxTrialFaults {
		origin, _ := r.ForwardedOrigin()
		reason, _ := r.Header(stream.HeaderReason)
		detail, _ := r.Header(stream.HeaderDetail)
		t.SetAside = append(t.SetAside, Fault{origin, string(reason), string(detail)})
	}
}
