package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	recordsPerSide = 2_000_000
	joinWindow     = 5 * time.Second
	joinGrace      = time.Minute
	paymentDelay   = 2 * time.Second
	strayEvery     = 10
)

func join(ctx context.Context, l *lab) ([]*figure, error) {
	d, err := l.raceJoin(ctx, false)
	if err != nil {
		return nil, err
	}
	return append(d.figures(), d.perCPUSecond(atLeast(3)).inHeadline("%s× the joined records per CPU-second"), d.perSecond(nil), d.memory()), nil
}

func joinOnAField(ctx context.Context, l *lab) ([]*figure, error) {
	d, err := l.raceJoin(ctx, true)
	if err != nil {
		return nil, err
	}
	return append(d.figures(), d.perCPUSecond(atLeast(2)), d.perSecond(nil), d.memory()), nil
}

// raceJoin pairs a thousand orders a second with their payments. Every tenth payment is for an unknown order.
// To be joined on a field, each record has a key of its own, which puts it on any partition.
func (l *lab) raceJoin(ctx context.Context, onField bool) (d duel, _ error) {
	count := l.scaled(recordsPerSide)
	startMs := time.Now().Add(-paymentDelay).UnixMilli() - int64(count)
	record := func(order int, timeMs int64, format string) stream.Record {
		id := xxh3.HashString(strconv.Itoa(order))
		r := stream.Record{Key: fmt.Appendf(nil, "D%016x", id), Value: fmt.Appendf(nil, format, id, id%1_000_000), TimeMs: timeMs}
		if onField {
			r.Key = fmt.Appendf(nil, "K%016x", xxh3.Hash(r.Value))
		}
		return r
	}
	paymentFormat, rekapKey, streamsKey, repartitioned := `{"payment":"T%016x","amount":%d}`, "", "", []string(nil)
	// Streams' window store in memory visits every timestamp in the window for each lookup.
	peers := []tuning{{streams, "rocksdb", 1}, {flink, "memory", 1}}
	if onField {
		peers = peers[:1]
		paymentFormat, rekapKey, streamsKey = `{"order":"D%016x","amount":%d}`, ", key: order", " key=order"
		repartitioned = []string{"-left-repartition", "-right-repartition"}
	}
	orders, err := l.fill(ctx, partitions, count, func(n int) stream.Record {
		return record(n, startMs+int64(n), `{"order":"D%016x","total":%d}`)
	})
	if err != nil {
		return d, err
	}
	pairs := 0
	payments, err := l.fill(ctx, partitions, count, func(n int) stream.Record {
		order := n
		if n%strayEvery == strayEvery-1 {
			order += count
		} else {
			pairs++
		}
		return record(order, startMs+int64(n)+paymentDelay.Milliseconds(), paymentFormat)
	})
	if err != nil {
		return d, err
	}
	return l.race(ctx, &backlog{
		inputs: []kafka.Topic{orders, payments}, records: 2 * int64(count), outputPartitions: partitions,
		rekapArgs: func(name string) ([]string, error) {
			path, err := l.writeFile(name+".yaml",
				"{name: %s, kind: stream-stream, window: %dms, grace: %dms, left: {topic: %s}, right: {topic: %s}, out: {topic: %[1]s}}",
				name, joinWindow.Milliseconds(), joinGrace.Milliseconds(), orders.Name+rekapKey, payments.Name+rekapKey)
			return []string{"joiner", "--join", path}, err
		},
		peerJob: fmt.Sprintf("kind=stream-stream type=inner before=%d after=%[1]d grace=%d left=%s right=%s",
			joinWindow.Milliseconds(), joinGrace.Milliseconds(), orders.Name, payments.Name) + streamsKey,
		streamsTopics: repartitioned, streamsLoses: onField,
		peers:   peers,
		results: func(ctx context.Context, output kafka.Topic) (digest, error) { return l.joined(ctx, output, pairs) },
	})
}

// joined compares each result's partition, timestamp, key and value.
func (l *lab) joined(ctx context.Context, output kafka.Topic, pairs int) (d digest, err error) {
	var text []byte
	err = l.read(ctx, output, func(r *stream.Record) error {
		text = fmt.Appendf(text[:0], "%d %d %s %s", r.Partition, r.TimeMs, r.Key, r.Value)
		d.add(text)
		return nil
	})
	if err == nil && d.count != pairs {
		err = fmt.Errorf("there are %d results, not %d", d.count, pairs)
	}
	return d, err
}
