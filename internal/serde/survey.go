package serde

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rekap/rekap/internal/serde/decimal"
)

const maxSurveyedFields, maxExampleRunes = 1000, 60

// Survey collects the fields of some records, for a person who is about to write a job's file.
type Survey struct {
	// Schemas may be nil.
	Schemas Schemas
	// Fields come in the order in which they were first seen. Overflow means that there are more.
	Fields   []*SurveyedField
	Overflow bool
	// Unreadable counts the values that are no JSON objects, and Fault says what is wrong with one.
	Records, Tombstones, Unreadable int
	Fault                           error

	byPath map[string]*SurveyedField
}

// SurveyedField is one field of a Survey.
type SurveyedField struct {
	// Path is as an expression writes it.
	Path  string
	Types []string
	// Present counts the records in which it is not null.
	Present int
	Example string
}

// Add takes a record's key and value, either of which may be nil. It fails only for an Outage.
func (s *Survey) Add(key, value []byte) error {
	if s.Records++; key != nil {
		if err := s.addKey(string(key)); err != nil {
			return err
		}
	}
	if value == nil {
		s.Tombstones++
		return nil
	}
	decoded, err := Decode(s.Schemas, string(value))
	if err == nil {
		err = decoded.Leaves(func(path FieldPath, field Field) { s.note(path.String(), field) })
	}
	if err != nil {
		s.Unreadable, s.Fault = s.Unreadable+1, err
	}
	return AsOutage(err)
}

func (s *Survey) addKey(key string) error {
	if object, err := Decode(s.Schemas, key); err == nil && object.Shape == ObjectShape {
		_ = object.Leaves(func(path FieldPath, field Field) { // the fields before a fault serve as well
			s.note(append(FieldPath{RecordKey}, path...).String(), field)
		})
		return nil
	}
	field, err := KeyField(s.Schemas, key)
	if err != nil || !utf8.ValidString(field.Text) || strings.Contains(field.Text, "\x00") {
		field = Field{Kind: Bytes, Text: hex.EncodeToString([]byte(key))}
	}
	s.note(RecordKey, field)
	return AsOutage(err)
}

func (s *Survey) note(path string, field Field) {
	known := s.byPath[path]
	if known == nil && len(s.Fields) == maxSurveyedFields {
		s.Overflow = true
		return
	}
	if known == nil {
		if s.byPath == nil {
			s.byPath = map[string]*SurveyedField{}
		}
		known = &SurveyedField{Path: strings.Clone(path)}
		s.Fields, s.byPath[known.Path] = append(s.Fields, known), known
	}
	if field.Null {
		return
	}
	// The greatest value is the same example in whatever order the partitions are read.
	known.Present, known.Example = known.Present+1, max(known.Example, fmt.Sprintf("%.*s", maxExampleRunes, field.Text))
	if name := typeOf(field); !slices.Contains(known.Types, name) {
		known.Types = append(known.Types, name)
	}
}

var kindNames = map[Kind]string{
	Boolean: "boolean", JSON: "list", Bytes: "bytes", Date: "date", TimeOfDay: "time of day", ZonedTime: "time of day", Duration: "duration",
}

func typeOf(field Field) string {
	times := NewTimeReader("", "", time.UTC)
	_, isLocal, notTime := times.Read(field)
	switch _, isNumber := decimal.Parse(field.Text); {
	case field.Kind == JSON && strings.HasPrefix(field.Text, "{"):
		return "object"
	case kindNames[field.Kind] != "":
		return kindNames[field.Kind]
	case field.Kind.IsNumber() && notTime == nil:
		return "number or time"
	case field.Kind.IsNumber():
		return "number"
	case isNumber:
		return "number as text"
	case notTime != nil:
		return "text"
	case isLocal:
		return "time without zone"
	default:
		return "time"
	}
}
