package telemetry

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"google.golang.org/grpc/metadata"
)

// callDurations gives the libraries' histograms the buckets of our own; gRPC's has over forty.
var callDurations = sdkmetric.NewView(
	sdkmetric.Instrument{Name: "*.server.*.duration"},
	sdkmetric.Stream{Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: secondsBuckets}},
)

// PassTrace makes the gRPC calls that are made with the returned context continue the trace of ctx.
func PassTrace(ctx context.Context) context.Context {
	fields := propagation.MapCarrier{}
	otel.GetTextMapPropagator().Inject(ctx, fields)
	for key, value := range fields {
		ctx = metadata.AppendToOutgoingContext(ctx, key, value)
	}
	return ctx
}
