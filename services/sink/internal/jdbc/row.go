package jdbc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Row reads a record, or says why it cannot become a row.
func (s *Settings) Row(r *stream.Record) (table.Row, error) {
	row := table.Row{Record: r, Delete: true}
	var values []serde.Field
	if r.Value != nil {
		value, err := serde.Parse(r.Text(), s.plainValue)
		if err != nil {
			return row, fmt.Errorf("the value %w", err)
		}
		row.Delete = value.IsNull()
		if !row.Delete {
			if values, err = (serde.Flattener{Delimiter: s.delimiter, DefaultsReplaceNull: s.valueDefaults}).Fields(value); err != nil {
				return row, fmt.Errorf("the value %w", err)
			}
			row.Replaces = s.replacedPrefixes(value)
		}
	}
	if row.Delete && !s.deletes {
		return row, errors.New("it is a tombstone; set delete.enabled to true if it should delete its row")
	}
	key, err := s.key(r, values)
	if err != nil {
		return row, err
	}
	if i := slices.IndexFunc(key, func(f serde.Field) bool { return f.Null }); i >= 0 {
		return row, fmt.Errorf("its key field %.100q is null", key[i].Name)
	}
	if len(key) == 0 && s.keyMode != keyNone {
		return row, errors.New("its key has no fields")
	}
	// As in Kafka Connect, the key has the column if the value has a field of the same name.
	row.Fields, row.Keys = key, len(key)
	for _, field := range values {
		if serde.IndexOf(key, field.Name) < 0 {
			row.Fields = append(row.Fields, field)
		}
	}
	row.Rising = s.risingField(r, row)
	return row, nil
}

// risingField finds the number of events in a summary's result. It must not fall if the connector has a row for each
// result. With a coarser key, as for a table of each group's latest window, it does.
func (s *Settings) risingField(r *stream.Record, row table.Row) string {
	path, isResult := r.Header(stream.HeaderEventsField)
	if !isResult || !s.upsert {
		return ""
	}
	if history.IsFlattenedKey(s.UpsertsByValue()) {
		return strings.ReplaceAll(string(path), ".", s.delimiter)
	}
	identity := gjson.ParseBytes(r.Key)
	if !identity.IsObject() {
		return ""
	}
	for name := range identity.ForEach {
		if serde.IndexOf(row.Fields[:row.Keys], name.Str) < 0 {
			return ""
		}
	}
	return string(path)
}

// replacedPrefixes makes each member stand for all the columns that are flattened from it. Without
// a schema to list them, a join's side that has become null would keep its old values.
func (s *Settings) replacedPrefixes(value serde.Value) (prefixes []string) {
	if s.delimiter == "" || value.HasStructSchema() {
		return nil
	}
	for name, member := range value.JSON().ForEach {
		if member.Type == gjson.Null || member.IsObject() {
			prefixes = append(prefixes, name.Str+s.delimiter)
		}
	}
	return prefixes
}

func (s *Settings) key(r *stream.Record, values []serde.Field) ([]serde.Field, error) {
	switch s.keyMode {
	case keyKafka:
		return []serde.Field{
			{Name: s.keyFields[0], Kind: serde.Text, Text: r.Topic},
			{Name: s.keyFields[1], Kind: serde.Int32, Text: strconv.Itoa(int(r.Partition))},
			{Name: s.keyFields[2], Kind: serde.Integer, Text: strconv.FormatInt(r.Offset, 10)},
		}, nil
	case keyRecordKey:
		return s.recordKey(r.Key)
	case keyRecordValue:
		return s.pick(values)
	default:
		return nil, nil
	}
}

// recordKey takes a key as a string unless the converter says JSON or, with none named, it is a JSON object that has the key fields.
func (s *Settings) recordKey(key []byte) ([]serde.Field, error) {
	if key == nil {
		return nil, errors.New("it has no key, which pk.mode record_key needs")
	}
	if s.keyConverter != stringConverter {
		parsed, err := serde.Parse(string(key), s.plainKey)
		if s.keyConverter == jsonConverter && err != nil {
			return nil, fmt.Errorf("the key %w; if it is a string, set key.converter to %s", err, stringConverter)
		}
		if declared := s.keyConverter == jsonConverter || parsed.HasSchema(); err == nil && (declared || parsed.JSON().IsObject()) {
			if fields, err := s.jsonKey(parsed); err == nil || declared || len(s.keyFields) != 1 {
				return fields, err
			}
		}
	}
	if len(s.keyFields) != 1 {
		return nil, errors.New("its key is a string, so pk.fields must name one column")
	}
	if !utf8.Valid(key) {
		return nil, errors.New("its key is not UTF-8")
	}
	return []serde.Field{{Name: s.keyFields[0], Kind: serde.Text, Text: string(key)}}, nil
}

func (s *Settings) jsonKey(key serde.Value) ([]serde.Field, error) {
	if key.JSON().Type != gjson.JSON {
		if len(s.keyFields) != 1 {
			return nil, errors.New("its key is a single value, so pk.fields must name one column")
		}
		field, err := key.Field(s.keyFields[0])
		if err != nil {
			return nil, fmt.Errorf("the key %w", err)
		}
		return []serde.Field{field}, nil
	}
	fields, err := serde.Flattener{DefaultsReplaceNull: s.keyDefaults}.Fields(key)
	if err != nil {
		return nil, fmt.Errorf("the key %w", err)
	}
	return s.pick(fields)
}

// pick returns the fields that pk.fields names, or all if it is not set.
func (s *Settings) pick(fields []serde.Field) (key []serde.Field, err error) {
	if len(s.keyFields) == 0 {
		return slices.Clip(fields), nil
	}
	for _, name := range s.keyFields {
		i := serde.IndexOf(fields, name)
		if i < 0 {
			return nil, fmt.Errorf("it lacks the key field %q of pk.fields", name)
		}
		key = append(key, fields[i])
	}
	return key, nil
}
