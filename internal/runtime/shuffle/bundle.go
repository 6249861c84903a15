package shuffle

import (
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// A bundle is cut at either bound, unless it has just one record.
const bundleBytes, bundleRecords = 64 << 10, 512

// Bundler packs what a task sends through an unordered shuffle, since Kafka's clients cost far more for each record than for each byte.
// A bundle has the origin headers of its first record. Its value is entries, with differences from that origin:
//
//	OFFSET TIMESTAMP KEY VALUE HEADERS
type Bundler struct {
	topic   string
	headers []stream.Header
	// open are by owner.
	open []bundle
}

type bundle struct {
	first   stream.Origin
	count   int
	entries []byte
}

// NewBundler gives each bundle these headers too.
func NewBundler(topic string, headers ...stream.Header) *Bundler {
	return &Bundler{topic: topic, headers: append(headers, stream.Header{Key: stream.HeaderBundle})}
}

// Add emits the owner's bundle if the record does not belong in it.
func (b *Bundler) Add(owner int32, r *stream.Record, emit func(stream.Record)) {
	for int(owner) >= len(b.open) {
		b.open = append(b.open, bundle{})
	}
	open := &b.open[owner]
	if open.count == bundleRecords || len(open.entries)+r.Size() > bundleBytes || open.first.Partition != r.Partition || open.first.Topic != r.Topic {
		room := min(len(open.entries), bundleBytes)
		b.cut(owner, emit)
		open.first, open.entries = r.Origin(), make([]byte, 0, room+room/16)
	}
	open.entries = stream.PackInts(open.entries, r.Offset-open.first.Offset, r.TimeMs-open.first.TimeMs)
	open.entries = packContent(open.entries, r, stream.ForwardedHeaders(nil, r))
	open.count++
}

// Flush emits all that has been added.
func (b *Bundler) Flush(emit func(stream.Record)) {
	for owner := range b.open {
		b.cut(int32(owner), emit)
	}
}

func (b *Bundler) cut(owner int32, emit func(stream.Record)) {
	if open := &b.open[owner]; open.count > 0 {
		emit(stream.Record{Topic: b.topic, Partition: owner, Value: open.entries, Headers: open.first.AppendHeaders(slices.Clip(b.headers))})
		*open = bundle{}
	}
}

// Unbundle appends what a record of an unordered shuffle carries, as that was at its origin. They share its memory.
// Anything but a sound bundle carries itself, and hasOrigin reports whether its headers name one.
func Unbundle(records []stream.Record, r *stream.Record) (_ []stream.Record, hasOrigin bool) {
	first, hasOrigin := r.ForwardedOrigin()
	before := len(records)
	if _, isBundle := r.Header(stream.HeaderBundle); isBundle && hasOrigin {
		u := stream.Unpacker{Data: r.Value}
		for len(u.Data) > 0 && len(records) < before+bundleRecords {
			records = append(records, stream.Record{
				Topic: first.Topic, Partition: first.Partition, Offset: first.Offset + u.Int(), TimeMs: first.TimeMs + u.Int(), Forwarded: true,
			})
			unpackContent(&u, &records[len(records)-1])
		}
		if u.Done() == nil && len(records) > before {
			return records, true
		}
	}
	alone := *r
	if alone.Forwarded = true; hasOrigin {
		alone.Topic, alone.Partition, alone.Offset, alone.TimeMs = first.Topic, first.Partition, first.Offset, first.TimeMs
	}
	return append(records[:before], alone), hasOrigin
}

func packContent(buf []byte, r *stream.Record, headers []stream.Header) []byte {
	buf = stream.PackInts(stream.PackBytes(stream.PackBytes(buf, r.Key), r.Value), int64(len(headers)))
	for _, h := range headers {
		buf = stream.PackBytes(stream.PackString(buf, h.Key), h.Value)
	}
	return buf
}

func unpackContent(u *stream.Unpacker, r *stream.Record) {
	r.Key, r.Value = u.Bytes(), u.Bytes()
	for range u.Count() {
		r.Headers = append(r.Headers, stream.Header{Key: string(u.Bytes()), Value: u.Bytes()})
	}
}
