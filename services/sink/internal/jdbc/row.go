package jdbc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Row reads a record, or says why it cannot become a row.
func (s *Settings) Row(r *stream.Record) (table.Row, error) {
	row := table.Row{Record: r, Delete: true}
	var values []table.Field
	if r.Value != nil {
		value, err := parse(r.Text(), s.plainValue)
		if err != nil {
			return row, fmt.Errorf("the value %w", err)
		}
		if row.Delete = value.isNull(); !row.Delete {
			if values, err = value.fields(s.delimiter, s.valueDefaults); err != nil {
				return row, fmt.Errorf("the value %w", err)
			}
			row.Replaces = value.replaces(s.delimiter)
		}
	}
	if row.Delete && !s.deletes {
		return row, errors.New("it is a tombstone; set delete.enabled to true if it should delete its row")
	}
	key, err := s.key(r, values)
	if err != nil {
		return row, err
	}
	if i := slices.IndexFunc(key, func(f table.Field) bool { return f.Null }); i >= 0 {
		return row, fmt.Errorf("its key field %.100q is null", key[i].Name)
	}
	if len(key) == 0 && s.keyMode != keyNone {
		return row, errors.New("its key has no fields")
	}
	// As in Kafka Connect, the key has the column if the value has a field of the same name.
	row.Fields, row.Keys = key, len(key)
	for _, field := range values {
		if indexOf(key, field.Name) < 0 {
			row.Fields = append(row.Fields, field)
		}
	}
	return row, nil
}

func (s *Settings) key(r *stream.Record, values []table.Field) ([]table.Field, error) {
	switch s.keyMode {
	case keyKafka:
		return []table.Field{
			{Name: s.keyFields[0], Kind: table.Text, Text: r.Topic},
			{Name: s.keyFields[1], Kind: table.Int32, Text: strconv.Itoa(int(r.Partition))},
			{Name: s.keyFields[2], Kind: table.Integer, Text: strconv.FormatInt(r.Offset, 10)},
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
func (s *Settings) recordKey(key []byte) ([]table.Field, error) {
	if key == nil {
		return nil, errors.New("it has no key, which pk.mode record_key needs")
	}
	if s.keyConverter != stringConverter {
		parsed, err := parse(string(key), s.plainKey)
		if s.keyConverter == jsonConverter && err != nil {
			return nil, fmt.Errorf("the key %w; if it is a string, set key.converter to %s", err, stringConverter)
		}
		if declared := s.keyConverter == jsonConverter || parsed.schema.IsObject(); err == nil && (declared || parsed.json.IsObject()) {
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
	return []table.Field{{Name: s.keyFields[0], Kind: table.Text, Text: string(key)}}, nil
}

func (s *Settings) jsonKey(key value) ([]table.Field, error) {
	if key.json.Type != gjson.JSON {
		if len(s.keyFields) != 1 {
			return nil, errors.New("its key is a single value, so pk.fields must name one column")
		}
		field, err := key.field(s.keyFields[0])
		if err != nil {
			return nil, fmt.Errorf("the key %w", err)
		}
		return []table.Field{field}, nil
	}
	fields, err := key.fields("", s.keyDefaults)
	if err != nil {
		return nil, fmt.Errorf("the key %w", err)
	}
	return s.pick(fields)
}

// pick returns the fields that pk.fields names, or all if it is not set.
func (s *Settings) pick(fields []table.Field) (key []table.Field, err error) {
	if len(s.keyFields) == 0 {
		return slices.Clip(fields), nil
	}
	for _, name := range s.keyFields {
		i := indexOf(fields, name)
		if i < 0 {
			return nil, fmt.Errorf("it lacks the key field %q of pk.fields", name)
		}
		key = append(key, fields[i])
	}
	return key, nil
}

func indexOf(fields []table.Field, name string) int {
	return slices.IndexFunc(fields, func(f table.Field) bool { return f.Name == name })
}
