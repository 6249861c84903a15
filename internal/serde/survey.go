package serde

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/serde/decimal"
)

const maxSurveyedFields, maxExampleRunes = 1000, 60

// Survey collects the fields of some records, for a person who is about to write a job's file.
type Survey struct {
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

// Add takes a record's key and value, either of which may be nil. KeyPath is what the key is called.
func (s *Survey) Add(keyPath string, key, value []byte) {
	if s.Records++; key != nil {
		s.note(keyPath, Field{Kind: Text, Text: KeyText(string(key))})
	}
	if value == nil {
		s.Tombstones++
	} else if err := Leaves(string(value), func(path FieldPath, field Field) { s.note(path.String(), field) }); err != nil {
		s.Unreadable, s.Fault = s.Unreadable+1, err
	}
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

func typeOf(field Field) string {
	times := NewTimeReader("", "", time.UTC)
	_, isLocal, notTime := times.Read(field)
	switch _, isNumber := decimal.Parse(field.Text); {
	case field.Kind == Boolean:
		return "boolean"
	case field.Kind == JSON:
		return "list"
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
