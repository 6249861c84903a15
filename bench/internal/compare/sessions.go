package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	allClicks, users = 2_000_000, 100_000
	// The users who are active move on steadily. Each makes about ten clicks, and comes back hours later.
	activeUsers, clicksPerVisit = 5000, 10

	visitsFile = `name: %s
in: {topic: %s}
session: 30m
horizon: 1h
measures: {clicks: count()}
`
)

// sessions counts the clicks of each visit. They are keyed by their user, so nothing is shuffled.
func sessions(ctx context.Context, l *lab) ([]*figure, error) {
	count, first := l.scaled(allClicks), time.Now().Add(-longestSpan)
	topic, err := l.fill(ctx, partitions, count, func(n int) stream.Record {
		random := xxh3.HashString(strconv.Itoa(n))
		user := (n/clicksPerVisit + int(random%uint64(l.scaled(activeUsers)))) % l.scaled(users)
		return stream.Record{
			Key: fmt.Appendf(nil, "user-%07d", user), Value: fmt.Appendf(nil, `{"page":"/products/%d","referrer":"search"}`, random>>32%10_000),
			TimeMs: first.Add(longestSpan / time.Duration(count) * time.Duration(n)).UnixMilli(),
		}
	})
	if err != nil {
		return nil, err
	}
	d, err := l.race(ctx, &backlog{
		inputs: []kafka.Topic{topic}, records: int64(count), outputPartitions: 1,
		rekapArgs: func(name string) ([]string, error) {
			path, err := l.writeFile(name+".yaml", visitsFile, name, topic.Name)
			return []string{"perekap", "--summary", path}, err
		},
		peerJob: "kind=sessions gap=1800000 grace=3600000 statestore.cache.max.bytes=100663296 in=" + topic.Name,
		// The session store in memory visits every later end time for each lookup.
		peers: []tuning{{streams, "rocksdb", 1}},
		results: func(ctx context.Context, output kafka.Topic) (digest, error) {
			return l.lastSessions(ctx, output, int64(count))
		},
	})
	if err != nil {
		return nil, err
	}
	return append(d.figures(), d.perCPUSecond(atLeast(2)), d.perSecond(nil), d.memory()), nil
}

// lastSessions applies the updates and the tombstones. Streams has a session's end in its key, and rekap in its value.
func (l *lab) lastSessions(ctx context.Context, output kafka.Topic, clicks int64) (d digest, err error) {
	type session struct {
		bounds string
		clicks int64
	}
	last := map[string]session{}
	err = l.read(ctx, output, func(r *stream.Record) error {
		switch row := gjson.ParseBytes(r.Value); {
		case r.Value == nil:
			delete(last, string(r.Key))
		case row.IsObject():
			bounds := fmt.Sprintf("%s %d %d", row.Get("key").Str, row.Get("window_start").Time().UnixMilli(), row.Get("window_end").Time().UnixMilli())
			last[string(r.Key)] = session{bounds, row.Get("clicks").Int()}
		default:
			last[string(r.Key)] = session{string(r.Key), row.Int()}
		}
		return nil
	})
	var counted int64
	for _, s := range last {
		counted += s.clicks
		d.add(fmt.Append(nil, s))
	}
	if err == nil && counted != clicks {
		err = fmt.Errorf("the sessions count %d clicks, not %d", counted, clicks)
	}
	return d, err
}
