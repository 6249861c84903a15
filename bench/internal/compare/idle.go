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
	wideCPU := &figure{name: "with 48 partitions, % of a core", target: atMost(3)}
	wideThreads := &figure{name: "with 48 partitions, threads", target: atMost(100)}
	for range l.Rounds {
		span := l.shortened(idleTime)
		used, err := l.stayIdle(ctx, span)
		if err != nil {
			return nil, err
		}
		cpu.add(100 * used.CPU.Seconds() / span.Seconds())
		memory.add(float64(used.ResidentBytes) / 1e6)
		if used, err = l.stayIdle(ctx, span, "--partitions", "48"); err != nil {
			return nil, err
		}
		wideCPU.add(100 * used.CPU.Seconds() / span.Seconds())
		wideThreads.add(float64(used.Threads))
	}
	return []*figure{cpu, memory, wideCPU, wideThreads}, nil
}

func (l *lab) stayIdle(ctx context.Context, span time.Duration, flags ...string) (used usage.Usage, err error) {
	r, err := l.startRekap(append([]string{"up", "--data", l.newName(), "--kafka-listen", "127.0.0.1:0"}, flags...)...)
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
