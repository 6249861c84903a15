package check

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// A replay that has failed is repeated at least this often, so that its alert ends soon after a repair.
const failedReplayInterval = time.Hour

// Checker runs the contract, and keeps the latest results.
type Checker struct {
	Limits Limits
	// Only names the checks to run; none means all.
	Only []string
	// WithoutSensors leaves out availability, which is that of perekam.
	WithoutSensors bool
	// WithoutSummaries leaves, with that, only the backlog of the joins.
	WithoutSummaries bool
	// ReplayEvery is the time between replays, and between looks for the rows of all summaries instead of just the new ones.
	ReplayEvery time.Duration
	// With calls use with the system, and returns an error instead if that cannot be reached.
	With func(ctx context.Context, use func(*System)) error

	verified     map[string][]stream.Extent
	verifiedFrom time.Time

	mu     sync.Mutex
	latest map[string]*rekapv1.Check
}

func (c *Checker) selected() []check {
	return slices.DeleteFunc(slices.Clone(contract), func(k check) bool {
		applies := !c.WithoutSensors || k.name == backlogCheck || !c.WithoutSummaries && k.name != availabilityCheck
		return !applies || len(c.Only) > 0 && !slices.Contains(c.Only, k.name)
	})
}

// Run runs the checks that are due, in order. Only one call may be under way.
func (c *Checker) Run(ctx context.Context) {
	if time.Since(c.verifiedFrom) >= c.ReplayEvery {
		c.verified, c.verifiedFrom = map[string][]stream.Extent{}, time.Now()
	}
	measureAll := func(system *System, obstacle error) {
		systems, rounds := []*System{nil}, []*round{}
		if system != nil {
			if systems = system.Each(); len(systems) == 0 { // there are only joins
				systems = []*System{system}
			}
		}
		for _, own := range systems {
			rounds = append(rounds, &round{System: own, Limits: c.Limits, verified: c.verified})
		}
		for _, k := range c.selected() {
			if c.isDue(k) {
				if result := k.measureEach(ctx, rounds, obstacle); ctx.Err() == nil {
					c.keep(result)
				}
			}
		}
	}
	if err := c.With(ctx, func(system *System) { measureAll(system, system.Sink.Kafka.Ping(ctx)) }); err != nil {
		measureAll(nil, err)
	}
}

func (c *Checker) isDue(k check) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.latest[k.name]
	switch age := time.Since(last.GetCheckTime().AsTime()); {
	case k.name == replayCheck && last.GetVerdict() == rekapv1.Verdict_VERDICT_PASS:
		return age >= c.ReplayEvery
	case k.name == replayCheck && last.GetVerdict() == rekapv1.Verdict_VERDICT_FAIL:
		return age >= min(c.ReplayEvery, failedReplayInterval)
	default:
		return true
	}
}

func (c *Checker) keep(result *rekapv1.Check) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil {
		c.latest = map[string]*rekapv1.Check{}
	}
	c.latest[result.GetName()] = result
}

// Results returns the latest of each check, in the contract's order.
func (c *Checker) Results() (results []*rekapv1.Check) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.selected() {
		result := c.latest[k.name]
		if result == nil {
			result = k.unknown(c.Limits, "it has not run yet; ask again shortly")
		}
		results = append(results, result)
	}
	return results
}
