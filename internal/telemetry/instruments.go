package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
)

// meter follows the global provider, so instruments may be made before Start.
var meter = otel.Meter(scope)

var secondsBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

// Counter returns one whose Prometheus name ends in _total.
func Counter(name, description string) metric.Int64Counter {
	return made(meter.Int64Counter(name, metric.WithDescription(description)))
}

// Seconds returns a histogram of durations, whose Prometheus name ends in _seconds.
func Seconds(name, description string) metric.Float64Histogram {
	return made(meter.Float64Histogram(name,
		metric.WithDescription(description), metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(secondsBuckets...)))
}

// Gauge returns one that is read through Observing. The unit may be empty.
func Gauge(name, unit, description string) metric.Int64ObservableGauge {
	return made(meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description)))
}

// ObservedCounter returns a counter that is read through Observing.
func ObservedCounter(name, description string) metric.Int64ObservableCounter {
	return made(meter.Int64ObservableCounter(name, metric.WithDescription(description)))
}

// FloatGauge is a Gauge for fractions.
func FloatGauge(name, description string) metric.Float64ObservableGauge {
	return made(meter.Float64ObservableGauge(name, metric.WithDescription(description)))
}

// Observing calls observe at each collection of the instruments, for as long as run runs.
func Observing(instruments []metric.Observable, observe func(metric.Observer), run func() error) error {
	registration, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		observe(o)
		return nil
	}, instruments...)
	if err != nil {
		return err
	}
	return errors.Join(run(), registration.Unregister())
}

// made relies on a meter to return a usable instrument even with an error.
func made[I any](instrument I, err error) I {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}
