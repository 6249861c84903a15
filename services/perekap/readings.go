package perekap

import (
	"context"
	"errors"
	"math/bits"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

const (
	maxWindowsOfReadings = 1000
	// A page reads at most so many offsets of the events, and of the set-aside topic.
	maxEventsScanned, maxSetAsideScanned = 500_000, 100_000
	readingsTimeout                      = 30 * time.Second
)

// readingsList is one page of ListReadings while it is filled.
type readingsList struct {
	*builtIn
	window.Inquiry
	readingsCursor
	page   api.Page
	events kafka.Topic
	// counted is how many events the state has in the windows that the range holds whole.
	counted int64
	found   []window.Logged
}

func (s *builtIn) ListReadings(ctx context.Context, request *rekapv1.ListReadingsRequest) (*rekapv1.ListReadingsResponse, error) {
	l, err := s.readReadingsRequest(request)
	if err != nil {
		return nil, err
	}
	if err := s.whileScanning(ctx, readingsTimeout, l.fill); err != nil {
		return nil, err
	}
	return l.response(), nil
}

func (l *readingsList) fill(ctx context.Context) (err error) {
	if l.events, err = l.config.Engine.Kafka.Describe(ctx, l.config.Events.Name); err != nil {
		return api.Unavailable(err)
	}
	if l.page.After != nil && (l.topic != hashOfTopic(l.events) || len(l.unread) > int(l.events.Partitions)) {
		return api.InvalidField("page_token", "is from before %s was deleted; start the list again", l.events.Name)
	}
	for _, step := range []func(context.Context) error{l.locate, l.scan, l.noteSetAside, l.noteRetracted, l.judge} {
		if err := step(ctx); err != nil {
			return api.Unavailable(err)
		}
	}
	return nil
}

func (s *builtIn) readReadingsRequest(request *rekapv1.ListReadingsRequest) (*readingsList, error) {
	if _, err := api.ReadDevices("device_id", request.GetDeviceId()); err != nil {
		return nil, err
	}
	span, err := api.ReadSpan(request.GetStartTime(), request.GetEndTime())
	if err != nil {
		return nil, err
	}
	if span.From == nil {
		return nil, api.InvalidField("start_time", "is missing; give the window_start of the summary whose readings you want")
	}
	settings, err := s.started()
	if err != nil {
		return nil, api.Unavailable(err)
	}
	l := &readingsList{builtIn: s}
	l.Inquiry = window.Inquiry{Settings: settings, Device: request.GetDeviceId(), From: *span.From}
	_, l.To = settings.WindowAt(l.From)
	if span.To != nil {
		l.To = *span.To
	}
	if l.Windows() > maxWindowsOfReadings {
		return nil, api.InvalidField("end_time", "makes a range of %d windows, and the limit is %d; ask for a part at a time", l.Windows(), maxWindowsOfReadings)
	}
	if l.page, err = api.ReadPage(request.GetPageSize(), request.GetPageToken(), 1, "readings", l.Device, l.From.String(), l.To.String()); l.page.After == nil {
		return l, err
	}
	var ok bool
	if l.readingsCursor, ok = unpackReadingsCursor(l.page.After[0]); !ok {
		return nil, api.ForeignToken()
	}
	return l, nil
}

// locate starts a list where the range's events can first have arrived: at its start, or earlier if their dates were in the future.
func (l *readingsList) locate(ctx context.Context) error {
	var firstOffsets map[int32]int64
	err := l.engine.Query(ctx, l.Owner(l.Device), func(_ []byte, state stream.View) error {
		firstOffsets, l.counted = l.Survey(state)
		return nil
	})
	if err != nil {
		return err
	}
	extents, err := l.config.Engine.Kafka.StableExtents(ctx, l.events)
	if err != nil {
		return err
	}
	if l.page.After == nil {
		// Kafka gives the times before 1970 other meanings.
		since := time.UnixMilli(max(0, l.From.Add(-l.Grace).UnixMilli()))
		l.topic, l.claims = hashOfTopic(l.events), window.Claims{}
		if l.unread, err = l.config.Engine.Kafka.ExtentsSince(ctx, l.events, since); err != nil {
			return err
		}
		for partition, first := range firstOffsets {
			if int(partition) < len(l.unread) {
				l.unread[partition].Start = min(l.unread[partition].Start, first)
			}
		}
	}
	for i, unread := range l.unread {
		l.unread[i] = extents[i]
		l.unread[i].Start, l.unread[i].End = max(extents[i].Start, unread.Start), min(extents[i].End, unread.End)
	}
	return nil
}

func (l *readingsList) scan(ctx context.Context) error {
	budget := int64(maxEventsScanned)
	for i := range l.unread {
		unread, part := &l.unread[i], l.unread[i]
		part.End = min(part.End, part.Start+budget)
		err := l.config.Engine.Kafka.Scan(ctx, l.config.Engine.Group, part, func(batch stream.Batch) error {
			for j := range batch.Records {
				if len(l.found) == l.page.Size {
					unread.Start = batch.Records[j].Offset
					return errPieceIsFull
				}
				l.consider(&batch.Records[j])
			}
			return nil
		})
		if errors.Is(err, errPieceIsFull) {
			return nil
		} else if err != nil {
			return err
		}
		unread.Start, budget = max(part.Start, part.End), budget-max(0, part.End-part.Start)
	}
	return nil
}

func (l *readingsList) consider(r *stream.Record) {
	if e, err := event.Parse(r.Text()); err == nil && e.Device == l.Device && !e.OccurredAt.Before(l.From) && e.OccurredAt.Before(l.To) {
		// The copy lets go of the record, and an id that is too long is invalid anyway.
		e.Device, e.ID = l.Device, strings.Clone(e.ID[:min(len(e.ID), event.MaxIDBytes+1)])
		l.found = append(l.found, window.Logged{Event: e, Origin: r.Origin()})
	}
}

// noteSetAside tells a record that was set aside from a later copy of it that counts.
func (l *readingsList) noteSetAside(ctx context.Context) error {
	if len(l.found) == 0 {
		return nil
	}
	cluster, byOrigin, sinceMs := l.config.Engine.Kafka, map[stream.Origin]*window.Logged{}, time.Now().UnixMilli()
	for i := range l.found {
		byOrigin[l.found[i].Origin], sinceMs = &l.found[i], min(sinceMs, l.found[i].TimeMs)
	}
	topic, err := cluster.Describe(ctx, l.setAside.Spec.Name)
	if err != nil {
		return err
	}
	extents, err := cluster.ExtentsSince(ctx, topic, time.UnixMilli(max(0, sinceMs-stream.MaxClockLeadMs)))
	if err != nil {
		return err
	}
	for i, extent := range extents {
		extents[i].End = min(extent.End, extent.Start+maxSetAsideScanned)
	}
	return cluster.ScanRecords(ctx, l.config.Engine.Group, extents, func(r *stream.Record) error {
		if origin, _ := r.ForwardedOrigin(); byOrigin[origin] != nil {
			reason, _ := r.Header(stream.HeaderReason)
			byOrigin[origin].Outcome = window.Outcome(reason)
		}
		return nil
	})
}

func (l *readingsList) noteRetracted(ctx context.Context) error {
	if len(l.found) == 0 {
		return nil
	}
	return engine.ScanRetractions(ctx, &l.config.Engine, 0, func(r *stream.Retraction, _ int64) bool {
		for i := 0; r.Key == l.Device && r.TopicID == l.events.ID && i < len(l.found); i++ {
			if e := &l.found[i]; e.Outcome == "" && r.Follows(e.Origin) && r.Contains(e.OccurredAt) {
				e.Outcome = window.Retracted
			}
		}
		return true
	})
}

func (l *readingsList) judge(ctx context.Context) error {
	var judged []window.Logged
	err := l.engine.Query(ctx, l.Owner(l.Device), func(saved []byte, state stream.View) (err error) {
		judged, err = l.Judge(saved, state, l.found, time.Now())
		return err
	})
	l.found = judged
	l.Claim(l.found, l.claims)
	return err
}

var readingOutcomes = map[window.Outcome]rekapv1.ReadingOutcome{
	window.Counted: rekapv1.ReadingOutcome_READING_OUTCOME_COUNTED, window.Duplicate: rekapv1.ReadingOutcome_READING_OUTCOME_DUPLICATE,
	window.Retracted: rekapv1.ReadingOutcome_READING_OUTCOME_RETRACTED, window.Pending: rekapv1.ReadingOutcome_READING_OUTCOME_PENDING,
	window.Forgotten: rekapv1.ReadingOutcome_READING_OUTCOME_UNSPECIFIED,
}

func (l *readingsList) response() *rekapv1.ListReadingsResponse {
	response := new(rekapv1.ListReadingsResponse)
	for _, e := range l.found {
		reading := &rekapv1.Reading{
			EventId: strings.ToValidUTF8(e.ID, "?"), OccurTime: timestamppb.New(e.OccurredAt), TemperatureC: new(e.Temperature.Float()),
			ArriveTime: timestamppb.New(time.UnixMilli(e.TimeMs)), Partition: e.Partition, Offset: e.Offset,
		}
		var isKnown bool
		if reading.Outcome, isKnown = readingOutcomes[e.Outcome]; !isKnown {
			reading.Outcome, reading.Reason = rekapv1.ReadingOutcome_READING_OUTCOME_SET_ASIDE, string(e.Outcome)
		}
		response.Readings = append(response.Readings, reading)
	}
	for _, unread := range l.unread {
		if unread.Start < unread.End {
			response.NextPageToken = l.page.Token(l.pack())
			return response
		}
	}
	response.MissingCount = max(0, l.counted-l.claimedInWholeWindows())
	return response
}

func (l *readingsList) claimedInWholeWindows() (count int64) {
	for number, claimed := range l.claims {
		for i := 0; l.HoldsWhole(number) && i < len(claimed); i++ {
			count += int64(bits.OnesCount8(claimed[i]))
		}
	}
	return count
}
