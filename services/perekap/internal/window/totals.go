package window

import (
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/perekap/internal/measure"
)

// totals are what a window has counted. Adding to them commutes, so order cannot matter.
type totals struct {
	count       int64
	lastEventAt time.Time
	// figures is nil without events, and in a window that only holds ids.
	figures figures
}

// figures are a job's own part of the totals.
type figures interface {
	// add comes before the event is added to the rest of the totals.
	add(v *Event, before *totals)
	form() form
	pack(buf []byte) []byte
	size() (encoded, memory int)
}

// form says how figures are packed. The values are stored.
type form int64

const (
	// temperaturesForm is the only one in state of version 1.
	temperaturesForm form = iota
	temperaturesWithLastForm
	measuresForm
	noFiguresForm

	formBits = 2
)

func (t *totals) add(v *Event) {
	if t.figures != nil {
		t.figures.add(v, t)
	}
	if t.count++; t.count == 1 || v.at.After(t.lastEventAt) {
		t.lastEventAt = v.at
	}
}

func (t *totals) lastMs() int64 { return t.lastEventAt.UnixMilli() }

func (t *totals) form() form {
	if t.figures == nil {
		return noFiguresForm
	}
	return t.figures.form()
}

func (t *totals) size() (encoded, memory int) {
	if t.figures == nil {
		return 0, 0
	}
	return t.figures.size()
}

func (t *totals) pack(buf []byte) []byte {
	if buf = stream.PackInts(buf, t.count); t.figures != nil {
		buf = t.figures.pack(buf)
	}
	return stream.PackTime(buf, t.lastEventAt)
}

func unpackTotals(u *stream.Unpacker, f form) totals {
	t := totals{count: u.Int()}
	switch f {
	case temperaturesForm, temperaturesWithLastForm:
		t.figures = unpackTemperatures(u, f == temperaturesWithLastForm)
	case measuresForm:
		t.figures = &measures{measure.Unpack(u)}
	case noFiguresForm:
	}
	t.lastEventAt = u.Time()
	return t
}
