package transform

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/serde"
)

var (
	errNoFields = errors.New("has no fields")

	stringType    = &serde.Type{Plain: serde.PlainString}
	int32Type     = &serde.Type{Plain: serde.PlainInt32}
	int64Type     = &serde.Type{Plain: serde.PlainInt64}
	timestampType = &serde.Type{Plain: serde.PlainInt64, Name: serde.TimestampType}
)

func stringValue(text string) serde.Value {
	return serde.Value{Type: stringType, Shape: serde.StringShape, Text: text}
}

// onMembers gives change a copy of an object's members, and leaves a null as it is.
func onMembers(change func(members []serde.Value, r *Record) ([]serde.Value, error)) partTransform {
	return func(part *serde.Value, r *Record) error {
		if part.IsNull() {
			return nil
		} else if part.Shape != serde.ObjectShape {
			return errNoFields
		}
		members, err := change(slices.Clone(part.Items), r)
		*part = part.WithItems(members)
		return err
	}
}

// onEach replaces the members that are named. As in Kafka Connect, one that an object without a schema lacks becomes null.
func onEach(names []string, change func(member *serde.Value) (serde.Value, error)) partTransform {
	replace := onMembers(func(members []serde.Value, _ *Record) (_ []serde.Value, err error) {
		for i, member := range members {
			if !slices.Contains(names, member.Name) {
				continue
			}
			if members[i], err = change(&member); err != nil {
				return nil, fmt.Errorf("has in %.100q %w", member.Name, err)
			}
			members[i].Name = member.Name
		}
		return members, nil
	})
	return func(part *serde.Value, r *Record) error {
		for _, name := range names {
			if part.Shape == serde.ObjectShape && part.Type == nil && part.Index(name) < 0 {
				*part = part.WithItems(append(slices.Clip(part.Items), serde.Value{Name: name}))
			}
		}
		return replace(part, r)
	}
}

// put replaces a member of that name, or adds one.
func put(members []serde.Value, name string, member serde.Value) []serde.Value {
	member.Name = name
	if i := slices.IndexFunc(members, func(m serde.Value) bool { return m.Name == name }); i >= 0 {
		members[i] = member
		return members
	}
	return append(members, member)
}

// take gives null for a member that is missing, unless a schema says that no record has it.
func take(object *serde.Value, name string) (serde.Value, error) {
	switch {
	case object.IsNull():
	case object.Shape != serde.ObjectShape:
		return serde.Value{}, errNoFields
	case object.Type.IsStruct() && object.Index(name) < 0:
		return serde.Value{}, fmt.Errorf("has no field %.100q", name)
	}
	return object.Member(name), nil
}

func readValueToKey(o options) func(*Record) error {
	o.needed("fields")
	names := o.list("fields")
	return onPart(func(value *serde.Value, r *Record) (err error) {
		if value.IsNull() {
			return errors.New("is a tombstone, and has no fields for the key; skip those with the predicate RecordIsTombstone and negate")
		}
		members := make([]serde.Value, len(names))
		for i := 0; i < len(names) && err == nil; i++ {
			members[i], err = take(value, names[i])
		}
		r.Key = value.WithItems(members)
		return err
	}, false, o.flag(ReplaceNull))
}

var pathStep = regexp.MustCompile("`(.*?)`(?:\\.|$)|([^.]+)")

func readExtractField(o options) partTransform {
	path := []string{o.needed("field")}
	if o.choice("field.syntax.version", "V1", "V2") == "V2" {
		steps := pathStep.FindAllStringSubmatch(path[0], -1)
		path = nil
		for _, step := range steps {
			path = append(path, step[1]+step[2])
		}
	}
	return func(part *serde.Value, _ *Record) (err error) {
		for i := 0; i < len(path) && err == nil; i++ {
			*part, err = take(part, path[i])
		}
		return err
	}
}

func readHoistField(o options) partTransform {
	name := o.needed("field")
	return func(part *serde.Value, _ *Record) error {
		*part = serde.Value{Shape: serde.ObjectShape, Items: put(nil, name, *part)}
		return nil
	}
}

func readReplaceField(o options) partTransform {
	include, exclude := slices.Concat(o.list("include"), o.list("whitelist")), slices.Concat(o.list("exclude"), o.list("blacklist"))
	renames := map[string]string{}
	for _, pair := range o.list("renames") {
		from, to, ok := strings.Cut(pair, ":")
		o.require("renames", ok && to != "" && !strings.Contains(to, ":"), "%.100q is not OLD:NEW", pair)
		renames[from] = to
	}
	return onMembers(func(members []serde.Value, _ *Record) ([]serde.Value, error) {
		members = slices.DeleteFunc(members, func(m serde.Value) bool {
			return slices.Contains(exclude, m.Name) || len(include) > 0 && !slices.Contains(include, m.Name)
		})
		var renamed []int
		for i := range members {
			if name, ok := renames[members[i].Name]; ok {
				members[i].Name, renamed = name, append(renamed, i)
			}
		}
		for _, i := range renamed {
			isTwin := func(m serde.Value) bool { return m.Name == members[i].Name }
			if slices.ContainsFunc(members[:i], isTwin) || slices.ContainsFunc(members[i+1:], isTwin) {
				return nil, fmt.Errorf("would have two fields named %.100q", members[i].Name)
			}
		}
		return members, nil
	})
}

func readInsertField(o options) partTransform {
	name := func(key string) string { return strings.TrimRight(o.text(key+".field"), "!?") }
	topic, partition, offset, timestamp, static := name("topic"), name("partition"), name("offset"), name("timestamp"), name("static")
	text := stringValue(o.text("static.value"))
	o.require("type", topic+partition+offset+timestamp+static != "", "it inserts nothing; name a field, as in %stopic.field", o.prefix)
	o.require("static.value", static == "" || o.all.IsWritten(o.prefix+"static.value"), "it is missing")
	return func(part *serde.Value, r *Record) error {
		// Without a schema, Kafka Connect inserts the timestamp as a plain number.
		at := serde.IntegerValue(int64Type, r.Source.TimeMs)
		if part.Type != nil {
			at.Type = timestampType
		}
		if r.Source.TimeMs < 0 {
			at = serde.Value{Type: at.Type}
		}
		values := []serde.Value{stringValue(r.Topic), serde.IntegerValue(int32Type, int64(r.Source.Partition)), serde.IntegerValue(int64Type, r.Source.Offset), at, text}
		return onMembers(func(members []serde.Value, _ *Record) ([]serde.Value, error) {
			for i, name := range []string{topic, partition, offset, timestamp, static} {
				if name != "" {
					members = put(members, name, values[i])
				}
			}
			return members, nil
		})(part, r)
	}
}

func delimiterOf(o options) string { return o.all.TextOr(o.prefix+"delimiter", ".") }

func readFlatten(o options) partTransform {
	delimiter := delimiterOf(o)
	return func(part *serde.Value, r *Record) (err error) {
		if part.IsNull() {
			return nil
		}
		for _, member := range part.Items {
			if part == &r.Value && delimiter != "" && member.Type == nil && (member.IsNull() || member.Shape == serde.ObjectShape) {
				r.Flattened = append(r.Flattened, member.Name+delimiter)
			}
		}
		*part, err = part.Flatten(delimiter)
		return err
	}
}

func readMaskField(o options) partTransform {
	o.needed("fields")
	replacement := o.text("replacement")
	return onEach(o.list("fields"), func(member *serde.Value) (serde.Value, error) { return mask(member, replacement) })
}

// mask quotes nothing of the value, which is meant to stay hidden.
func mask(member *serde.Value, replacement string) (serde.Value, error) {
	masked, kind := serde.Value{Type: member.Type, Shape: member.Shape}, member.Type.Kind()
	isNumber := member.Shape == serde.NumberShape || kind == serde.Number
	switch {
	case member.IsNull():
	case member.Shape == serde.StringShape && member.Type != nil && kind != serde.Text && replacement == "":
		// The empty string would be no value of the logical type.
		return serde.Value{Type: member.Type}, nil
	case member.Shape == serde.StringShape:
		masked.Text = replacement
	case isNumber && replacement == "":
		masked.Shape, masked.Text = serde.NumberShape, "0"
	case isNumber && serde.IsJSONNumber(replacement) && (kind.IsNumber() || member.Type == nil):
		masked.Shape, masked.Text = serde.NumberShape, replacement
	case replacement != "":
		return masked, fmt.Errorf("what %.100q cannot replace, which is for text and numbers", replacement)
	case member.Shape == serde.BooleanShape:
		masked.Text = "false"
	case member.Shape == serde.BytesShape || member.Type.IsStruct():
		return masked, errors.New("bytes or a struct, which have no mask; leave the field out with ReplaceField")
	}
	if kind == serde.Number && member.Shape == serde.ObjectShape {
		masked.Type = &serde.Type{Plain: serde.PlainBytes, Name: serde.DecimalType}
	}
	return masked, nil
}
