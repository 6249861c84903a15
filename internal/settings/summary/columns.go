package summary

import (
	"slices"
	"strings"
	"unicode"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings"
)

// The fields that rekap adds.
const (
	WindowStart = "window_start"
	WindowEnd   = "window_end"
	// EventsColumn is in the table of a summary that has no count(), so that the sink can tell a row from an older one.
	EventsColumn = "rekap_events"
)

// PostgreSQL would cut a longer name short.
const maxNameBytes = 63

// columnNames says what has each name. They are in lower case, as SQLite ignores case.
type columnNames map[string]string

func (j *Job) newColumnNames() columnNames {
	names := columnNames{EventsColumn: "a column of rekap's own"}
	for _, name := range []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"} {
		names[name] = "a column of PostgreSQL's own"
	}
	if j.IsWindowed() {
		names[WindowStart], names[WindowEnd] = "the start of the window", "the end of the window"
	}
	return names
}

func (c columnNames) add(section *settings.Section, name, what string) {
	section.Forbid(name, name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) || strings.Contains(name, "="),
		"cannot be a column, whose name has 1 to %d bytes, and no = or control character", maxNameBytes)
	other, isTaken := c[strings.ToLower(name)]
	section.Forbid(name, isTaken, "is already the name of %s; choose another", other)
	c[strings.ToLower(name)] = what
}

// Columns are the fields of a result, in order and without values: the groups, the window, the measures.
// A measure's kind is Unknown if its values keep the types that they have in the events.
func (j *Job) Columns() []serde.Field {
	var columns []serde.Field
	for _, group := range j.Groups {
		columns = append(columns, serde.Field{Name: group.Name, Kind: serde.Text})
	}
	if j.IsWindowed() {
		columns = append(columns, serde.Field{Name: WindowStart, Kind: serde.Instant}, serde.Field{Name: WindowEnd, Kind: serde.Instant})
	}
	for _, m := range j.Measures {
		column := serde.Field{Name: m.Name}
		if m.Function == Count || m.Function == Distinct {
			column.Kind = serde.Integer
		} else if m.Numeric {
			column.Kind = serde.Number
		}
		columns = append(columns, column)
	}
	return columns
}

// KeyColumns is how many of the first Columns tell one row from another.
func (j *Job) KeyColumns() int {
	if j.IsWindowed() {
		return len(j.Groups) + 1
	}
	return len(j.Groups)
}

// CountName returns the name of the measure count(), or "".
func (j *Job) CountName() string {
	if i := slices.IndexFunc(j.Measures, func(m Measure) bool { return m.Function == Count && m.Argument == nil }); i >= 0 {
		return j.Measures[i].Name
	}
	return ""
}
