package summary

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/expression"
	"github.com/rekap/rekap/internal/settings"
)

// File is a summary's file.
type File = settings.JobFile[Job, *Job]

// Noun is for File.
func (*Job) Noun() string { return "summary" }

// Names is for File.
func (j *Job) Names() []*string { return []*string{&j.Name, &j.In.Topic, &j.OutTopic} }

// Fill is for File.
func (j *Job) Fill(r *settings.Reader, document ast.Node) {
	top := r.YAML(document, "name", "in", "group_by", "window", "advance", "session", "time_zone", "horizon", "grace", "late", "measures", "emit", "out")
	top.Need("name")
	j.Name = top.Name("name")
	top.Forbid("name", len(j.Name) > maxNameBytes, "is also the SQL table, so it can have up to %d characters", maxNameBytes)
	j.readInput(top.Section("in", "topic", "time", "time_format", "time_zone", "id", "where", "compacted", "debezium"))
	j.readWindows(top)
	columns := j.newColumnNames()
	j.readGroups(top, columns)
	j.readMeasures(top, columns)

	j.OutTopic = j.Name
	if top.Has("out") {
		out := top.Section("out", "topic")
		j.OutTopic = cmp.Or(out.Name("topic"), j.Name)
		out.Forbid("topic", j.OutTopic == j.In.Topic, "is also the input, so the summary would read its own results")
	}
	top.Forbid("name", j.OutTopic == j.In.Topic, "is also the input topic, to which the results would go; choose another name, or give out.topic")
}

func (j *Job) readInput(in *settings.Section) {
	in.Need("topic")
	j.In = Input{
		Topic: in.Name("topic"), Time: j.readPath(in, "time"), ID: j.readPath(in, "id"), Where: j.readExpression(in, "where", expression.Boolean),
		TimeFormat: in.Text("time_format"), TimeZone: in.Zone("time_zone"), Compacted: in.Flag("compacted"),
	}
	in.Forbid("debezium", in.Flag("debezium"), "does not apply to a summary, which would count each revision of a row; "+
		`summarize a topic of events, or count only the inserts with where: op == "c" and paths such as after.amount`)
	for _, key := range []string{"time_format", "time_zone"} {
		in.Forbid(key, !in.Has("time"), "needs in.time, which names the field that it describes")
	}
	if in.Has("time_format") {
		absolute, err := serde.CheckTimeFormat(j.In.TimeFormat)
		in.Forbid("time_format", err != nil, "%v", err)
		in.Forbid("time_format", !absolute && !in.Has("time_zone"), "has no %%z, so its times need in.time_zone, such as Asia/Jakarta or UTC")
	}
}

// readPath takes the forms that an expression has for a name too.
func (j *Job) readPath(s *settings.Section, key string) *expression.Expression {
	if text := s.Text(key); !s.Has(key) || text == serde.RecordKey || strings.HasPrefix(text, "$env[") {
		e := j.readExpression(s, key, expression.Any)
		s.Forbid(key, e != nil && len(e.Slots) != 1 && text != serde.RecordKey, "must name one field")
		return e
	}
	e, err := j.Fields.Field(strings.Split(s.Path(key), "."))
	s.Forbid(key, err != nil, "%v", err)
	return e
}

// readExpression returns nil if the key is missing or wrong.
func (j *Job) readExpression(s *settings.Section, key string, want expression.Type) *expression.Expression {
	if !s.Has(key) {
		return nil
	}
	e, err := j.Fields.Compile(s.Text(key), want)
	s.Forbid(key, err != nil, "%v", err)
	return e
}

func (j *Job) readWindows(top *settings.Section) {
	j.Window, j.Session, j.Zone = top.Duration("window"), top.Duration("session"), top.Zone("time_zone")
	j.Advance, j.Grace, j.Horizon = cmp.Or(top.Duration("advance"), j.Window), top.Duration("grace"), cmp.Or(top.Duration("horizon"), DefaultHorizon)
	if !top.Has("grace") {
		j.Grace = DefaultGrace
	}
	j.SetsLateAside, j.Final = top.Choice("late", "amend", "set-aside") == "set-aside", top.Choice("emit", "updates", "final") == "final"

	for _, key := range []string{"window", "advance", "session", "horizon"} {
		top.Forbid(key, top.Duration(key) == 0, "must be longer than 0s")
	}
	top.Forbid("session", top.Has("window"), "contradicts window; give one of them")
	top.Forbid("advance", !top.Has("window"), "needs window, which is the size of the windows that it moves")
	top.Forbid("advance", j.Advance > j.Window, "is longer than window, so some events would be in no window")
	top.Forbid("advance", j.windowsPerEvent() > MaxWindowsPerEvent, "puts each event in %d windows, and the limit is %d; raise it", j.windowsPerEvent(), MaxWindowsPerEvent)
	top.Forbid("time_zone", !top.Has("window"), "needs window, since only windows follow a clock; the zone of the events' times is in.time_zone")
	top.Forbid("emit", j.Final && !j.IsWindowed(), "cannot be final for running totals, which never end; add window or session")
	top.Forbid("late", j.SetsLateAside && !j.IsWindowed(), "cannot be set-aside for running totals, which never close; add window or session")
}

func (j *Job) windowsPerEvent() int {
	if j.Window == 0 {
		return 1
	}
	return int((j.Window + j.Advance - time.Millisecond) / j.Advance)
}

var hyphenatedName = regexp.MustCompile(`^[\pL_][\pL\pN_.]*(-[\pL\pN_.]+)+$`)

func (j *Job) readGroups(top *settings.Section, columns columnNames) {
	if !top.Has("group_by") {
		key, _ := j.Fields.Compile(serde.RecordKey, expression.Any)
		j.Groups, columns["key"] = []Group{{Name: "key", Value: key}}, "the record's key, by which the job groups without group_by"
		return
	}
	groups := top.Named("group_by", "{shop: shop.id}, or {} for one group")
	top.Forbid("group_by", len(groups.Keys()) > MaxGroups, "has over %d fields", MaxGroups)
	for _, name := range groups.Keys() {
		columns.add(groups, name, "a field of group_by")
		text := groups.Text(name)
		groups.Forbid(name, hyphenatedName.MatchString(text), "is %s, which may be a name or a subtraction; write $env[%[1]q], or put spaces around the minus", text)
		j.Groups = append(j.Groups, Group{Name: name, Value: j.readExpression(groups, name, expression.Any)})
	}
}
