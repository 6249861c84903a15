package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

const (
	sunkRows     = 400_000
	rowsInUpsert = 10_000

	bulkUpsert = `INSERT INTO bare
		("data.id_perangkat", "data.jam_window", "data.jumlah", "data.suhu_rata", "data.suhu_min", "data.suhu_max", event_id, occurred_at)
		SELECT * FROM unnest($1::text[], $2::timestamptz[], $3::bigint[], $4::float8[], $5::float8[], $6::float8[], $7::text[], $8::timestamptz[])
		ON CONFLICT ("data.id_perangkat", "data.jam_window") DO UPDATE SET
		"data.jumlah" = excluded."data.jumlah", "data.suhu_rata" = excluded."data.suhu_rata", "data.suhu_min" = excluded."data.suhu_min",
		"data.suhu_max" = excluded."data.suhu_max", event_id = excluded.event_id, occurred_at = excluded.occurred_at`
)

// sink writes summaries that are all of different rows, so that the sink cannot skip any.
func sink(ctx context.Context, l *lab) ([]*figure, error) {
	const devices = 10_000
	summaries := make([]event.Summary, l.scaled(sunkRows))
	first := time.Now().UTC().Truncate(time.Hour).Add(-time.Duration(len(summaries)/devices+1) * time.Hour)
	topic, err := l.fill(ctx, 1, len(summaries), func(n int) stream.Record {
		window, mean := first.Add(time.Duration(n/devices)*time.Hour), event.Temperature(1500+n*7919%2000)*event.Degree/100
		summaries[n] = event.Summary{
			Device: fmt.Sprintf("sensor-%07d", n%devices), WindowStart: window, Count: 60,
			Mean: mean, Min: mean - event.Degree, Max: mean + event.Degree, LastEventAt: window.Add(59 * time.Minute),
		}
		return stream.Record{Key: []byte(summaries[n].Device), Value: summaries[n].AppendJSON(nil)}
	})
	if err != nil {
		return nil, err
	}
	ours, bare := &figure{name: "the sink, rows/s"}, &figure{name: "a bare bulk upsert, rows/s"}
	for range l.Rounds {
		err := l.withDatabase(ctx, func(address string, db *pgx.Conn) error {
			sinkTook, err := l.runSink(ctx, topic, address)
			if err != nil {
				return err
			}
			bareTook, err := upsertBare(ctx, db, summaries)
			if err != nil {
				return err
			}
			ours.add(float64(len(summaries)) / sinkTook.Seconds())
			bare.add(float64(len(summaries)) / bareTook.Seconds())
			return expectEqualTables(ctx, db)
		})
		if err != nil {
			return nil, err
		}
	}
	return []*figure{ours, bare, ratio("rows/s, to a bare bulk upsert's", ours, bare, atLeast(0.5))}, nil
}

func (l *lab) withDatabase(ctx context.Context, use func(address string, db *pgx.Conn) error) (err error) {
	name := l.newName()
	address, err := url.Parse(l.Postgres)
	if err != nil {
		return err
	}
	address.Path = "/" + name
	server, err := pgx.Connect(ctx, l.Postgres)
	if err != nil {
		return err
	}
	defer server.Close(ctx)
	if _, err := server.Exec(ctx, "CREATE DATABASE "+name); err != nil {
		return err
	}
	defer func() {
		_, dropErr := server.Exec(context.WithoutCancel(ctx), "DROP DATABASE "+name+" WITH (FORCE)")
		err = errors.Join(err, dropErr)
	}()
	db, err := pgx.Connect(ctx, address.String())
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	return use(address.String(), db)
}

// runSink counts from the start of the process.
func (l *lab) runSink(ctx context.Context, topic kafka.Topic, database string) (time.Duration, error) {
	r, err := l.startRekap("sink", "--kafka", l.Kafka, "--summaries-topic", topic.Name, "--db", database, "--table", "sunk", "--connector-name", l.newName())
	if err != nil {
		return 0, err
	}
	defer r.stop()
	err = r.awaitNoLag(ctx)
	return time.Since(r.started), err
}

// upsertBare fills a table like the sink's, with its indexes, from arrays that are ready.
func upsertBare(ctx context.Context, db *pgx.Conn, summaries []event.Summary) (time.Duration, error) {
	var batches [][]any
	for batch := range slices.Chunk(summaries, rowsInUpsert) {
		var devices, ids []string
		var windows, lastEvents []time.Time
		var counts []int64
		var means, lows, highs []float64
		for _, s := range batch {
			devices, ids, counts = append(devices, s.Device), append(ids, s.ID()), append(counts, s.Count)
			windows, lastEvents = append(windows, s.WindowStart), append(lastEvents, s.LastEventAt)
			means, lows, highs = append(means, s.Mean.Float()), append(lows, s.Min.Float()), append(highs, s.Max.Float())
		}
		batches = append(batches, []any{devices, windows, counts, means, lows, highs, ids, lastEvents})
	}
	if _, err := db.Exec(ctx, "CREATE TABLE bare (LIKE sunk INCLUDING ALL)"); err != nil {
		return 0, err
	}
	started := time.Now()
	for _, columns := range batches {
		if _, err := db.Exec(ctx, bulkUpsert, columns...); err != nil {
			return 0, err
		}
	}
	return time.Since(started), nil
}

func expectEqualTables(ctx context.Context, db *pgx.Conn) error {
	var differing int64
	err := db.QueryRow(ctx, `SELECT count(*) FROM sunk FULL JOIN bare USING ("data.id_perangkat", "data.jam_window")
		WHERE ROW(sunk.*) IS DISTINCT FROM ROW(bare.*)`).Scan(&differing)
	if err == nil && differing > 0 {
		err = fmt.Errorf("%d rows differ between the sink's table and the bare one", differing)
	}
	return err
}
