package joiner

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/services/joiner/internal/join"
)

// pairing matches recomputed pairs with written results, on disk. Equal results count one by one.
// They are told apart by key and value alone, as a broker may have given them other timestamps.
//
// The topic may hold both formats. So what is left over from matching as left|right is matched again as JSON.
type pairing struct {
	// piped and asJSON are sorted by digest, then source, so each result's written copies come just before its recomputed ones.
	piped, asJSON replay.Table
	// missed is sorted by time.
	missed replay.Table
	// keyInValue leaves the key out of the digest. A field says it again, and a number there may once have been spelled otherwise.
	keyInValue bool
	schemas    serde.Schemas
	added      uint64
}

type source byte

const (
	written source = iota
	recomputed

	digestBytes = 16
)

// entry has the packed result as its value if that was recomputed.
func (p *pairing) entry(from source, key, value, packed []byte) state.Change {
	if p.keyInValue {
		key = nil
	}
	digest := xxh3.Hash128(stream.PackBytes(stream.PackBytes(nil, key), value)).Bytes()
	p.added++
	return state.Change{Key: string(binary.BigEndian.AppendUint64(append(digest[:], byte(from)), p.added)), Value: packed}
}

// addRecomputed takes results whose values are packed pairs.
func (p *pairing) addRecomputed(ctx context.Context, results []stream.Record) error {
	entries := make([]state.Change, len(results))
	for i, r := range results {
		packed := stream.PackInts(stream.PackBytes(stream.PackBytes(nil, r.Key), r.Value), r.TimeMs)
		entries[i] = p.entry(recomputed, r.Key, join.UnpackPair(r.Value).Pipe(), packed)
	}
	return p.piped.Put(ctx, entries)
}

func (p *pairing) addWritten(ctx context.Context, results []stream.Record) error {
	var piped, asJSON []state.Change
	for _, r := range results {
		// Left|right may start as the JSON format does, but is JSON only if the two values were made to be halves of one.
		if entry := p.entry(written, r.Key, r.Value, []byte{1}); bytes.HasPrefix(r.Value, []byte(`{"left":`)) && json.Valid(r.Value) {
			asJSON = append(asJSON, entry)
		} else {
			piped = append(piped, entry)
		}
	}
	return errors.Join(p.piped.Put(ctx, piped), p.asJSON.Put(ctx, asJSON))
}

func unpackResult(topic string, data []byte) stream.Record {
	u := stream.Unpacker{Data: data}
	return stream.Record{Topic: topic, Partition: stream.ByKey, Key: u.Bytes(), Value: u.Bytes(), TimeMs: u.Int()}
}

// match keeps the recomputed results without a written copy, apart from those up to a time, which it counts.
func (p *pairing) match(ctx context.Context, lostUpToMs int64) (tooOld int64, err error) {
	err = moveUnwritten(ctx, p.piped, p.asJSON, func(entry state.Change) (state.Change, bool) {
		r := unpackResult("", entry.Value)
		pair, _, _ := join.UnpackPair(r.Value).Decoded(p.schemas) // a pair that cannot be decoded was not written
		return p.entry(recomputed, r.Key, pair.JSON(), entry.Value), true
	})
	if err != nil {
		return 0, err
	}
	err = moveUnwritten(ctx, p.asJSON, p.missed, func(entry state.Change) (state.Change, bool) {
		timeMs := unpackResult("", entry.Value).TimeMs
		if timeMs <= lostUpToMs {
			tooOld++
		}
		entry.Key = string(binary.BigEndian.AppendUint64(nil, uint64(timeMs))) + entry.Key[digestBytes:]
		return entry, timeMs > lostUpToMs
	})
	return tooOld, err
}

// moveUnwritten converts each recomputed result for which no written copy is left, and puts those that convert keeps in another table.
func moveUnwritten(ctx context.Context, from, to replay.Table, convert func(state.Change) (_ state.Change, keep bool)) error {
	digest, copies := "", 0
	for page, err := range from.Pages(ctx, "") {
		if err != nil {
			return err
		}
		var unwritten []state.Change
		for _, entry := range page {
			if entry.Key[:digestBytes] != digest {
				digest, copies = entry.Key[:digestBytes], 0
			}
			if source(entry.Key[digestBytes]) == written {
				copies++
			} else if copies > 0 {
				copies--
			} else if converted, keep := convert(entry); keep {
				unwritten = append(unwritten, converted)
			}
		}
		if err := to.Put(ctx, unwritten); err != nil {
			return err
		}
	}
	return nil
}

func (p *pairing) eachMissed(ctx context.Context, topic string, visit func([]stream.Record) error) error {
	for page, err := range p.missed.Pages(ctx, "") {
		results := make([]stream.Record, len(page))
		for i, entry := range page {
			results[i] = unpackResult(topic, entry.Value)
		}
		if err == nil {
			err = visit(results)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
