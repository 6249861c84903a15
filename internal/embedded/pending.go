package embedded

import (
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// pending is a commit whose outputs may not all be appended. Its encoding is
// part of the outbox tables' version.
type pending struct {
	sequence, timeMs int64
	changes          []state.Change
	outputs          []stream.Record
	ends             []partitionEnd
}

// partitionEnd is where a partition ended before the outputs were appended.
type partitionEnd struct {
	stream.Position
	partition int32
}

func (p *pending) encode() []byte {
	buf := stream.PackInts(nil, p.sequence, p.timeMs, int64(len(p.changes)))
	for _, c := range p.changes {
		buf = stream.PackBytes(stream.PackString(buf, c.Key), c.Value)
	}
	buf = stream.PackInts(buf, int64(len(p.outputs)))
	for _, r := range p.outputs {
		buf = stream.PackInts(stream.PackString(buf, r.Topic), int64(r.Partition), r.TimeMs)
		buf = stream.PackInts(stream.PackBytes(stream.PackBytes(buf, r.Key), r.Value), int64(len(r.Headers)))
		for _, h := range r.Headers {
			buf = stream.PackBytes(stream.PackString(buf, h.Key), h.Value)
		}
	}
	buf = stream.PackInts(buf, int64(len(p.ends)))
	for _, end := range p.ends {
		buf = stream.PackInts(stream.PackString(stream.PackString(buf, end.Topic), end.TopicID), end.Offset, int64(end.partition))
	}
	return buf
}

func decodePending(data []byte) (*pending, error) {
	u := stream.Unpacker{Data: data}
	p := &pending{sequence: u.Int(), timeMs: u.Int()}
	for range u.Count() {
		p.changes = append(p.changes, state.Change{Key: string(u.Bytes()), Value: u.Bytes()})
	}
	for range u.Count() {
		r := stream.Record{Topic: string(u.Bytes()), Partition: int32(u.Int()), TimeMs: u.Int(), Key: u.Bytes(), Value: u.Bytes()}
		for range u.Count() {
			r.Headers = append(r.Headers, stream.Header{Key: string(u.Bytes()), Value: u.Bytes()})
		}
		p.outputs = append(p.outputs, r)
	}
	for range u.Count() {
		position := stream.Position{Topic: string(u.Bytes()), TopicID: string(u.Bytes()), Offset: u.Int()}
		p.ends = append(p.ends, partitionEnd{position, int32(u.Int())})
	}
	return p, u.Done()
}
