package perekap

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/rekap/rekap/internal/telemetry"
)

const (
	// A scrape waits this long for a fresh count, and then takes the last one.
	censusWait    = 200 * time.Millisecond
	censusTimeout = 5 * time.Minute
	// After a count comes a rest of this many times its length, so counting takes a twentieth of the time at most.
	censusRest = 19
)

// census is a count that is too slow to make in every scrape. Only a scrape starts one, so an idle process does nothing.
type census struct {
	count func(context.Context) (int64, error)

	mu sync.Mutex
	// running is closed when the count in progress ends, and is nil if there is none.
	running   chan struct{}
	restUntil time.Time
	last      int64
	known     bool
}

// value reports false before the first count, and after one that failed. Counting stops when life ends.
func (c *census) value(life context.Context) (int64, bool) {
	if running := c.startIfRested(life); running != nil {
		select {
		case <-running:
		case <-time.After(censusWait):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last, c.known
}

func (c *census) startIfRested(life context.Context) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil && !time.Now().Before(c.restUntil) {
		c.running = make(chan struct{})
		go c.run(life)
	}
	return c.running
}

func (c *census) run(life context.Context) {
	ctx, cancel := context.WithTimeout(life, censusTimeout)
	defer cancel()
	started := time.Now()
	count, err := c.count(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	// Health says why a count fails. That may have been one long wait, which earns no rest.
	c.last, c.known = count, err == nil
	if c.known {
		c.restUntil = time.Now().Add(censusRest * time.Since(started))
	}
	close(c.running)
	c.running = nil
}

// wait returns once no count is in progress.
func (c *census) wait() {
	c.mu.Lock()
	running := c.running
	c.mu.Unlock()
	if running != nil {
		<-running
	}
}

// withSilentGauge exports the number of silent devices for as long as run runs.
func (s *builtIn) withSilentGauge(ctx context.Context, run func() error) error {
	gauge := telemetry.Gauge("rekap.silent_devices", "", "Devices in this instance's partitions that have not been heard for --silent-after.")
	life, end := context.WithCancel(ctx)
	silent := &census{count: s.countSilent}
	defer silent.wait()
	defer end()
	return telemetry.Observing([]metric.Observable{gauge}, func(o metric.Observer) {
		if count, known := silent.value(life); known {
			o.ObserveInt64(gauge, count)
		}
	}, run)
}
