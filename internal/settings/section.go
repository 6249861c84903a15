package settings

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/goccy/go-yaml/ast"
)

// Reader collects the errors of one file's or request's settings, so that its caller can read on after each.
type Reader struct{ errs []error }

// First returns the first error. In a file, later ones often follow from it.
func (r *Reader) First() error { return cmp.Or(r.errs...) }

// All joins the errors.
func (r *Reader) All() error { return errors.Join(r.errs...) }

// KeyError is an error about one key.
type KeyError struct {
	Key string
	Err error
}

func (e KeyError) Error() string { return e.Err.Error() }
func (e KeyError) Unwrap() error { return e.Err }

// KeyErrors takes apart errors that were joined. One that is about no key has an empty Key.
func KeyErrors(err error) (all []KeyError) {
	switch parts := err.(type) { //nolint:errorlint // each level counts
	case nil:
	case KeyError:
		all = append(all, parts)
	case interface{ Unwrap() []error }:
		for _, part := range parts.Unwrap() {
			all = append(all, KeyErrors(part)...)
		}
	default:
		all = append(all, KeyError{Err: err})
	}
	return all
}

// Section is one level of keys and values. A value is the text that was written, so that 007 stays 007.
type Section struct {
	reader *Reader
	// prefix is empty, or the section's key and a dot.
	prefix  string
	entries map[string]entry
	// keys are in the order in which they were written.
	keys []string
	// asked are the keys that the caller has read, whether or not they are there.
	asked []string
	// blank are the properties that were written with an empty value.
	blank []string
}

type entry struct {
	text    string
	isPlain bool
	// line and node are set for YAML.
	line int
	node ast.Node
}

// Properties reads flat settings, in which an empty value counts as none, as in Kafka Connect.
func (r *Reader) Properties(values map[string]string) *Section {
	s := &Section{reader: r, entries: map[string]entry{}}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if values[key] != "" {
			s.keys, s.entries[key] = append(s.keys, key), entry{text: values[key], isPlain: true}
		} else {
			s.blank = append(s.blank, key)
		}
	}
	return s
}

// Has reports whether the key is there.
func (s *Section) Has(key string) bool {
	_, ok := s.entries[key]
	return ok
}

// Fail records an error whose words complete a sentence about the key.
func (s *Section) Fail(key, format string, args ...any) {
	s.record(key, fmt.Errorf("%s%s %w", s.prefix, key, fmt.Errorf(format, args...)))
}

// Forbid fails a key if it is there and the condition holds.
func (s *Section) Forbid(key string, condition bool, format string, args ...any) {
	if condition && s.Has(key) {
		s.Fail(key, format, args...)
	}
}

// Require records an error unless the condition holds, whether or not the key is there. The words follow the key and a colon.
func (s *Section) Require(key string, holds bool, format string, args ...any) {
	if !holds {
		s.record(key, fmt.Errorf("%s%s: %w", s.prefix, key, fmt.Errorf(format, args...)))
	}
}

func (s *Section) record(key string, err error) {
	if line := s.entries[key].line; line > 0 {
		err = fmt.Errorf("line %d: %w", line, err)
	}
	s.reader.errs = append(s.reader.errs, KeyError{s.prefix + key, err})
}

// Need fails each of the keys that is missing.
func (s *Section) Need(keys ...string) {
	for _, key := range keys {
		if !s.Has(key) {
			s.Fail(key, "is missing")
		}
	}
}

// Text returns "" for a key that is not there.
func (s *Section) Text(key string) string {
	s.asked = append(s.asked, key)
	s.Forbid(key, !s.entries[key].isPlain, "needs one plain value; one that starts with a sign such as ! or [ goes in single quotes")
	return s.entries[key].text
}

// IsWritten is Has that also counts a property with an empty value.
func (s *Section) IsWritten(key string) bool { return s.Has(key) || slices.Contains(s.blank, key) }

// TextOr is for a property whose empty value means something.
func (s *Section) TextOr(key, unset string) string {
	if text := s.Text(key); s.IsWritten(key) {
		return text
	}
	return unset
}

// Ignore keeps keys from being Unknown. One that ends in * is a prefix.
func (s *Section) Ignore(keys ...string) { s.asked = append(s.asked, keys...) }

// List splits a value at its commas.
func (s *Section) List(key string) (items []string) {
	for item := range strings.SplitSeq(s.Text(key), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Choice returns the choice that the value names, in any case. The first is the default.
func (s *Section) Choice(key string, choices ...string) string {
	text := strings.TrimSpace(s.Text(key))
	if i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(text, choice) }); i >= 0 {
		return choices[i]
	}
	isBlankProperty := text == "" && s.entries[key].node == nil
	s.Forbid(key, !isBlankProperty, "is %.100q%s; it must be one of %s", text, Hint(text, choices), strings.Join(choices, ", "))
	return choices[0]
}

// Flag is false by default.
func (s *Section) Flag(key string) bool { return s.Choice(key, "false", "true") == "true" }

// Unknown yields each key that was neither read nor is among the known, and " (did you mean …?)" if one of those is near.
// A known key that ends in * is a prefix.
func (s *Section) Unknown(known ...string) iter.Seq2[string, string] {
	known = slices.Concat(s.asked, known)
	return func(yield func(key, hint string) bool) {
		for _, key := range s.keys {
			if !Matches(key, known...) && !yield(key, Hint(key, known)) {
				return
			}
		}
	}
}

// Matches reports whether a key is one of the patterns, or starts with what one has before a final *.
func Matches(key string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isOpen := strings.CutSuffix(pattern, "*")
		return key == pattern || isOpen && strings.HasPrefix(key, prefix)
	})
}

// Hint returns " (did you mean …?)" if one of the known names is near, or "".
func Hint(name string, known []string) string {
	if nearest := Nearest(name, known); nearest != "" {
		return " (did you mean " + nearest + "?)"
	}
	return ""
}

// Nearest returns the known name of which a name may be a misspelling, or "".
func Nearest(name string, known []string) (nearest string) {
	const mostEdits = 2
	fewest := min(mostEdits, len(name)/2) + 1
	for _, candidate := range known {
		if len(name) > len(candidate)+mostEdits { // which also spares the work on a huge name
			continue
		}
		if edits := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); edits < fewest {
			nearest, fewest = candidate, edits
		}
	}
	return nearest
}
