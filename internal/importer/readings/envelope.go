package readings

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/importer/readings/table"
	"github.com/rekap/rekap/pkg/event"
)

// isEnvelope forgives one missing field, which then makes that line invalid.
func isEnvelope(text string) bool {
	found := 0
	for _, field := range []string{event.FieldID, event.FieldOccurredAt, event.FieldDevice, event.FieldTemperature} {
		if strings.HasPrefix(text, "{") && gjson.Get(text, field).Exists() {
			found++
		}
	}
	return found >= 3
}

// planEnvelopes refuses the flags that would change an envelope, as it goes to Kafka as it is.
func (p *plan) planEnvelopes() error {
	o := &p.options
	namesOther := func(flag, field string) bool { return flag != "" && flag != field && "data."+flag != field }
	for _, flag := range []struct {
		name     string
		conflict bool
		drop     func(*Options)
	}{
		{"--device", o.Device != "", func(o *Options) { o.Device = "" }},
		{"--device-from-name", o.DeviceFromName, func(o *Options) { o.DeviceFromName = false }},
		{"--device-column", namesOther(o.DeviceColumn, event.FieldDevice), func(o *Options) { o.DeviceColumn = "" }},
		{"--time-column", namesOther(o.TimeColumn, event.FieldOccurredAt), func(o *Options) { o.TimeColumn = "" }},
		{"--temp-column", namesOther(o.TempColumn, event.FieldTemperature), func(o *Options) { o.TempColumn = "" }},
		{"--unit", o.Unit != "" && o.Unit != "c", func(o *Options) { o.Unit = "" }},
	} {
		if flag.conflict {
			return needf(flag.drop, "the file holds event envelopes, which state their own device, time and °C; drop %s", flag.name)
		}
	}
	p.note("format: event envelopes")
	if o.Zone != nil || o.Order != 0 {
		p.note("not used: --tz, --day-first, --month-first and --year-first, as envelopes have RFC 3339 times")
	}
	return nil
}

// readEnvelope gives the envelope an id if it has none.
func (p *plan) readEnvelope(record *table.Record, past *history) (row Row, err error) {
	row = Row{Line: record.Line, Envelope: record.JSON}
	if p.source.IsDocument {
		value := jsontext.Value(row.Envelope)
		_ = value.Compact() // it changes nothing on an error, which Parse then names
		row.Envelope = string(value)
	}
	id := gjson.Get(row.Envelope, event.FieldID)
	var before, after string
	text := row.Envelope
	switch members, isObject := strings.CutPrefix(text, "{"); {
	case isObject && id.Raw == "null":
		before, after = text[:id.Index], text[id.Index+len(id.Raw):]
	case isObject && !id.Exists() && strings.HasPrefix(strings.TrimSpace(members), `"`):
		before, after = `{"event_id":`, ","+members
	}
	if before != "" {
		text = before + `"` + strings.Repeat("0", idLength) + `"` + after
	}
	if row.Event, err = event.Parse(text); err != nil {
		return row, err
	}
	if slices.Contains(p.ignored, row.Event.Temperature) {
		return row, errNoReading
	}
	err = cmp.Or(p.options.undecoded(row.Line, row.Event.Device), p.options.undecoded(row.Line, row.Event.ID))
	if err == nil && before != "" {
		err = p.identify(&row, past)
		row.Envelope = before + `"` + row.Event.ID + `"` + after
	}
	return row, err
}
