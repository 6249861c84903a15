package window

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/perekap/internal/measure"
)

const (
	// A full chunk is written once and never again, so a commit's size does not grow with the window.
	idsPerChunk = 64
	// A window with more chunks is fetched when its turn comes, not along with a whole batch of others.
	maxPrefetchedChunks = 16

	digestBytes, fingerprintBytes = 8, 4
	idBytes                       = digestBytes + fingerprintBytes
)

// digest is the hash of an event's id. It is never zero, which marks a free slot in an idSet.
// As an array it needs no alignment, so an eventID has no padding.
type digest [digestBytes]byte

func digestOf(id string) digest { return digestFrom(xxh3.HashString(id)) }

func digestFrom(hash uint64) (d digest) {
	binary.LittleEndian.PutUint64(d[:], max(1, hash))
	return d
}

func (d digest) number() uint64 { return binary.LittleEndian.Uint64(d[:]) }

// eventID is what a window remembers of a counted event.
type eventID struct {
	digest digest
	// fingerprint is a hash of the event's time and measured values. State of version 1 has none, which is zero.
	fingerprint uint32
}

func fingerprintOf(content uint64) uint32 { return max(1, uint32(measure.Mix(content)>>32)) }

// sameContent reports whether two copies of an id have the same time and values, as far as is known.
func (id eventID) sameContent(other eventID) bool {
	return id.fingerprint == other.fingerprint || id.fingerprint == 0 || other.fingerprint == 0
}

// idChunk holds ids in the order in which they were counted. Its encoding is
// all the digests, and then the fingerprints from the first id that has one.
type idChunk []eventID

func (c idChunk) Encode(buf []byte) []byte {
	for _, id := range c {
		buf = binary.LittleEndian.AppendUint64(buf, id.digest.number())
	}
	for len(c) > 0 && c[0].fingerprint == 0 {
		c = c[1:]
	}
	for _, id := range c {
		buf = binary.LittleEndian.AppendUint32(buf, id.fingerprint)
	}
	return buf
}

func (c idChunk) Size() (encoded, memory int) { return idBytes * len(c), 24 + idBytes*cap(c) }

func decodeChunk(_ string, data []byte) (stream.Value, error) { return unpackIDs(data, idsPerChunk) }

func unpackIDs(data []byte, count int) (idChunk, error) {
	if len(data) < digestBytes*count || len(data) > idBytes*count || len(data)%fingerprintBytes != 0 {
		return nil, errors.New("the ids do not match their count")
	}
	c := make(idChunk, count)
	for i := range c {
		c[i].digest, data = digest(data), data[digestBytes:]
	}
	for i := count - len(data)/fingerprintBytes; i < count; i++ {
		c[i].fingerprint, data = binary.LittleEndian.Uint32(data), data[fingerprintBytes:]
	}
	return c, nil
}

func (w *window) sealedChunks() int64 { return w.ids / idsPerChunk }

// prefetchIDs peeks at the chunks that indexIDs will need, unless there are more than so many.
func (l *Logic) prefetchIDs(cache stream.Cache, w *window, mostChunks int64) {
	if w.sealed.count > 0 || w.sealedChunks() > mostChunks {
		return
	}
	for i := range w.sealedChunks() {
		cache.Peek(l.chunkKey(w, i), decodeChunk)
	}
}

// indexIDs builds the index that find needs.
func (l *Logic) indexIDs(state stream.View, w *window) {
	if w.sealed.count > 0 {
		return
	}
	for chunk := range l.sealedIDs(state, w) {
		w.sealed.addAll(chunk)
	}
}

// sealedIDs yields a window's sealed chunks, which one fetch brings.
func (l *Logic) sealedIDs(state stream.View, w *window) iter.Seq[idChunk] {
	return func(yield func(idChunk) bool) {
		l.prefetchIDs(state, w, w.sealedChunks())
		for i := range w.sealedChunks() {
			chunk := stream.Load[idChunk](state, l.chunkKey(w, i), decodeChunk)
			if chunk == nil {
				stream.Abort(stream.Damaged("lacks some ids of key %q", w.key))
			}
			if !yield(chunk) {
				return
			}
		}
	}
}

// readIDs returns all ids of a window, which may be nil.
func (w *window) readIDs(from Reader) (ids idChunk, _ error) {
	if w == nil {
		return nil, nil
	}
	for i := range w.sealedChunks() {
		chunk, err := read[idChunk](from, appendKey(nil, chunkPrefix, w.key, w.number, i), decodeChunk)
		if err != nil {
			return nil, err
		}
		ids = append(ids, chunk...)
	}
	return append(ids, w.newest...), nil
}

// find returns the counted copy of an id. The window may be nil.
func (w *window) find(d digest) (first eventID, found bool) {
	if w == nil {
		return first, false
	}
	if i := slices.IndexFunc(w.newest, func(id eventID) bool { return id.digest == d }); i >= 0 {
		return w.newest[i], true
	}
	return w.sealed.find(d)
}

// remember adds an id. If that fills a chunk, it returns the chunk to be stored.
func (w *window) remember(id eventID) (full idChunk) {
	w.ids++
	if w.newest = append(w.newest, id); len(w.newest) < idsPerChunk {
		return nil
	}
	full, w.newest = w.newest, make(idChunk, 0, idsPerChunk)
	w.sealed.addAll(full)
	return full
}

// idSet is an open-addressed set of ids, by their digests.
type idSet struct {
	slots []eventID
	count int
}

func (s *idSet) find(d digest) (id eventID, found bool) {
	if s.count > 0 {
		id = *s.slot(d)
	}
	return id, id.digest == d
}

func (s *idSet) slot(d digest) *eventID {
	mask := uint64(len(s.slots) - 1)
	for i := d.number() & mask; ; i = (i + 1) & mask {
		if slot := &s.slots[i]; slot.digest == d || slot.digest == (digest{}) {
			return slot
		}
	}
}

func (s *idSet) addAll(chunk idChunk) {
	if s.count += len(chunk); s.count > len(s.slots)/4*3 {
		old := s.slots
		s.slots = make([]eventID, max(2*len(old), 2*idsPerChunk))
		s.place(old)
	}
	s.place(chunk)
}

func (s *idSet) place(ids []eventID) {
	for _, id := range ids {
		if id.digest != (digest{}) {
			*s.slot(id.digest) = id
		}
	}
}
