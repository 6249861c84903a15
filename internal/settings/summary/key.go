package summary

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings"
)

// A key is a group's values in one string that is never empty. Keys sort as their values do, with null first.
// The key of one plain value is that value, so a topic that is keyed by it needs no shuffle.
const (
	keySeparator = "\x00"
	nullInKey    = "\x01"
	// keyEscape goes before a value that is empty, or starts like one of these.
	keyEscape = "\x02"
)

// KeyOf takes a value for each field of group_by. None may have the character U+0000.
func KeyOf(values []serde.Field) string {
	switch len(values) {
	case 0:
		return keyEscape
	case 1:
		return keyPart(values[0])
	}
	var parts [MaxGroups]string
	for i, value := range values {
		parts[i] = keyPart(value)
	}
	return strings.Join(parts[:len(values)], keySeparator)
}

func keyPart(value serde.Field) string {
	switch {
	case value.Null:
		return nullInKey
	case value.Text == "" || value.Text[0] <= keyEscape[0]:
		return keyEscape + value.Text
	default:
		return value.Text
	}
}

// GroupOf is the inverse of KeyOf.
func (j *Job) GroupOf(key string) []serde.Field {
	values := make([]serde.Field, len(j.Groups))
	for i, group := range j.Groups {
		var part string
		part, key, _ = strings.Cut(key, keySeparator)
		if values[i] = (serde.Field{Name: group.Name, Kind: serde.Text, Null: part == nullInKey}); part != nullInKey {
			values[i].Text = strings.TrimPrefix(part, keyEscape)
		}
	}
	return values
}

// DescribeKey is for messages: shop="a", currency=null.
func (j *Job) DescribeKey(key string) string {
	var parts []string
	for _, value := range j.GroupOf(key) {
		if value.Null {
			parts = append(parts, value.Name+"=null")
		} else {
			parts = append(parts, fmt.Sprintf("%s=%.100q", value.Name, value.Text))
		}
	}
	if parts == nil {
		return "the only group"
	}
	return strings.Join(parts, ", ")
}

// MaxFilterValues bounds a Filter.
const MaxFilterValues = 1000

// Filter has, for each field of group_by, the values of which a row must have one. Any value passes a field that has none.
type Filter [][]serde.Field

// ReadFilter takes conditions of the form FIELD=VALUE, and the fields that may be null.
func (j *Job) ReadFilter(conditions, nulls []string) (Filter, error) {
	if len(conditions)+len(nulls) > MaxFilterValues {
		return nil, fmt.Errorf("has over %d values", MaxFilterValues)
	}
	var names []string
	for _, group := range j.Groups {
		names = append(names, group.Name)
	}
	filter := make(Filter, len(names))
	for i, condition := range slices.Concat(conditions, nulls) {
		name, text, hasValue := strings.Cut(condition, "=")
		place := slices.Index(names, name)
		switch {
		case hasValue != (i < len(conditions)) || strings.Contains(text, keySeparator):
			return nil, fmt.Errorf("has %.100q; write FIELD=VALUE, or only the field's name for null", condition)
		case place < 0:
			return nil, fmt.Errorf("names %.100q%s, and job %s groups by {%s}", name, settings.Hint(name, names), j.Name, strings.Join(names, ", "))
		}
		filter[place] = append(filter[place], serde.Field{Name: name, Kind: serde.Text, Text: text, Null: !hasValue})
	}
	return filter, nil
}

// Passes reports whether a key is wanted.
func (f Filter) Passes(key string) bool {
	for _, values := range f {
		var part string
		part, key, _ = strings.Cut(key, keySeparator)
		if len(values) > 0 && !slices.ContainsFunc(values, func(value serde.Field) bool { return keyPart(value) == part }) {
			return false
		}
	}
	return true
}

// Keys returns all that pass, sorted. It returns none if a field takes any value, or if there would be over MaxFilterValues.
func (f Filter) Keys() (keys []string) {
	groups := [][]serde.Field{nil}
	for _, values := range f {
		if len(groups)*len(values) > MaxFilterValues {
			return nil
		}
		var longer [][]serde.Field
		for _, group := range groups {
			for _, value := range values {
				longer = append(longer, append(slices.Clip(group), value))
			}
		}
		groups = longer
	}
	for _, group := range groups {
		keys = append(keys, KeyOf(group))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
