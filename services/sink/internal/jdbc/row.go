package jdbc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/debezium"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/table"
	"github.com/rekap/rekap/services/sink/internal/transform"
)

// Rows returns the function that reads a record, or says why it cannot become a row. Its error may be transform.ErrDropped or a serde.Outage.
func (s *Settings) Rows(in database.Location) func(*stream.Record) (table.Row, error) {
	return func(r *stream.Record) (table.Row, error) {
		row := table.Row{Record: r}
		record, err := s.transform(r)
		if err == nil {
			err = s.fill(&row, record)
		}
		if err != nil {
			return row, err
		}
		row.Rising, row.Replaces = s.risingField(r, row), record.Flattened
		if slices.ContainsFunc(row.Fields, table.MayBePlain) { // it keeps the whole record in memory
			row.Plain = func(column string) (serde.Field, bool) { return s.plainField(record, column, in) }
		}
		if s.unquoted {
			row.Rising = s.columnName(row.Rising, in)
			for i := range row.Fields {
				row.Fields[i].Name = s.columnName(row.Fields[i].Name, in)
			}
			for i := range row.Replaces {
				row.Replaces[i] = s.columnName(row.Replaces[i], in)
			}
		}
		return row, nil
	}
}

func (s *Settings) transform(r *stream.Record) (record *transform.Record, err error) {
	record = &transform.Record{Source: r, Topic: r.Topic}
	if record.Value, err = s.Value.decode(r.Value, r.Text()); err != nil {
		return nil, fmt.Errorf("the value %w", err)
	}
	if s.keyMode == keyRecordKey || s.transforms.ReadsKey {
		if record.Key, err = s.decodeKey(r); err != nil {
			return nil, err
		}
	}
	if err := s.transforms.Apply(record); err != nil || !s.isDebezium {
		return record, err
	}
	if err = transform.Unwrap(record); err == nil && record.Value.IsNull() && !s.deletes {
		err = transform.ErrDropped // as that class does
	}
	return record, err
}

// decodeKey takes a key without a converter for a string, unless it is a JSON object or has a schema.
func (s *Settings) decodeKey(r *stream.Record) (serde.Value, error) {
	key, err := s.Key.decode(r.Key, r.KeyText())
	switch isStructured := err == nil && (key.Shape == serde.ObjectShape || key.Type != nil); {
	case r.Key != nil && !s.Key.isNamed && !isStructured && !serde.IsFramed(r.KeyText()):
		return serde.Value{Shape: serde.StringShape, Text: r.KeyText()}, nil
	case err != nil && s.Key.single == nil && !serde.IsFramed(r.KeyText()):
		return key, fmt.Errorf("the key %w; if it is a string, set key.converter to %s", err, stringConverter)
	case err != nil:
		return key, fmt.Errorf("the key %w", err)
	default:
		return key, nil
	}
}

func (s *Settings) fill(row *table.Row, record *transform.Record) (err error) {
	var values []serde.Field
	if row.Delete = record.Value.IsNull(); row.Delete && !s.deletes {
		return errors.New("it is a tombstone; set delete.enabled to true if it should delete its row")
	} else if !row.Delete {
		record.Value = s.withoutUnwanted(record)
		if values, err = record.Value.Fields(); err != nil {
			return fmt.Errorf("the value %w", err)
		}
	}
	key, err := s.key(record, values)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(key, func(f serde.Field) bool { return f.Null }); i >= 0 {
		return fmt.Errorf("its key field %.100q is null", key[i].Name)
	}
	if len(key) == 0 && s.keyMode != keyNone {
		return errors.New("its key has no fields")
	}
	// As in Kafka Connect, the key has the column if the value has a field of the same name.
	values = slices.DeleteFunc(values, func(f serde.Field) bool { return serde.IndexOf(key, f.Name) >= 0 })
	row.Fields, row.Keys = slices.Insert(values, 0, key...), len(key)
	return nil
}

// withoutUnwanted also leaves out what Debezium could not read since it did not change, so that the column keeps its value.
func (s *Settings) withoutUnwanted(record *transform.Record) serde.Value {
	isIn := func(list []string, name string) bool {
		return slices.Contains(list, name) || s.isDebezium && len(list) > 0 && slices.Contains(list, record.Topic+":"+name)
	}
	isUnwanted := func(member serde.Value) bool {
		isKey := s.keyMode == keyRecordValue && (len(s.keyFields) == 0 || slices.Contains(s.keyFields, member.Name))
		isLeftOut := len(s.included) > 0 && !isIn(s.included, member.Name) || isIn(s.excluded, member.Name)
		return !isKey && (isLeftOut || s.upsert && debezium.IsUnavailable(&member))
	}
	if value := &record.Value; value.Shape == serde.ObjectShape && slices.ContainsFunc(value.Items, isUnwanted) {
		return value.WithItems(slices.DeleteFunc(slices.Clone(value.Items), isUnwanted))
	}
	return record.Value
}

// plainField returns the number or the bytes that Kafka Connect's sink stores for a logical type that it does not know.
func (s *Settings) plainField(record *transform.Record, column string, in database.Location) (serde.Field, bool) {
	for _, member := range slices.Concat(record.Key.Items, record.Value.Items) {
		isPlain := member.Shape == serde.NumberShape || member.Shape == serde.BytesShape
		if s.columnName(member.Name, in) == column && isPlain && member.Type != nil && !member.Type.IsKnownToConnect() {
			member.Type = &serde.Type{Plain: member.Type.Plain}
			field, err := member.Field(column)
			return field, err == nil
		}
	}
	return serde.Field{}, false
}

// risingField finds the number of events in a summary's result. It must not fall if the connector has a row for each
// result. With a coarser key, as for a table of each group's latest window, it does.
func (s *Settings) risingField(r *stream.Record, row table.Row) string {
	path, isResult := r.Header(stream.HeaderEventsField)
	if !isResult || !s.upsert {
		return ""
	}
	if history.IsFlattenedKey(s.UpsertsByValue()) {
		return strings.ReplaceAll(string(path), ".", s.transforms.Delimiter)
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

func (s *Settings) key(record *transform.Record, values []serde.Field) ([]serde.Field, error) {
	switch s.keyMode {
	case keyKafka:
		return []serde.Field{
			{Name: s.keyFields[0], Kind: serde.Text, Text: record.Topic},
			{Name: s.keyFields[1], Kind: serde.Int32, Text: strconv.Itoa(int(record.Source.Partition))},
			{Name: s.keyFields[2], Kind: serde.Integer, Text: strconv.FormatInt(record.Source.Offset, 10)},
		}, nil
	case keyRecordKey:
		return s.recordKey(record)
	case keyRecordValue:
		return s.pick(values)
	default:
		return nil, nil
	}
}

func (s *Settings) recordKey(record *transform.Record) ([]serde.Field, error) {
	key := record.Key
	// Without a converter, an object that lacks the one key field is a string after all.
	if !s.Key.isNamed && key.Shape == serde.ObjectShape && key.Text != "" && len(s.keyFields) == 1 && key.Index(s.keyFields[0]) < 0 {
		key = serde.Value{Shape: serde.StringShape, Text: record.Source.KeyText()}
	}
	switch {
	case key.IsNull():
		return nil, fmt.Errorf("it has no key, which %s record_key needs", s.keyModeSetting)
	case key.Shape >= serde.ArrayShape:
	case len(s.keyFields) != 1:
		return nil, fmt.Errorf("its key is a string or a single value, so %s must name one column", s.keyFieldsSetting)
	case key.Shape == serde.StringShape && !utf8.ValidString(key.Text):
		return nil, errors.New("its key is not UTF-8")
	default:
		key.Name = s.keyFields[0]
		key = serde.Value{Shape: serde.ObjectShape, Items: []serde.Value{key}}
	}
	fields, err := key.Fields()
	if err != nil {
		return nil, fmt.Errorf("the key %w", err)
	}
	return s.pick(fields)
}

// pick returns the fields that pk.fields names, or all if it is not set.
func (s *Settings) pick(fields []serde.Field) (key []serde.Field, err error) {
	if len(s.keyFields) == 0 {
		return slices.Clone(fields), nil
	}
	for _, name := range s.keyFields {
		i := serde.IndexOf(fields, name)
		if i < 0 {
			return nil, fmt.Errorf("it lacks the key field %q of %s", name, s.keyFieldsSetting)
		}
		key = append(key, fields[i])
	}
	return key, nil
}
