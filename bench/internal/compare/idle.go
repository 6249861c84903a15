package main

import (
	"context"
	"time"

	"github.com/rekap/rekap/bench/internal/usage"
)

const idleSettlingTime, idleTime = 2 * time.Second, 10 * time.Second

// idle is `rekap up` with everything embedded, in a new folder.
func idle(ctx context.Context, l *lab) ([]*figure, error) {
	cpu, memory := &figure{name: "rekap up, % of a core", target: under(2)}, &figure{name: "rekap up, resident MB", target: under(80)}
	for range l.Rounds {
		span := l.shortened(idleTime)
		used, err := l.stayIdle(ctx, span)
		if err != nil {
			return nil, err
		}
		cpu.add(100 * used.CPU.Seconds() / span.Seconds())
		memory.add(float64(used.ResidentBytes) / 1e6)
	}
	return []*figure{cpu, memory}, nil
}

func (l *lab) stayIdle(ctx context.Context, span time.Duration) (used usage.Usage, err error) {
	r, err := l.startRekap("up", "--data", l.newName(), "--kafka-listen", "127.0.0.1:0")
	if err != nil {
		return used, err
	}
	defer r.stop()
	if err := r.awaitServing(ctx); err != nil {
		return used, err
	}
	time.Sleep(idleSettlingTime)
	before, err := usage.Of(r.pid())
	if err != nil {
		return used, err
	}
	time.Sleep(span)
	used, err = usage.Of(r.pid())
	used.CPU -= before.CPU
	return used, err
}
