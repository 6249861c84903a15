package spec

import (
	"slices"
	"time"

	"github.com/goccy/go-yaml/ast"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings"
)

// File is a join's file.
type File = settings.JobFile[Join, *Join]

// Noun is for File.
func (*Join) Noun() string { return "join" }

// Names is for File.
func (j *Join) Names() []*string {
	return []*string{&j.Name, &j.Inputs[Left].Topic, &j.Inputs[Right].Topic, &j.OutTopic, &j.UnmatchedTopic}
}

// Fill is for File.
func (j *Join) Fill(r *settings.Reader, document ast.Node) {
	*j = *readJoin(r.YAML(document, "name", "kind", "type", "left", "right", "out",
		"window", "before", "after", "grace", "idle", "unmatched", "preload", "repartition"))
}

func readJoin(top *settings.Section) *Join {
	out := top.Section("out", "topic", "format")
	top.Need("name", "kind")
	out.Need("topic")
	j := &Join{
		Name:     top.Name("name"),
		Kind:     Kind(top.Choice("kind", string(StreamStream), string(StreamTable), string(StreamGlobal), string(TableTable))),
		Type:     Type(top.Choice("type", string(InnerJoin), string(LeftJoin), string(OuterJoin))),
		OutTopic: out.Name("topic"), JSON: out.Choice("format", "pipe", "json") == "json",
		UnmatchedTopic: top.Name("unmatched"),
		Window:         Window{Before: top.Duration("before"), After: top.Duration("after"), Grace: top.Duration("grace")},
		Idle:           top.Duration("idle"), Preload: top.Flag("preload"), Repartition: top.Flag("repartition"),
	}
	if top.Has("window") {
		j.Before = top.Duration("window")
		j.After = j.Before
	}
	if j.Kind == StreamStream && !top.Has("grace") {
		j.Grace = DefaultGrace
	}
	var inputs [2]*settings.Section
	for _, side := range Sides {
		in := top.Section(side.String(), "topic", "time", "time_format", "time_zone", "key", "versioned", "debezium")
		in.Need("topic")
		j.Inputs[side] = Input{
			Topic: in.Name("topic"), TimeField: in.Path("time"), KeyField: in.Path("key"), Versioned: in.Duration("versioned"),
			TimeZone: in.Zone("time_zone"), Debezium: in.Flag("debezium"),
		}
		j.Inputs[side].TimeFormat = in.Text("time_format")
		checkInput(j, side, top, in)
		inputs[side] = in
	}
	checkTimeFormats(j, inputs)
	checkWindow(j, top)
	checkOptions(j, top, out)
	return j
}

func checkInput(j *Join, side Side, top, in *settings.Section) {
	global := j.Kind == StreamGlobal
	in.Forbid("versioned", !j.IsTable(side), "is for tables, and this side of a %s join is a stream", j.Kind)
	in.Forbid("versioned", global, "does not apply to a global table; use kind: stream-table")
	in.Forbid("versioned", j.Inputs[side].Versioned == 0, "must be longer than 0s")
	in.Forbid("time", global, "does not apply to a stream-global join, which takes the table as it is now")
	for _, key := range []string{"time_format", "time_zone"} {
		in.Forbid(key, !in.Has("time"), "needs %s.time, which names the field that it describes", side)
	}
	if in.Has("key") && !global {
		// A key from a field says nothing about the record's partition.
		top.Forbid("repartition", !j.Repartition, "cannot be false when %s.key comes from a field", side)
		j.Repartition = true
	}
	if j.Inputs[side].Debezium && !global {
		top.Forbid("repartition", !j.Repartition, "cannot be false with %s.debezium, since Debezium partitions by the whole key and not by its value", side)
		j.Repartition = true
	}
}

// checkTimeFormats lets a format go without a zone only where its times meet none but their like.
func checkTimeFormats(j *Join, inputs [2]*settings.Section) {
	var zoneless [2]bool
	for side, in := range inputs {
		if in.Has("time_format") {
			absolute, err := serde.CheckTimeFormat(j.Inputs[side].TimeFormat)
			in.Forbid("time_format", err != nil, "%v", err)
			zoneless[side] = !absolute && !in.Has("time_zone")
		}
	}
	// Idle relies on the wall clock, and a versioned table dates its tombstones by their timestamps.
	j.Zoneless = zoneless[Left] && zoneless[Right] && j.Idle == 0 && j.Inputs[Left].Versioned+j.Inputs[Right].Versioned == 0
	for _, side := range Sides {
		inputs[side].Forbid("time_format", zoneless[side] && !j.Zoneless, "has no %%z, so its times need %s.time_zone, such as Asia/Jakarta or UTC", side)
		if j.Zoneless {
			j.Inputs[side].TimeZone = time.UTC
		}
	}
}

func checkWindow(j *Join, top *settings.Section) {
	for _, key := range []string{"window", "before", "after"} {
		top.Forbid(key, j.Kind != StreamStream, "is for stream-stream joins; a %s join has no window", j.Kind)
		top.Forbid(key, key != "window" && top.Has("window"), "contradicts window; give window, or before and after")
	}
	switch history := j.Inputs[Right].Versioned; {
	case j.Kind == StreamStream && !top.Has("window") && !top.Has("before") && !top.Has("after"):
		top.Fail("window", "is missing; a stream-stream join needs window, or before and after (`rekap advise` helps to choose)")
	case j.Kind == StreamStream && j.Retention() == 0:
		top.Fail("window", "and grace are all 0s, so no record would be kept for its partner; raise one of them")
	case j.Kind != StreamStream && j.Grace > 0:
		top.Forbid("grace", j.Kind != StreamTable || history == 0, "needs a stream-stream join, or a stream-table join with right.versioned")
		top.Forbid("grace", j.Grace >= history, "must be shorter than right.versioned, or the row's version would be gone")
	}
}

func checkOptions(j *Join, top, out *settings.Section) {
	top.Forbid("type", j.Type == OuterJoin && j.IsTable(Right) && !j.IsTable(Left), "cannot be outer in a %s join; use inner or left", j.Kind)
	top.Forbid("preload", j.Preload && j.Kind != StreamTable, "is for stream-table joins")
	top.Forbid("preload", j.Preload && j.Inputs[Right].Versioned > 0, "contradicts right.versioned, which gives each event the row of its own time")
	top.Forbid("repartition", j.Repartition && j.Kind == StreamGlobal, "does not apply to a stream-global join, whose table is everywhere")
	top.Forbid("unmatched", j.Kind == TableTable, "does not apply to a table-table join, whose rows never expire")
	top.Forbid("idle", j.Idle > 0 && !j.Awaits(Left), "would release nothing; it is for left and outer stream-stream joins, and those with unmatched")

	inputs := []string{j.Inputs[Left].Topic, j.Inputs[Right].Topic}
	out.Forbid("topic", slices.Contains(inputs, j.OutTopic), "is also an input, so the join would read its own results")
	top.Forbid("unmatched", slices.Contains(append(inputs, j.OutTopic), j.UnmatchedTopic), "needs a topic of its own")
}
