package api

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde/timespan"
)

// SpanRequest selects windows by their starts.
type SpanRequest interface {
	GetStartTime() *timestamppb.Timestamp
	GetEndTime() *timestamppb.Timestamp
}

// ReadSpan checks a request's start_time and end_time.
func ReadSpan(start, end *timestamppb.Timestamp) (span stream.Span, err error) {
	if span.From, err = ReadTime("start_time", start); err != nil {
		return span, err
	}
	if span.To, err = ReadTime("end_time", end); err != nil {
		return span, err
	}
	if span.From != nil && span.To != nil && span.To.Before(*span.From) {
		return span, InvalidField("end_time", "is before start_time; swap them")
	}
	return span, nil
}

// WindowStart is that of the window of this size which contains an instant. Windows are whole seconds, counted from 1970.
func WindowStart(within time.Time, window time.Duration) time.Time {
	size := int64(window / time.Second)
	return time.Unix(within.Unix()-(within.Unix()%size+size)%size, 0).UTC()
}

// Tumbling returns the function that CheckWholeWindows needs for such windows.
func Tumbling(window time.Duration) func(time.Time) (start, end time.Time) {
	return func(within time.Time) (start, end time.Time) {
		return WindowStart(within, window), WindowStart(within, window).Add(window)
	}
}

// CheckWholeWindows refuses a span that cuts a window, or holds none.
func CheckWholeWindows(span stream.Span, windowAt func(time.Time) (start, end time.Time)) error {
	for i, side := range []*time.Time{span.From, span.To} {
		if side == nil {
			continue
		}
		if start, end := windowAt(*side); !start.Equal(*side) {
			return InvalidField([]string{"start_time", "end_time"}[i], "lies inside a window of %s, and only whole ones can be removed; write %s or %s",
				timespan.Format(end.Sub(start)), start.Format(time.RFC3339Nano), end.Format(time.RFC3339Nano))
		}
	}
	if span.From != nil && span.To != nil && span.From.Equal(*span.To) {
		return InvalidField("end_time", "equals start_time, so the range is empty; write the end of the last window")
	}
	return nil
}
