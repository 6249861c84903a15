package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/pkg/event"
)

// duration is a Go duration, or a whole number of days such as 7d.
type duration struct{ time.Duration }

func (d *duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = timespan.Parse(string(text))
	return err
}

// zone is an IANA name or a fixed offset. Its Location is nil if it was not given.
type zone struct{ *time.Location }

func (z *zone) UnmarshalText(text []byte) (err error) {
	z.Location, err = calendar.ParseZone(string(text))
	return err
}

// parseInstant reads a flag's date or time. One without an offset is in the zone, or else UTC.
func parseInstant(flag, text string, in zone) (time.Time, error) {
	joined := strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if at, err := time.Parse(layout, joined); err == nil {
			return at, nil
		}
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if wall, err := time.Parse(layout, joined); err == nil {
			return calendar.FirstInstant(wall, cmp.Or(in.Location, time.UTC)), nil
		}
	}
	return time.Time{}, settings.Usagef("%s: %q is not a time; write 2026-11-07, 2026-11-07T08:00 or 2026-11-07T08:00:00+07:00", flag, text)
}

// degrees is a temperature in °C. Its value is nil if it was not given.
type degrees struct{ value *float64 }

func (d *degrees) UnmarshalText(text []byte) error {
	t, err := event.ParseTemperature(string(text), event.Celsius)
	if err != nil {
		return fmt.Errorf("%q %w; write degrees Celsius, such as 8 or -17.5", text, err)
	}
	d.value = new(t.Float())
	return nil
}
