package telemetry

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const headerTraceParent = "traceparent"

// tracing spares the work on each record while no span would be exported.
var tracing atomic.Bool

func traceWith(provider trace.TracerProvider) {
	otel.SetTracerProvider(provider)
	tracing.Store(true)
}

func tracer() trace.Tracer { return otel.GetTracerProvider().Tracer(scope) }

// StartSend starts the span of records on their way to a topic and, if it is sampled, puts it in their headers.
// The span is in the returned context. In a stream, which may last for months, each batch starts a trace of its own
// with a link to the caller's.
func StartSend(ctx context.Context, topic string, records []stream.Record, inStream bool) context.Context {
	if !tracing.Load() {
		return ctx
	}
	options := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(append(sending(topic), semconv.MessagingBatchMessageCount(len(records)))...),
	}
	if inStream {
		options = append(options, trace.WithNewRoot(), trace.WithLinks(trace.LinkFromContext(ctx)))
	}
	ctx, span := tracer().Start(ctx, "send "+topic, options...)
	if headers := headersOf(span); headers != nil {
		for i := range records {
			addHeaders(&records[i], headers)
		}
	}
	return ctx
}

// End ends a span. It returns err in a form that gives the span's trace id to the line that logs it.
func End(span trace.Span, err error) error {
	defer span.End()
	if err == nil || !span.SpanContext().IsSampled() {
		return err
	}
	span.SetAttributes(semconv.ErrorTypeOther)
	span.SetStatus(codes.Error, strings.ToValidUTF8(err.Error(), "?")) // one bad byte would fail a whole export
	if errors.As(err, new(tracedError)) {
		return err
	}
	return tracedError{err, span.SpanContext()}
}

type tracedError struct {
	error
	span trace.SpanContext
}

func (e tracedError) Unwrap() error { return e.error }

// headersOf returns nil unless the span is sampled.
func headersOf(span trace.Span) []stream.Header {
	if !span.SpanContext().IsSampled() {
		return nil
	}
	var carrier stream.Record
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), span), headerCarrier{&carrier})
	return slices.Clip(carrier.Headers)
}

// addHeaders never writes into a record's slice, which others may share.
func addHeaders(r *stream.Record, headers []stream.Header) {
	if len(r.Headers) == 0 {
		r.Headers = headers
	} else {
		r.Headers = slices.Concat(r.Headers, headers)
	}
}

func spanOf(r *stream.Record) trace.SpanContext {
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), headerCarrier{r}))
}

type headerCarrier struct{ record *stream.Record }

func (c headerCarrier) Get(key string) string {
	value, _ := c.record.Header(key)
	return string(value)
}

func (c headerCarrier) Set(key, value string) {
	c.record.Headers = append(c.record.Headers, stream.Header{Key: key, Value: []byte(value)})
}

func (c headerCarrier) Keys() (keys []string) {
	for _, header := range c.record.Headers {
		keys = append(keys, header.Key)
	}
	return keys
}
