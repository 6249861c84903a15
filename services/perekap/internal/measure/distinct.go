package measure

import (
	"encoding/binary"
	"slices"

	"github.com/axiomhq/hyperloglog"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// With 2^15 registers, an error of 3 % is five standard deviations. They take as much room as this many hashes.
	precision, mostHashes = 15, 4096
	hashBytes             = 8
)

// distinct has the sorted hashes of its values, and a HyperLogLog once there are too many.
type distinct struct {
	hashes []uint64
	sketch *hyperloglog.Sketch
}

func (d *distinct) add(hash uint64) {
	if d.sketch != nil {
		d.sketch.InsertHash(hash)
	} else if i, known := slices.BinarySearch(d.hashes, hash); !known {
		if d.hashes = slices.Insert(d.hashes, i, hash); len(d.hashes) > mostHashes {
			d.startSketch()
		}
	}
}

// startSketch does without the sparse form, whose estimate would depend on when it ends.
func (d *distinct) startSketch() {
	d.sketch, _ = hyperloglog.NewSketch(precision, false) // it fails only for a precision outside 4 to 18
	for _, hash := range d.hashes {
		d.sketch.InsertHash(hash)
	}
	d.hashes = nil
}

func (d *distinct) merge(other *distinct) {
	if other.sketch != nil {
		if d.sketch == nil {
			d.startSketch()
		}
		stream.Abort(d.sketch.Merge(other.sketch))
	}
	for _, hash := range other.hashes {
		d.add(hash)
	}
}

func (d *distinct) estimate() int64 {
	if d.sketch != nil {
		return max(mostHashes+1, int64(d.sketch.Estimate()))
	}
	return int64(len(d.hashes))
}

func (d *distinct) size() int {
	if d.sketch != nil {
		return 1 << precision
	}
	return hashBytes * len(d.hashes)
}

func (d *distinct) pack(buf []byte) []byte {
	if d.sketch != nil {
		encoded, _ := d.sketch.MarshalBinary() // only the sparse form can fail
		return stream.PackBytes(stream.PackInts(buf, 1), encoded)
	}
	buf = stream.PackInts(buf, 0, int64(hashBytes*len(d.hashes)))
	for _, hash := range d.hashes {
		buf = binary.LittleEndian.AppendUint64(buf, hash)
	}
	return buf
}

func (d *distinct) unpack(isSketch bool, data []byte) error {
	if isSketch {
		d.sketch = new(hyperloglog.Sketch)
		return d.sketch.UnmarshalBinary(data)
	}
	for ; len(data) >= hashBytes; data = data[hashBytes:] {
		d.hashes = append(d.hashes, binary.LittleEndian.Uint64(data))
	}
	return nil
}
