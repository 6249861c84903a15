package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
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

// idleJobs is the same with a folder of declared summaries, each on a topic of its own.
func idleJobs(ctx context.Context, l *lab) ([]*figure, error) {
	folder := filepath.Join(l.Work, l.newName())
	if err := os.Mkdir(folder, 0o700); err != nil {
		return nil, err
	}
	for n := range l.scaled(20) {
		file := fmt.Appendf(nil, temperatureFile, fmt.Sprint("job-", n), fmt.Sprint("input-", n))
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprint(n, ".yaml")), file, 0o600); err != nil {
			return nil, err
		}
	}
	cpu, memory := &figure{name: "20 jobs of 48 partitions, % of a core", target: under(5)}, &figure{name: "resident MB", target: under(500)}
	threads := &figure{name: "threads", target: under(300)}
	for range l.Rounds {
		span := l.shortened(idleTime)
		used, err := l.stayIdle(ctx, span, "--jobs", folder, "--partitions", "48")
		if err != nil {
			return nil, err
		}
		cpu.add(100 * used.CPU.Seconds() / span.Seconds())
		memory.add(float64(used.ResidentBytes) / 1e6)
		threads.add(float64(used.Threads))
	}
	return []*figure{cpu, memory, threads}, nil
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
