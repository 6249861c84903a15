package embedded

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A segment is Kafka's record batches, one after another. These are places in a batch's header.
const (
	lengthAt, epochAt, magicAt, checksumAt, attributesAt, lastOffsetDeltaAt = 8, 12, 16, 17, 21, 23
	batchHeaderBytes                                                        = 61
	batchMagic, transactionalAttribute                                      = 2, 0x10
)

// Beside it, FIRST_OFFSET.idx has an entry for each batch: a version, a checksum, the leader's epoch, a time and a flag.
const indexEntryBytes, indexVersion = 15, 1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// offsets is a range, without its end.
type offsets struct{ start, end int64 }

// batch is one whole batch, whose checksum is right.
type batch []byte

// batchAt returns nil unless data starts with a batch.
func batchAt(data []byte) batch {
	if len(data) < batchHeaderBytes || data[magicAt] != batchMagic {
		return nil
	}
	size := epochAt + int64(binary.BigEndian.Uint32(data[lengthAt:]))
	if size < batchHeaderBytes || size > int64(len(data)) ||
		crc32.Checksum(data[attributesAt:size], castagnoli) != binary.BigEndian.Uint32(data[checksumAt:]) {
		return nil
	}
	return data[:size]
}

func (b batch) offsets() offsets {
	start := int64(binary.BigEndian.Uint64(b))
	return offsets{start, start + int64(binary.BigEndian.Uint32(b[lastOffsetDeltaAt:])) + 1}
}

// emptyBatches take up offsets whose records are gone, as those that Kafka's compaction leaves. Later records keep their offsets that way.
func emptyBatches(gap offsets) (batches []batch) {
	for start := gap.start; start < gap.end; start += math.MaxInt32 {
		header := kmsg.RecordBatch{
			FirstOffset: start, Length: batchHeaderBytes - epochAt, Magic: batchMagic,
			LastOffsetDelta: int32(min(gap.end-start, math.MaxInt32) - 1), ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		}
		b := header.AppendTo(nil)
		binary.BigEndian.PutUint32(b[checksumAt:], crc32.Checksum(b[attributesAt:], castagnoli))
		batches = append(batches, b)
	}
	return batches
}

// salvage is what can be read of a segment.
type salvage struct {
	// batches are without a gap up to end, as empty ones stand for the lost offsets.
	batches []batch
	lost    []offsets
	end     int64
	// skipped means that there were damaged bytes before the last batch, and torn that some follow it.
	skipped, torn bool
}

// readSegment skips damaged bytes, where the broker would cut off all that follows them. The batches must lie within the bounds.
func readSegment(data []byte, bounds offsets) salvage {
	s := salvage{end: bounds.start}
	for len(data) > 0 {
		b := batchAt(data)
		if b == nil || !s.fits(b.offsets(), bounds) {
			data, s.torn = data[1:], true
			continue
		}
		s.loseUpTo(b.offsets().start)
		s.batches, s.end = append(s.batches, b), b.offsets().end
		data, s.skipped, s.torn = data[len(b):], s.skipped || s.torn, false
	}
	return s
}

// fits checks a batch's first offset, which its checksum does not cover.
func (s *salvage) fits(next, bounds offsets) bool {
	return next.start < next.end && next.end <= bounds.end &&
		(next.start == s.end || s.torn && next.start > s.end && next.start-s.end < math.MaxInt32)
}

func (s *salvage) loseUpTo(end int64) {
	if gap := (offsets{s.end, end}); end > s.end {
		s.batches, s.lost, s.end = append(s.batches, emptyBatches(gap)...), append(s.lost, gap), end
	}
}

func (s *salvage) segment() (data []byte) {
	for _, b := range s.batches {
		data = append(data, b...)
	}
	return data
}

// index leaves out the times, which the broker takes from the batches.
func (s *salvage) index() (data []byte) {
	for _, b := range s.batches {
		entry := [indexEntryBytes]byte{indexVersion}
		binary.LittleEndian.PutUint32(entry[2:], binary.BigEndian.Uint32(b[epochAt:]))
		if binary.BigEndian.Uint16(b[attributesAt:])&transactionalAttribute != 0 {
			entry[indexEntryBytes-1] = 1
		}
		entry[1] = indexChecksum(entry[:])
		data = append(data, entry[:]...)
	}
	return data
}

func indexChecksum(entry []byte) byte {
	return byte(crc32.Checksum(entry[2:indexEntryBytes], castagnoli))
}

// countIndexed counts an index's entries up to the first damaged one. Each is written after its batch.
func countIndexed(index []byte) (entries int) {
	for ; len(index) >= indexEntryBytes && index[0] == indexVersion && index[1] == indexChecksum(index); index = index[indexEntryBytes:] {
		entries++
	}
	return entries
}
