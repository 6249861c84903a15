package check

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/telemetry"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	// On demand, results are taken to be fresh for this long, and a caller waits this long for new ones.
	freshFor       = 30 * time.Second
	demandTimeout  = 3 * time.Second
	replayFreshFor = 10 * time.Minute
)

type handler struct {
	rekapv1.UnimplementedCheckServiceServer
	checker *Checker
	// demands is nil on a schedule. Each is closed when the results are fresh.
	demands chan chan struct{}
}

func (h *handler) ListChecks(ctx context.Context, _ *rekapv1.ListChecksRequest) (*rekapv1.ListChecksResponse, error) {
	if h.demands != nil {
		ctx, cancel := context.WithTimeout(ctx, demandTimeout)
		defer cancel()
		fresh := make(chan struct{})
		select {
		case h.demands <- fresh:
		case <-ctx.Done():
		}
		select {
		case <-fresh:
		case <-ctx.Done():
		}
	}
	return &rekapv1.ListChecksResponse{Checks: h.checker.Results()}, nil
}

// Scheduled is the service that runs the checks at an interval, and reports each round.
// It is healthy even while they fail, since restarting it would not help.
func Scheduled(c *Checker, every time.Duration, report func([]*rekapv1.Check) error) server.Service {
	run := func(ctx context.Context) error {
		for ticks := time.Tick(every); ; {
			if c.Run(ctx); ctx.Err() != nil {
				return nil
			}
			if err := report(c.Results()); err != nil {
				return err
			}
			select {
			case <-ticks:
			case <-ctx.Done():
				return nil
			}
		}
	}
	return server.Service{Name: "check", APIs: []server.API{{Description: &rekapv1.CheckService_ServiceDesc, Handler: &handler{checker: c}}}, Run: c.exporting(run)}
}

// OnDemand runs the checks only when somebody asks for them, so an idle process stays idle.
func OnDemand(limits Limits, system *System) server.Companion {
	c := &Checker{Limits: limits, WithoutSensors: system.WithoutSensors, WithoutSummaries: len(system.Jobs) == 0, ReplayEvery: replayFreshFor, With: func(_ context.Context, use func(*System)) error {
		use(system)
		return nil
	}}
	h := &handler{checker: c, demands: make(chan chan struct{})}
	run := func(ctx context.Context) error {
		for staleAt := time.Now(); ; {
			select {
			case <-ctx.Done():
				return nil
			case fresh := <-h.demands:
				if time.Now().After(staleAt) {
					c.Run(ctx)
					staleAt = time.Now().Add(freshFor)
				}
				close(fresh)
			}
		}
	}
	return server.Companion{API: &rekapv1.CheckService_ServiceDesc, Handler: h, Run: c.exporting(run)}
}

// exporting makes the results metrics for as long as run lasts.
func (c *Checker) exporting(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		passed := telemetry.Gauge("rekap.check.passed", "", "1 if the check passed; 0 if it failed or is unknown.")
		value := telemetry.FloatGauge("rekap.check.value", "What the check measured.")
		ran := telemetry.Gauge("rekap.check.timestamp", "s", "When the check last ran.")
		return telemetry.Observing([]metric.Observable{passed, value, ran}, func(o metric.Observer) {
			for _, result := range c.Results() {
				if result.GetCheckTime() == nil {
					continue
				}
				name, one := metric.WithAttributes(attribute.String("check", result.GetName())), int64(0)
				if result.GetVerdict() == rekapv1.Verdict_VERDICT_PASS {
					one = 1
				}
				o.ObserveInt64(passed, one, name)
				o.ObserveInt64(ran, result.GetCheckTime().GetSeconds(), name)
				if result.Value != nil {
					o.ObserveFloat64(value, result.GetValue(), name)
				}
			}
		}, func() error { return run(ctx) })
	}
}
