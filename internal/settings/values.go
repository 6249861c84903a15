package settings

import (
	"regexp"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/internal/serde/timespan"
)

// A longer duration could overflow in a sum of windows and times.
const longestDuration = 20 * 365 * timespan.Day

// Name reads the name of a topic or a consumer group.
func (s *Section) Name(key string) string {
	text := s.Text(key)
	err := stream.CheckName(text)
	s.Forbid(key, err != nil, "is wrong: %v", err)
	return text
}

// Duration is 0 by default.
func (s *Section) Duration(key string) time.Duration {
	d, err := timespan.Parse(s.Text(key))
	s.Forbid(key, err != nil, "is wrong: %v", err)
	s.Forbid(key, d%time.Millisecond != 0 || d > longestDuration, "must be whole milliseconds, and at most 20 years")
	return d
}

// Zone is nil by default.
func (s *Section) Zone(key string) *time.Location {
	text := s.Text(key)
	if !s.Has(key) {
		return nil
	}
	zone, err := calendar.ParseZone(text)
	s.Forbid(key, err != nil, "is wrong: %v", err)
	s.Forbid(key, zone == time.Local, "would differ from one machine to the next; write a name such as Asia/Jakarta")
	return zone
}

var (
	arrayIndex = regexp.MustCompile(`\[(\d+)]`)
	dottedPath = regexp.MustCompile(`^[^.\[\]*]+(\.[^.\[\]*]+)*$`)
)

// Path takes a.b.0 or $.a.b[0], and returns the former.
func (s *Section) Path(key string) string {
	text := s.Text(key)
	path := strings.TrimPrefix(arrayIndex.ReplaceAllString(text, ".$1"), "$.")
	s.Forbid(key, !dottedPath.MatchString(path), "is %q; write a path to one field, such as data.order_id", text)
	return path
}
