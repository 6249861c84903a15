package telemetry

import (
	"context"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// One piece of batched work continues this many traces. Its first span says how many records were left out.
	maxTraces = 64
	// Of each, the outputs for this many records carry it on.
	maxKeys = 1024
)

// Traces are those of the records that wait for batched work, such as a commit. The zero value is ready.
type Traces struct {
	waiting []*sender
	// unfollowed counts the sampled records that came while waiting was full.
	unfollowed int
}

// sender is the span that wrote some records of one source.
type sender struct {
	header string
	span   trace.SpanContext
	source int
	// offset is that of its first record.
	offset int64
	// keys are digests, as a key may be large.
	keys []uint64
}

// Note takes the sampled traces of records that were read. The caller numbers its sources.
func (t *Traces) Note(source int, records []stream.Record) {
	if !tracing.Load() {
		return
	}
	var s *sender
	for i := range records {
		r := &records[i]
		header, _ := r.Header(headerTraceParent)
		if !looksSampled(header) {
			continue
		}
		if s == nil || s.header != string(header) {
			s = t.senderOf(source, r, header)
		}
		if s != nil && len(r.Key) > 0 && len(s.keys) < maxKeys {
			s.keys = append(s.keys, xxh3.Hash(r.Key))
		}
	}
}

// looksSampled saves parsing the header, as some producers put one on every record.
func looksSampled(traceParent []byte) bool {
	const flagsEnd = len("00-") + 32 + len("-") + 16 + len("-01")
	return len(traceParent) >= flagsEnd && strings.IndexByte("13579bdf", traceParent[flagsEnd-1]) >= 0
}

// senderOf returns nil if the record's trace is not followed.
func (t *Traces) senderOf(source int, r *stream.Record, header []byte) *sender {
	if i := slices.IndexFunc(t.waiting, func(s *sender) bool { return s.source == source && s.header == string(header) }); i >= 0 {
		return t.waiting[i]
	}
	if len(t.waiting) == maxTraces {
		t.unfollowed++
		return nil
	}
	span := spanOf(r)
	if !span.IsSampled() {
		return nil
	}
	s := &sender{header: string(header), span: span, source: source, offset: r.Offset}
	t.waiting = append(t.waiting, s)
	return s
}

// Work is one piece of batched work, with a span in each trace that it continues.
type Work struct {
	senders []*sender
	spans   []trace.Span
}

// Start begins the work on each source's records before an offset. A span can have only one parent, so each
// trace gets one: the first, which is in the returned context, links to the others, and they link to it.
func (t *Traces) Start(ctx context.Context, name string, end func(source int) int64, attributes ...attribute.KeyValue) (context.Context, Work) {
	var w Work
	var first trace.Span
	workCtx := ctx
	t.waiting = slices.DeleteFunc(t.waiting, func(s *sender) bool {
		if s.offset >= end(s.source) {
			return false
		}
		spanCtx, span := tracer().Start(trace.ContextWithRemoteSpanContext(ctx, s.span), name,
			trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(attributes...))
		switch {
		case !span.SpanContext().IsSampled():
		case first == nil:
			workCtx, first = spanCtx, span
		default:
			first.AddLink(trace.Link{SpanContext: span.SpanContext()})
			span.AddLink(trace.Link{SpanContext: first.SpanContext()})
		}
		w.senders, w.spans = append(w.senders, s), append(w.spans, span)
		return true
	})
	if first != nil && t.unfollowed > 0 {
		first.SetAttributes(attribute.Int("rekap.unfollowed_records", t.unfollowed))
		t.unfollowed = 0
	}
	return workCtx, w
}

// Traced reports whether the work continues any trace.
func (w Work) Traced() bool { return len(w.spans) > 0 }

// Mark puts a trace on each output that has the key of one of its records; of several, the last read.
// An output that has a trace already, as a forwarded record does, keeps it.
func (w Work) Mark(outputs []stream.Record) {
	if !w.Traced() {
		return
	}
	headersByKey := map[uint64][]stream.Header{}
	for i, span := range w.spans {
		if headers := headersOf(span); headers != nil {
			for _, key := range w.senders[i].keys {
				headersByKey[key] = headers
			}
		}
	}
	for i := range outputs {
		if _, traced := outputs[i].Header(headerTraceParent); !traced {
			if headers, ok := headersByKey[xxh3.Hash(outputs[i].Key)]; ok {
				addHeaders(&outputs[i], headers)
			}
		}
	}
}

// End ends the spans, and returns err as the function End does.
func (w Work) End(err error) error {
	for _, span := range w.spans {
		err = End(span, err)
	}
	return err
}
