package protobuf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rekap/rekap/internal/serde"
)

var (
	errNoMessage = errors.New("starts with indexes that name no message of the file")
	errDamaged   = errors.New("is cut short, or claims a length that it does not have")
)

// Decode implements serde.Schema.
func (s *Schema) Decode(payload string, selected *serde.Selection) (serde.Value, error) {
	descriptor, wire, err := s.findMessage([]byte(payload))
	if err != nil {
		return serde.Value{}, err
	}
	if wire, err = keepSelected(descriptor, wire, selected); err != nil {
		return serde.Value{}, err
	}
	message := dynamicpb.NewMessage(descriptor)
	if err := (proto.UnmarshalOptions{AllowPartial: true, DiscardUnknown: true, RecursionLimit: serde.MaxDepth}).Unmarshal(wire, message); err != nil {
		return serde.Value{}, fmt.Errorf("is no %s (%w)", descriptor.FullName(), err)
	}
	var c converter
	value := c.message(message, s.messageType(descriptor), selected)
	return value, c.err
}

// findMessage reads the path to the message's type in the file. An empty one stands for the first type.
func (s *Schema) findMessage(payload []byte) (message protoreflect.MessageDescriptor, rest []byte, err error) {
	next := func() int64 {
		n, size := binary.Varint(payload)
		if size <= 0 {
			return -1
		}
		payload = payload[size:]
		return n
	}
	count, messages := next(), s.file.Messages()
	for range max(count, 1) {
		index := count
		if count > 0 {
			index = next()
		}
		if index < 0 || index >= int64(messages.Len()) {
			return nil, nil, errNoMessage
		}
		message = messages.Get(int(index))
		messages = message.Messages()
	}
	return message, payload, nil
}

// keepSelected drops, in place, the outermost fields that are not needed. Any field of a oneof may replace one that is.
func keepSelected(message protoreflect.MessageDescriptor, wire []byte, selected *serde.Selection) ([]byte, error) {
	kept := wire[:0]
	for len(wire) > 0 {
		number, _, size := protowire.ConsumeField(wire)
		if size < 0 {
			return nil, errDamaged
		}
		if field := message.Fields().ByNumber(number); field != nil {
			if _, isSelected := selected.Of(string(field.Name())); isSelected || field.ContainingOneof() != nil {
				kept = append(kept, wire[:size]...)
			}
		}
		wire = wire[size:]
	}
	return kept, nil
}

type converter struct {
	values int
	err    error
}

// message gives a field that is not set its default, or null if the schema can tell the two apart and names no default.
func (c *converter) message(m protoreflect.Message, t *serde.Type, selected *serde.Selection) serde.Value {
	descriptor := m.Descriptor()
	fields := descriptor.Fields()
	if known, ok := wellKnown[descriptor.FullName()]; ok {
		value, err := known.convert(m)
		if value.Type = t; err != nil {
			c.err = fmt.Errorf("has a %s that is not valid (%w)", descriptor.FullName(), err)
		}
		return value
	}
	if isWrapper(descriptor) {
		return c.item(fields.Get(0), m.Get(fields.Get(0)), t, nil)
	}
	members := make([]serde.Value, 0, selected.AtMost(fields.Len()))
	for i := 0; i < fields.Len() && c.err == nil; i++ {
		within, isSelected := selected.Of(t.Members[i].Name)
		if !isSelected {
			continue
		}
		field, member := fields.Get(i), serde.Value{Type: t.Members[i].Type}
		if c.count(); !field.HasPresence() || field.HasDefault() || m.Has(field) {
			member = c.field(field, m.Get(field), member.Type, within)
		}
		member.Name = t.Members[i].Name
		members = append(members, member)
	}
	return serde.Value{Type: t, Shape: serde.ObjectShape, Items: members}
}

func (c *converter) count() {
	if c.values++; c.values > serde.MaxValues {
		c.err = serde.ErrTooMany
	}
}

func (c *converter) field(field protoreflect.FieldDescriptor, v protoreflect.Value, t *serde.Type, selected *serde.Selection) serde.Value {
	var items []serde.Value
	switch {
	case field.IsMap():
		for key, entry := range v.Map().Range {
			if c.count(); c.err == nil {
				items = append(items, c.item(field.MapValue(), entry, t.Items, nil))
				items[len(items)-1].Name = key.String()
			}
		}
		slices.SortFunc(items, func(a, b serde.Value) int { return strings.Compare(a.Name, b.Name) })
		return serde.Value{Type: t, Shape: serde.ObjectShape, Items: items}
	case field.IsList():
		for i := 0; i < v.List().Len() && c.err == nil; i++ {
			c.count()
			items = append(items, c.item(field, v.List().Get(i), t.Items, nil))
		}
		return serde.Value{Type: t, Shape: serde.ArrayShape, Items: items}
	default:
		return c.item(field, v, t, selected)
	}
}

func (c *converter) item(field protoreflect.FieldDescriptor, v protoreflect.Value, t *serde.Type, selected *serde.Selection) serde.Value {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return c.message(v.Message(), t, selected)
	case protoreflect.BoolKind:
		return serde.Value{Type: t, Shape: serde.BooleanShape, Text: strconv.FormatBool(v.Bool())}
	case protoreflect.StringKind:
		return serde.Value{Type: t, Shape: serde.StringShape, Text: v.String()}
	case protoreflect.BytesKind:
		return serde.Value{Type: t, Shape: serde.BytesShape, Text: string(v.Bytes())}
	case protoreflect.EnumKind:
		name := strconv.Itoa(int(v.Enum()))
		if known := field.Enum().Values().ByNumber(v.Enum()); known != nil {
			name = string(known.Name())
		}
		return serde.Value{Type: t, Shape: serde.StringShape, Text: name}
	case protoreflect.FloatKind:
		return serde.FloatValue(t, v.Float(), 32)
	case protoreflect.DoubleKind:
		return serde.FloatValue(t, v.Float(), 64)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind, protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return serde.Value{Type: t, Shape: serde.NumberShape, Text: strconv.FormatUint(v.Uint(), 10)}
	default:
		return serde.IntegerValue(t, v.Int())
	}
}
