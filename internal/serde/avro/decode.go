package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/rekap/rekap/internal/serde"
)

var errCutShort = errors.New("ends before its last field, or claims a length that it does not have")

// Decode implements serde.Schema. The library's decoder would build every field, and copy each string.
func (s *Schema) Decode(payload string, selected *serde.Selection) (serde.Value, error) {
	// Confluent's serializers write a value of the type bytes as it is.
	if s.root.encoding == bytesEncoding {
		return serde.Value{Type: s.root.as, Shape: serde.BytesShape, Text: payload}, nil
	}
	d := decoder{rest: payload}
	var value serde.Value
	if d.read(s.root, &value, selected, 0); d.err == nil && d.rest != "" {
		d.err = fmt.Errorf("has %d bytes after its last field", len(d.rest))
	}
	return value, d.err
}

// decoder keeps its first error, and has nothing left to read after it.
type decoder struct {
	rest   string
	values int
	err    error
}

func (d *decoder) fail(err error) {
	if d.rest = ""; d.err == nil {
		d.err = err
	}
}

func (d *decoder) long() int64 {
	var zigzag uint64
	for i := 0; i < len(d.rest) && i < binary.MaxVarintLen64; i++ {
		if zigzag |= uint64(d.rest[i]&0x7f) << (7 * i); d.rest[i] < 0x80 {
			d.rest = d.rest[i+1:]
			return int64(zigzag>>1) ^ -int64(zigzag&1)
		}
	}
	d.fail(errCutShort)
	return 0
}

func (d *decoder) take(size int64) string {
	if size < 0 || size > int64(len(d.rest)) {
		d.fail(errCutShort)
		return ""
	}
	taken := d.rest[:size]
	d.rest = d.rest[size:]
	return taken
}

// fixed reads a little-endian number of up to 8 bytes.
func (d *decoder) fixed(size int64) uint64 {
	var bytes [8]byte
	copy(bytes[:], d.take(size))
	return binary.LittleEndian.Uint64(bytes[:])
}

func (d *decoder) choice(count int, of string) (place int, ok bool) {
	n := d.long()
	if n < 0 || n >= int64(count) {
		d.fail(fmt.Errorf("has number %d of %s that has %d", n, of, count))
	}
	return int(n), d.err == nil
}

// read skips the value if into is nil.
func (d *decoder) read(n *node, into *serde.Value, selected *serde.Selection, depth int) {
	if d.values++; d.values > serde.MaxValues {
		d.fail(serde.ErrTooMany)
	} else if depth > serde.MaxDepth {
		d.fail(serde.ErrTooDeep)
	}
	if d.err != nil {
		return
	}
	value, isKept := serde.Value{Type: n.as}, into != nil
	switch n.encoding {
	case unionEncoding:
		if place, ok := d.choice(len(n.parts), "a union"); ok && n.parts[place].encoding != nullEncoding {
			d.read(n.parts[place], into, selected, depth)
			return
		}
	case recordEncoding:
		value.Shape, value.Items = serde.ObjectShape, d.record(n, isKept, selected, depth+1)
	case arrayEncoding:
		value.Shape, value.Items = serde.ArrayShape, d.blocks(n, isKept, depth+1)
	case mapEncoding:
		value.Shape, value.Items = serde.ObjectShape, d.blocks(n, isKept, depth+1)
	default:
		d.scalar(n, &value, isKept)
	}
	if isKept {
		value.Name = into.Name
		*into = value
	}
}

func (d *decoder) scalar(n *node, value *serde.Value, isKept bool) {
	switch n.encoding {
	case booleanEncoding:
		b := d.fixed(1)
		if value.Shape, value.Text = serde.BooleanShape, strconv.FormatBool(b == 1); b > 1 {
			d.fail(fmt.Errorf("has the byte %d for a boolean", b))
		}
	case longEncoding:
		if number := d.long(); isKept {
			*value = serde.IntegerValue(n.as, number)
		}
	case floatEncoding:
		if bits := d.fixed(4); isKept {
			*value = serde.FloatValue(n.as, float64(math.Float32frombits(uint32(bits))), 32)
		}
	case doubleEncoding:
		if bits := d.fixed(8); isKept {
			*value = serde.FloatValue(n.as, math.Float64frombits(bits), 64)
		}
	case stringEncoding:
		value.Shape, value.Text = serde.StringShape, d.take(d.long())
	case bytesEncoding:
		value.Shape, value.Text = serde.BytesShape, d.take(d.long())
	case fixedEncoding:
		value.Shape, value.Text = serde.BytesShape, d.take(int64(n.size))
	case enumEncoding:
		if place, ok := d.choice(len(n.symbols), "an enum"); ok {
			value.Shape, value.Text = serde.StringShape, n.symbols[place]
		}
	default:
	}
}

func (d *decoder) record(n *node, isKept bool, selected *serde.Selection, depth int) (members []serde.Value) {
	if isKept {
		members = make([]serde.Value, 0, selected.AtMost(len(n.parts)))
	}
	for i, field := range n.parts {
		name := n.as.Members[i].Name
		if within, isSelected := selected.Of(name); isKept && isSelected {
			members = append(members, serde.Value{Name: name})
			d.read(field, &members[len(members)-1], within, depth)
		} else {
			d.read(field, nil, nil, depth)
		}
	}
	return members
}

// blocks believes no count: each item must be there.
func (d *decoder) blocks(n *node, isKept bool, depth int) (items []serde.Value) {
	for count := d.long(); count != 0 && d.err == nil; count = d.long() {
		if count < 0 {
			count = -count
			d.long() // the block's size in bytes
		}
		if count < 0 || count > serde.MaxValues {
			d.fail(serde.ErrTooMany)
		}
		for ; count > 0 && d.err == nil; count-- {
			var item *serde.Value
			var key string
			if n.encoding == mapEncoding {
				key = d.take(d.long())
			}
			if isKept {
				items = append(items, serde.Value{Name: key})
				item = &items[len(items)-1]
			}
			d.read(n.parts[0], item, nil, depth)
		}
	}
	return items
}
