// Package history is the summaries' table: its shape, its rows and its queries.
package history

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// The names are those that Kafka Connect's Flatten transform gives a summary's fields.
const (
	columnDevice    = "data.id_perangkat"
	columnWindow    = "data.jam_window"
	columnCount     = "data.jumlah"
	columnMean      = "data.suhu_rata"
	columnMin       = "data.suhu_min"
	columnMax       = "data.suhu_max"
	columnID        = "event_id"
	columnLastEvent = "occurred_at"
)

var columns = []table.Column{
	{Name: columnDevice, Kind: serde.Text, Alias: "id_perangkat"},
	{Name: columnWindow, Kind: serde.Instant, Alias: "jam_window"},
	{Name: columnCount, Kind: serde.Integer, Alias: "jumlah"},
	{Name: columnMean, Kind: serde.Decimal, Alias: "suhu_rata"},
	{Name: columnMin, Kind: serde.Decimal, Alias: "suhu_min"},
	{Name: columnMax, Kind: serde.Decimal, Alias: "suhu_max"},
	{Name: columnID, Kind: serde.Text, Optional: true},
	{Name: columnLastEvent, Kind: serde.Instant, Optional: true},
}

const keyColumns = 2

// Spec is the table of summaries.
func Spec(name, view string) table.Spec {
	return table.Spec{
		Name: name, View: view, Columns: columns, KeyColumns: keyColumns,
		Owned: true, Index: []string{columnWindow, columnDevice},
	}
}

// IsKey reports whether sorted field names are the key of that table.
func IsKey(fields []string) bool { return slices.Equal(fields, []string{columnDevice, columnWindow}) }

// IsFlattenedKey is IsKey for any delimiter.
func IsFlattenedKey(fields []string) bool {
	if len(fields) != keyColumns {
		return false
	}
	prefix, ok := strings.CutSuffix(fields[0], "id_perangkat")
	return ok && fields[1] == prefix+"jam_window"
}

// Row reads a record of the summary topic, in either format.
func Row(r *stream.Record) (table.Row, error) {
	s, err := ParseSummary(r.Text())
	if err != nil {
		return table.Row{}, err
	}
	lastEvent := ""
	if !s.LastEventAt.IsZero() {
		lastEvent = s.LastEventAt.Format(time.RFC3339Nano)
	}
	row := table.Row{Record: r, Keys: keyColumns, Rising: columnCount, Fields: make([]serde.Field, len(columns))}
	for i, text := range []string{
		s.Device, formatWindow(s.WindowStart), strconv.FormatInt(s.Count, 10),
		s.Mean.Fixed(), s.Min.Fixed(), s.Max.Fixed(), s.ID(), lastEvent,
	} {
		row.Fields[i] = serde.Field{Name: columns[i].Name, Kind: columns[i].Kind, Text: text, Null: text == ""}
	}
	row.Delete = s.Count == 0 && table.IsCorrection(r)
	if row.Delete {
		row.Fields = row.Fields[:keyColumns]
		if span, ok := r.RetractedSpan(); ok {
			row.Span = &span
		}
	}
	return row, nil
}

// ParseSummary also takes the schema wrapper, in which an earlier system had to write for Kafka Connect.
func ParseSummary(text string) (event.Summary, error) {
	s, err := event.ParseSummary(text)
	if err == nil {
		return s, nil
	}
	value, _ := serde.Decode(nil, text) // err already says why the text is no summary
	value, flattenErr := value.Flatten(".")
	fields, fieldsErr := value.Fields()
	if !serde.IsWrapped(text) || flattenErr != nil || fieldsErr != nil {
		return s, err
	}
	flat := map[string]any{}
	for _, field := range fields {
		name := strings.TrimPrefix(field.Name, "data.")
		switch {
		case field.Null:
		case field.Kind == serde.Text || field.Kind == serde.Timestamp:
			flat[name] = field.Text
		case json.Valid([]byte(field.Text)):
			flat[name] = json.RawMessage(field.Text)
		}
	}
	plain, err := json.Marshal(flat)
	if err != nil {
		return s, err
	}
	return event.ParseSummary(string(plain))
}

// formatWindow has a fixed width, so that in a text column it sorts by time.
func formatWindow(start time.Time) string { return start.UTC().Format(time.RFC3339) }
