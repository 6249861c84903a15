package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/internal/serde/timespan"
)

// Sums of windows and times must not overflow.
const longestDuration = 20 * 365 * timespan.Day

// reader takes values from the YAML tree as the text that was written, so that
// 007 stays 007. It keeps the first fault.
type reader struct{ err error }

type section struct {
	// prefix is empty, or the section's key and a dot.
	prefix  string
	entries map[string]*ast.MappingValueNode
}

func (s section) has(key string) bool { return s.entries[key] != nil }

func (r *reader) fail(s section, key, format string, args ...any) {
	if r.err != nil {
		return
	}
	r.err = fmt.Errorf("%s%s %s", s.prefix, key, fmt.Sprintf(format, args...))
	if s.has(key) {
		r.err = fmt.Errorf("line %d: %w", s.entries[key].Key.GetToken().Position.Line, r.err)
	}
}

// forbid refuses a key if it is there and the condition holds.
func (r *reader) forbid(s section, key string, condition bool, format string, args ...any) {
	if condition && s.has(key) {
		r.fail(s, key, format, args...)
	}
}

func (r *reader) section(prefix string, node ast.Node, known ...string) section {
	s := section{prefix: prefix, entries: map[string]*ast.MappingValueNode{}}
	mapping, ok := node.(*ast.MappingNode)
	if !ok {
		r.fail(s, known[0], "is missing; write keys and values, such as {%s: …}", known[0])
		return s
	}
	for _, entry := range mapping.Values {
		key := entry.Key.GetToken().Value
		s.entries[key] = entry
		r.forbid(s, key, !slices.Contains(known, key), "is not a known key; the keys here are %s", strings.Join(known, ", "))
	}
	return s
}

func (r *reader) subsection(parent section, key string, known ...string) section {
	var node ast.Node
	if parent.has(key) {
		node = parent.entries[key].Value
	}
	return r.section(key+".", node, known...)
}

func (r *reader) text(s section, key string, required bool) (text string, given bool) {
	if !s.has(key) {
		if required {
			r.fail(s, key, "is missing")
		}
		return "", false
	}
	switch value := s.entries[key].Value.(type) {
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		return value.GetToken().Value, true
	default:
		r.fail(s, key, "needs one plain value")
		return "", false
	}
}

func (r *reader) name(s section, key string, required bool) string {
	text, given := r.text(s, key, required)
	if err := stream.CheckName(text); given && err != nil {
		r.fail(s, key, "is wrong: %v", err)
	}
	return text
}

// choice returns the first choice if the key is left out.
func (r *reader) choice(s section, key string, required bool, choices ...string) string {
	text, given := r.text(s, key, required)
	if !given {
		return choices[0]
	}
	r.forbid(s, key, !slices.Contains(choices, strings.ToLower(text)), "is %q; it must be one of %s", text, strings.Join(choices, ", "))
	return strings.ToLower(text)
}

func (r *reader) flag(s section, key string) bool {
	return r.choice(s, key, false, "false", "true") == "true"
}

func (r *reader) duration(s section, key string) time.Duration {
	text, given := r.text(s, key, false)
	if !given {
		return 0
	}
	d, err := timespan.Parse(text)
	r.forbid(s, key, err != nil, "is wrong: %v", err)
	r.forbid(s, key, d%time.Millisecond != 0 || d > longestDuration, "must be whole milliseconds, and at most 20 years")
	return d
}

func (r *reader) zone(s section, key string) *time.Location {
	text, given := r.text(s, key, false)
	if !given {
		return nil
	}
	zone, err := calendar.ParseZone(text)
	r.forbid(s, key, err != nil, "is wrong: %v", err)
	r.forbid(s, key, zone == time.Local, "would differ from one machine to the next; write a name such as Asia/Jakarta")
	return zone
}

var (
	arrayIndex = regexp.MustCompile(`\[(\d+)]`)
	dottedPath = regexp.MustCompile(`^[^.\[\]*]+(\.[^.\[\]*]+)*$`)
)

// path takes a.b.0 or $.a.b[0], and returns the former.
func (r *reader) path(s section, key string) string {
	text, given := r.text(s, key, false)
	path := strings.TrimPrefix(arrayIndex.ReplaceAllString(text, ".$1"), "$.")
	r.forbid(s, key, given && !dottedPath.MatchString(path), "is %q; write a path to one field, such as data.order_id", text)
	return path
}
