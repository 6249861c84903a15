package joiner

import (
	"context"
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/replay"
	"github.com/rekap/rekap/internal/state"
	"github.com/rekap/rekap/internal/stream"
)

// pairing matches recomputed results with written ones, on disk. Equal results count one by one.
// They are told apart by key and value alone, as a broker may have given them other timestamps.
type pairing struct {
	// all is sorted by digest, then source, so each result's written copies come just before its recomputed ones.
	all replay.Table
	// missed is sorted by time.
	missed replay.Table
	added  uint64
}

type source byte

const (
	written source = iota
	recomputed

	digestBytes = 16
)

func (p *pairing) add(ctx context.Context, from source, results []stream.Record) error {
	entries := make([]state.Change, len(results))
	for i, r := range results {
		packed := stream.PackBytes(stream.PackBytes(nil, r.Key), r.Value)
		digest := xxh3.Hash128(packed).Bytes()
		p.added++
		entries[i] = state.Change{Key: string(binary.BigEndian.AppendUint64(append(digest[:], byte(from)), p.added)), Value: []byte{1}}
		if from == recomputed {
			entries[i].Value = stream.PackInts(packed, r.TimeMs)
		}
	}
	return p.all.Put(ctx, entries)
}

func unpackResult(topic string, data []byte) stream.Record {
	u := stream.Unpacker{Data: data}
	return stream.Record{Topic: topic, Partition: stream.ByKey, Key: u.Bytes(), Value: u.Bytes(), TimeMs: u.Int()}
}

// match keeps the recomputed results without a written copy, apart from those up to a time, which it counts.
func (p *pairing) match(ctx context.Context, lostUpToMs int64) (tooOld int64, err error) {
	digest, copies := "", 0
	for page, err := range p.all.Pages(ctx, "") {
		if err != nil {
			return 0, err
		}
		var missed []state.Change
		for _, entry := range page {
			if entry.Key[:digestBytes] != digest {
				digest, copies = entry.Key[:digestBytes], 0
			}
			if source(entry.Key[digestBytes]) == written {
				copies++
			} else if copies > 0 {
				copies--
			} else if timeMs := unpackResult("", entry.Value).TimeMs; timeMs <= lostUpToMs {
				tooOld++
			} else {
				key := string(binary.BigEndian.AppendUint64(nil, uint64(timeMs))) + entry.Key[digestBytes:]
				missed = append(missed, state.Change{Key: key, Value: entry.Value})
			}
		}
		if err := p.missed.Put(ctx, missed); err != nil {
			return 0, err
		}
	}
	return tooOld, nil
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
