package event

import (
	"strings"
	"time"
)

// Parse reads an event's envelope, or returns an *InvalidError. Unknown fields
// are allowed, and so is the wrapping of Kafka Connect's JsonConverter.
// The event may share memory with text, and is not yet validated.
//
// With an error, the event has the fields that could be read, so that a report
// can name its device. Check that with ValidateDevice first.
func Parse(text string) (Event, error) {
	if len(text) > MaxBytes {
		e, _ := parseAny(text[:MaxBytes])
		return e, invalid("", "has %d bytes; the limit is %d", len(text), MaxBytes)
	}
	if e, ok := parseCompact(text); ok {
		return e, nil
	}
	e, err := parseAny(text)
	if err != nil {
		if envelope, ok := unwrap(text); ok {
			return parseAny(envelope)
		}
	}
	return e, err
}

func parseAny(text string) (Event, error) {
	fields, err := readFields(text, FieldID, FieldOccurredAt, FieldDevice, FieldTemperature)
	fields.err = err // broken JSON is the first error, and what stands before the break is still read
	e := Event{
		ID:          fields.text(FieldID),
		OccurredAt:  fields.time(FieldOccurredAt),
		Device:      fields.text(FieldDevice),
		Temperature: fields.temperature(FieldTemperature),
	}
	return e, fields.err
}

// parseCompact reads the spelling that AppendJSON and most producers write,
// without allocating. It gives up on anything else and leaves that to parseAny.
func parseCompact(text string) (e Event, ok bool) {
	var occurredAt string
	if e.ID, text, ok = cutPlainString(text, `{"event_id":"`); !ok {
		return e, false
	}
	if occurredAt, text, ok = cutPlainString(text, `,"occurred_at":"`); !ok {
		return e, false
	}
	if e.Device, text, ok = cutPlainString(text, `,"data":{"id_perangkat":"`); !ok {
		return e, false
	}
	if text, ok = strings.CutPrefix(text, `,"suhu_c":`); !ok {
		return e, false
	}
	if text, ok = strings.CutSuffix(text, `}}`); !ok || len(text) > maxNumberLength {
		return e, false
	}
	if e.Temperature, ok = parsePlain(text); !ok || !isJSONDecimal(text) {
		return e, false
	}
	at, err := time.Parse(time.RFC3339, occurredAt)
	e.OccurredAt = at.UTC()
	return e, err == nil
}

// cutPlainString takes prefix, then ASCII without escapes up to the closing quote.
func cutPlainString(text, prefix string) (value, rest string, ok bool) {
	if text, ok = strings.CutPrefix(text, prefix); !ok {
		return "", "", false
	}
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"':
			return text[:i], text[i+1:], true
		case c < ' ' || c > '~' || c == '\\':
			return "", "", false
		}
	}
	return "", "", false
}

// isJSONDecimal rules out what parsePlain takes and JSON does not: "01" and "1.".
func isJSONDecimal(text string) bool {
	text = strings.TrimPrefix(text, "-")
	leadingZero := len(text) > 1 && text[0] == '0' && text[1] != '.'
	return !leadingZero && text[len(text)-1] != '.'
}
