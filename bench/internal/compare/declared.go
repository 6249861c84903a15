package main

import (
	"context"
	"fmt"
	"math/big"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// temperatureFile is the built-in job as a file. It takes the name and the input.
const temperatureFile = `name: %s
in: {topic: %s, time: occurred_at, id: event_id}
group_by: {id_perangkat: data.id_perangkat}
window: 1h
late: set-aside
measures: {jumlah: count(), suhu_rata: mean(data.suhu_c), suhu_min: min(data.suhu_c), suhu_max: max(data.suhu_c)}
`

// declared runs that file and the built-in job in turn, on one backlog.
func declared(ctx context.Context, l *lab) ([]*figure, error) {
	b, err := l.fillEvents(ctx, l.scaled(summarizedEvents), 10_000, usualHorizons)
	if err != nil {
		return nil, err
	}
	b.results = l.lastRows
	asFile := *b
	asFile.rekapArgs = func(name string) ([]string, error) {
		path, err := l.writeFile(name+".yaml", temperatureFile, name, b.inputs[0].Name)
		return []string{"perekap", "--summary", path}, err
	}
	d := duel{ours: newEfforts("as a file"), theirs: newEfforts("built in")}
	var first digest
	for range l.Rounds {
		for _, c := range []contender{
			{"built in", d.theirs, func(name string) (effort, error) { return l.workRekap(ctx, b, name) }},
			{"as a file", d.ours, func(name string) (effort, error) { return l.workRekap(ctx, &asFile, name) }},
		} {
			results, err := l.runContender(ctx, b, c)
			if err == nil {
				err = first.settle(results)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	l.say("all runs have the same %s", first)
	return append(d.figures(), ratio("records per CPU-second, to the built-in job's", &d.ours.perCPUSecond, &d.theirs.perCPUSecond, atLeast(0.7))), nil
}

// lastRows reads the results of either job, and compares each window's last at the built-in job's two decimals.
func (l *lab) lastRows(ctx context.Context, output kafka.Topic) (d digest, err error) {
	last := map[string]string{}
	err = l.read(ctx, output, func(r *stream.Record) error {
		row, start := gjson.ParseBytes(r.Value), "window_start"
		if data := row.Get("data"); data.Exists() {
			row, start = data, "jam_window"
		}
		last[row.Get("id_perangkat").Str+row.Get(start).Str] = row.Raw
		return nil
	})
	for key, row := range last {
		for _, field := range []string{"jumlah", "suhu_rata", "suhu_min", "suhu_max"} {
			value, ok := new(big.Rat).SetString(gjson.Get(row, field).Raw)
			if !ok {
				return d, fmt.Errorf("%s lacks %s", row, field)
			}
			key += " " + value.FloatString(2)
		}
		d.add([]byte(key))
	}
	return d, err
}
