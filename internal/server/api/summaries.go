package api

import (
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// MaxDevicesPerRequest is how many devices a query may name.
const MaxDevicesPerRequest = 1000

// SummaryMessage converts a summary for a response.
func SummaryMessage(s event.Summary) *rekapv1.Summary {
	message := &rekapv1.Summary{
		DeviceId: s.Device, WindowStart: timestamppb.New(s.WindowStart), Count: s.Count,
		MeanC: new(s.Mean.Round().Float()), MinC: new(s.Min.Round().Float()), MaxC: new(s.Max.Round().Float()),
	}
	if !s.LastEventAt.IsZero() {
		message.LastEventTime = timestamppb.New(s.LastEventAt)
	}
	return message
}

// SummaryMessages converts a list.
func SummaryMessages(summaries []event.Summary) []*rekapv1.Summary {
	messages := make([]*rekapv1.Summary, len(summaries))
	for i, s := range summaries {
		messages[i] = SummaryMessage(s)
	}
	return messages
}

// ReadSummary is the inverse of SummaryMessage.
func ReadSummary(m *rekapv1.Summary) (event.Summary, error) {
	mean, meanErr := event.FromFloat(m.GetMeanC())
	lowest, minErr := event.FromFloat(m.GetMinC())
	highest, maxErr := event.FromFloat(m.GetMaxC())
	s := event.Summary{Device: m.GetDeviceId(), WindowStart: m.GetWindowStart().AsTime(), Count: m.GetCount(), Mean: mean, Min: lowest, Max: highest}
	if m.GetLastEventTime() != nil {
		s.LastEventAt = m.GetLastEventTime().AsTime()
	}
	return s, errors.Join(meanErr, minErr, maxErr)
}

// ReadDevices checks the device ids in a request's field, and returns them sorted and without repeats.
func ReadDevices(field string, ids ...string) ([]string, error) {
	if len(ids) > MaxDevicesPerRequest {
		return nil, InvalidField(field, "has %d devices; the limit is %d, and none means all", len(ids), MaxDevicesPerRequest)
	}
	for _, id := range ids {
		if invalid, ok := errors.AsType[*event.InvalidError](event.ValidateDevice(id)); ok {
			return nil, InvalidField(field, "%s", invalid.Reason)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), nil
}

// ReadTime checks a request's timestamp. It returns nil for one that is unset.
func ReadTime(field string, timestamp *timestamppb.Timestamp) (*time.Time, error) {
	if timestamp == nil {
		return nil, nil
	}
	if !timestamp.IsValid() {
		return nil, InvalidField(field, "is not a time in the years 1 to 9999; are its seconds really milliseconds?")
	}
	return new(timestamp.AsTime()), nil
}

// ReadTemperature checks a request's degrees Celsius. It returns nil for a field that is unset.
func ReadTemperature(field string, degrees *float64) (*event.Temperature, error) {
	if degrees == nil {
		return nil, nil
	}
	t, err := event.FromFloat(*degrees)
	if err != nil {
		return nil, InvalidField(field, "%v", err)
	}
	return &t, nil
}
