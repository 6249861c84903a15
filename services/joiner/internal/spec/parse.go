package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/services/joiner/internal/field"
)

const maxFileBytes = 64 << 10

// ReadFile returns an error that names the file, the key at fault and the way to mend it.
func ReadFile(path string) (*Join, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	join, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return join, nil
}

// Read takes UTF-8, or UTF-16 with a byte order mark.
func Read(source io.Reader) (*Join, error) {
	text, err := settings.Read(source, maxFileBytes)
	if errors.Is(err, settings.ErrTooLarge) || bytes.ContainsRune(text, 0) {
		return nil, errors.New("this is not a join: a join is a few lines of YAML, saved as UTF-8")
	}
	if err != nil {
		return nil, err
	}
	// Text copied from a page brings no-break spaces, which YAML does not count as spaces.
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(strings.ToValidUTF8(string(text), "\uFFFD")))
	file, err := parser.ParseBytes(text, 0)
	if err != nil {
		return nil, fmt.Errorf("not valid YAML: %s", yaml.FormatError(err, false, false))
	}
	documents := slices.DeleteFunc(file.Docs, func(d *ast.DocumentNode) bool { return d.Body == nil })
	if len(documents) != 1 {
		return nil, fmt.Errorf("it describes %d joins; write one in each file", len(documents))
	}
	r := new(reader)
	join := r.join(r.section("", documents[0].Body, "name", "kind", "type", "left", "right", "out",
		"window", "before", "after", "grace", "idle", "unmatched", "preload", "repartition"))
	return join, r.err
}

func (r *reader) join(top section) *Join {
	out := r.subsection(top, "out", "topic", "format")
	j := &Join{
		Name:     r.name(top, "name", true),
		Kind:     Kind(r.choice(top, "kind", true, string(StreamStream), string(StreamTable), string(StreamGlobal), string(TableTable))),
		Type:     Type(r.choice(top, "type", false, string(InnerJoin), string(LeftJoin), string(OuterJoin))),
		OutTopic: r.name(out, "topic", true), JSON: r.choice(out, "format", false, "pipe", "json") == "json",
		UnmatchedTopic: r.name(top, "unmatched", false),
		Window:         Window{Before: r.duration(top, "before"), After: r.duration(top, "after"), Grace: r.duration(top, "grace")},
		Idle:           r.duration(top, "idle"), Preload: r.flag(top, "preload"), Repartition: r.flag(top, "repartition"),
	}
	if top.has("window") {
		j.Before = r.duration(top, "window")
		j.After = j.Before
	}
	if j.Kind == StreamStream && !top.has("grace") {
		j.Grace = DefaultGrace
	}
	var inputs [2]section
	for _, side := range Sides {
		in := r.subsection(top, side.String(), "topic", "time", "time_format", "time_zone", "key", "versioned")
		j.Inputs[side] = Input{
			Topic: r.name(in, "topic", true), TimeField: r.path(in, "time"), KeyField: r.path(in, "key"), Versioned: r.duration(in, "versioned"),
			TimeZone: r.zone(in, "time_zone"),
		}
		j.Inputs[side].TimeFormat, _ = r.text(in, "time_format", false)
		r.checkInput(j, side, top, in)
		inputs[side] = in
	}
	r.checkTimeFormats(j, inputs)
	r.checkWindow(j, top)
	r.checkOptions(j, top, out)
	return j
}

func (r *reader) checkInput(j *Join, side Side, top, in section) {
	global := j.Kind == StreamGlobal
	r.forbid(in, "versioned", !j.IsTable(side), "is for tables, and this side of a %s join is a stream", j.Kind)
	r.forbid(in, "versioned", global, "does not apply to a global table; use kind: stream-table")
	r.forbid(in, "versioned", j.Inputs[side].Versioned == 0, "must be longer than 0s")
	r.forbid(in, "time", global, "does not apply to a stream-global join, which takes the table as it is now")
	for _, key := range []string{"time_format", "time_zone"} {
		r.forbid(in, key, !in.has("time"), "needs %s.time, which names the field that it describes", side)
	}
	if in.has("key") && !global {
		// A key from a field says nothing about the record's partition.
		r.forbid(top, "repartition", !j.Repartition, "cannot be false when %s.key comes from a field", side)
		j.Repartition = true
	}
}

// checkTimeFormats lets a format go without a zone only where its times meet none but their like.
func (r *reader) checkTimeFormats(j *Join, inputs [2]section) {
	var zoneless [2]bool
	for side, in := range inputs {
		if in.has("time_format") {
			absolute, err := field.CheckFormat(j.Inputs[side].TimeFormat)
			r.forbid(in, "time_format", err != nil, "%v", err)
			zoneless[side] = !absolute && !in.has("time_zone")
		}
	}
	// Idle goes by the wall clock, and a versioned table dates its tombstones by their timestamps.
	j.Zoneless = zoneless[Left] && zoneless[Right] && j.Idle == 0 && j.Inputs[Left].Versioned+j.Inputs[Right].Versioned == 0
	for _, side := range Sides {
		r.forbid(inputs[side], "time_format", zoneless[side] && !j.Zoneless, "has no %%z, so its times need %s.time_zone, such as Asia/Jakarta or UTC", side)
		if j.Zoneless {
			j.Inputs[side].TimeZone = time.UTC
		}
	}
}

func (r *reader) checkWindow(j *Join, top section) {
	for _, key := range []string{"window", "before", "after"} {
		r.forbid(top, key, j.Kind != StreamStream, "is for stream-stream joins; a %s join has no window", j.Kind)
		r.forbid(top, key, key != "window" && top.has("window"), "contradicts window; give window, or before and after")
	}
	switch history := j.Inputs[Right].Versioned; {
	case j.Kind == StreamStream && !top.has("window") && !top.has("before") && !top.has("after"):
		r.fail(top, "window", "is missing; a stream-stream join needs window, or before and after (`rekap advise` helps to choose)")
	case j.Kind == StreamStream && j.Retention() == 0:
		r.fail(top, "window", "and grace are all 0s, so no record would be kept for its partner; raise one of them")
	case j.Kind != StreamStream && j.Grace > 0:
		r.forbid(top, "grace", j.Kind != StreamTable || history == 0, "needs a stream-stream join, or a stream-table join with right.versioned")
		r.forbid(top, "grace", j.Grace >= history, "must be shorter than right.versioned, or the row's version would be gone")
	}
}

func (r *reader) checkOptions(j *Join, top, out section) {
	r.forbid(top, "type", j.Type == OuterJoin && j.IsTable(Right) && !j.IsTable(Left), "cannot be outer in a %s join; use inner or left", j.Kind)
	r.forbid(top, "preload", j.Preload && j.Kind != StreamTable, "is for stream-table joins")
	r.forbid(top, "preload", j.Preload && j.Inputs[Right].Versioned > 0, "contradicts right.versioned, which gives each event the row of its own time")
	r.forbid(top, "repartition", j.Repartition && j.Kind == StreamGlobal, "does not apply to a stream-global join, whose table is everywhere")
	r.forbid(top, "unmatched", j.Kind == TableTable, "does not apply to a table-table join, whose rows never expire")
	r.forbid(top, "idle", j.Idle > 0 && !j.Awaits(Left), "would release nothing; it is for left and outer stream-stream joins, and those with unmatched")

	inputs := []string{j.Inputs[Left].Topic, j.Inputs[Right].Topic}
	r.forbid(out, "topic", slices.Contains(inputs, j.OutTopic), "is also an input, so the join would read its own results")
	r.forbid(top, "unmatched", slices.Contains(append(inputs, j.OutTopic), j.UnmatchedTopic), "needs a topic of its own")
}
