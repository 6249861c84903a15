package window

import (
	"fmt"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/perekap/internal/measure"
)

// declared is the definition of a job in a file.
type declared struct {
	*summary.Job
	plan    *measure.Plan
	schemas serde.Schemas
	picker  *serde.Picker
	// keyPicker finds the fields of the record's key, which belong in keySlots.
	keyPicker *serde.Picker
	keySlots  []int
	// hash changes with anything in the file that decides what becomes of a record.
	hash string
}

func newDeclared(job *summary.Job, schemas serde.Schemas) *declared {
	d := &declared{
		Job: job, plan: measure.NewPlan(job.Measures), schemas: schemas, picker: serde.NewPicker(schemas, job.Fields.Paths),
		hash: strconv.FormatUint(xxh3.HashString(fmt.Sprint(job.Shape(), job.Rules(), job.Fields.Paths)), 36),
	}
	if at := job.In.Time; at != nil && len(at.Slots) == 1 && job.Fields.IsReadOnce(at.Slots[0]) {
		d.picker.OnlyAsTime(at.Slots[0])
	}
	var inKey []serde.FieldPath
	for slot, path := range job.Fields.Paths {
		if len(path) > 1 && path[0] == serde.RecordKey {
			inKey, d.keySlots = append(inKey, path[1:]), append(d.keySlots, slot)
		}
	}
	d.keyPicker = serde.NewPicker(schemas, inKey)
	return d
}

func (d *declared) needsRegistry(r *stream.Record) bool {
	return serde.IsFramed(r.Text()) || (d.Fields.UsesKey || len(d.keySlots) > 0) && serde.IsFramed(r.KeyText())
}

func (d *declared) newReader() func(*stream.Record, time.Time, *Event) { return newEventReader(d).read }

func (d *declared) newFigures() figures { return &measures{d.plan.New()} }

func (d *declared) row(key string, start, end time.Time, t *totals) summary.Row {
	row := summary.Row{Key: key, Start: start, End: end, Events: t.count}
	if m, ok := t.figures.(*measures); ok {
		row.Measures = d.plan.Results(m.Figures, t.count)
	}
	return row
}

func (d *declared) record(key string, start, end time.Time, t *totals) stream.Record {
	return d.Record(new(d.row(key, start, end, t)))
}

// measures are a declared job's figures.
type measures struct{ measure.Figures }

func (m *measures) add(v *Event, _ *totals)     { m.Add(v.values, v.at) }
func (*measures) form() form                    { return measuresForm }
func (m *measures) pack(buf []byte) []byte      { return m.Pack(buf) }
func (m *measures) size() (encoded, memory int) { return m.Size() }
