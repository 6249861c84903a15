// Package results is the table of a declared summary: its shape, its rows and its queries.
package results

import (
	"cmp"
	"strconv"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Preset is safe for concurrent use.
type Preset struct {
	Job *summary.Job
	// Spec has the job's columns, and then one for the number of events if no measure is that.
	Spec table.Spec

	read   func(*stream.Record) (summary.Row, error)
	fields int
	// count is the place of the column with the number of events.
	count int
}

// New returns that of a job.
func New(job *summary.Job) *Preset {
	columns, countName := job.Columns(), cmp.Or(job.CountName(), summary.EventsColumn)
	p := &Preset{Job: job, read: job.RowReader(), fields: len(columns)}
	if job.CountName() == "" {
		columns = append(columns, serde.Field{Name: countName, Kind: serde.Integer})
	}
	p.Spec, p.count = table.Spec{Name: job.Name, KeyColumns: job.KeyColumns(), Owned: true, NullsInKey: true}, serde.IndexOf(columns, countName)
	for i, column := range columns {
		p.Spec.Columns = append(p.Spec.Columns, table.Column{Name: column.Name, Kind: column.Kind, Nullable: column.Kind != serde.Instant && i != p.count})
	}
	return p
}

// Row reads a record of the job's output.
func (p *Preset) Row(r *stream.Record) (table.Row, error) {
	result, err := p.read(r)
	if err != nil {
		return table.Row{}, err
	}
	row := table.Row{Record: r, Fields: p.Job.Values(&result), Keys: p.Spec.KeyColumns, Delete: result.Events == 0, Rising: p.Spec.Columns[p.count].Name}
	for i := range row.Fields {
		if row.Fields[i].Kind == serde.Boolean { // SQLite would make it a number
			row.Fields[i].Kind = serde.Text
		}
	}
	if !row.Delete && p.count == p.fields {
		row.Fields = append(row.Fields, serde.Field{Name: row.Rising, Kind: serde.Integer, Text: strconv.FormatInt(result.Events, 10)})
	}
	return row, nil
}

// Identify says which row a record writes or removes.
func (p *Preset) Identify(r *stream.Record) (id summary.RowID, isRemoved bool, err error) {
	row, err := p.read(r)
	return row.ID(), row.Events == 0, err
}

// Describe is for messages.
func (p *Preset) Describe(id summary.RowID) string {
	if !p.Job.IsWindowed() {
		return p.Job.DescribeKey(id.Key)
	}
	return p.Job.DescribeKey(id.Key) + " at " + summary.FormatTime(time.UnixMilli(id.StartMs))
}

func (p *Preset) key(id summary.RowID) []serde.Field {
	return p.Job.Values(&summary.Row{Key: id.Key, Start: time.UnixMilli(id.StartMs)})
}
