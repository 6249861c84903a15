package api

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde/timespan"
)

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

// CheckWholeWindows refuses a span that cuts a window, or holds none.
func CheckWholeWindows(span stream.Span, window time.Duration) error {
	for i, side := range []*time.Time{span.From, span.To} {
		if side == nil || WindowStart(*side, window).Equal(*side) {
			continue
		}
		start := WindowStart(*side, window)
		return InvalidField([]string{"start_time", "end_time"}[i], "lies inside a window of %s, and only whole ones can be removed; write %s or %s",
			timespan.Format(window), start.Format(time.RFC3339), start.Add(window).Format(time.RFC3339))
	}
	if span.From != nil && span.To != nil && span.From.Equal(*span.To) {
		return InvalidField("end_time", "equals start_time, so the range is empty; write the end of the last window")
	}
	return nil
}
