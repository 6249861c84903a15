package readings

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/internal/importer/readings/table"
)

var (
	// A zone in a line with a time of day is that of the export, or of a mission's start.
	timeOfDay = regexp.MustCompile(`(?:^|[^+−\d:-])\d\d?:\d\d|\d{4}-\d\d-\d\d`)
	aboutZone = regexp.MustCompile(`(?i)zon[ea]|\btz\b|\btime(?:stamp)?s?\b|(?:utc|gmt).offset`)
	// offsetDetail is a line such as "UTC offset: -5".
	offsetDetail = regexp.MustCompile(`^\W*(\pL[\pL _()-]*?)[ :=]+([+−-]?\d[\d:]*)$`)
)

// zoneOf reads a cell that is there to give a zone, in which a bare number is an offset in hours.
func zoneOf(cell string) stamp.Zone {
	switch {
	case table.IsMissing(cell):
		return stamp.Zone{}
	case cell == "Z":
		cell = "UTC"
	case cell[0] >= '0' && cell[0] <= '9':
		cell = "UTC+" + cell
	case strings.HasPrefix(cell, "+"), strings.HasPrefix(cell, "-"), strings.HasPrefix(cell, "−"):
		cell = "UTC" + cell
	}
	zone, _ := stamp.ZoneIn(cell)
	zone.Name = cmp.Or(zone.Name, cell)
	return zone
}

// zoneAbove finds the one zone that the lines above the header state.
func (s *source) zoneAbove() stamp.Zone {
	var found []stamp.Zone
	for _, cells := range s.Preamble {
		line := strings.TrimSpace(strings.Join(cells, " "))
		zone, ok := stamp.ZoneIn(line)
		if detail := offsetDetail.FindStringSubmatch(line); detail != nil && heading.IsZone(detail[1]) {
			zone, ok = zoneOf(detail[2]), true
		} else if !ok || timeOfDay.MatchString(line) {
			continue
		}
		if ok && (aboutZone.MatchString(line) || slices.Contains(cells, zone.Name) || strings.ContainsAny(zone.Name, "+-/")) {
			found = append(found, zone)
		}
	}
	// A zone's name says more than its offset on the day of the export, and that more than its letters.
	found = narrow(narrow(found, stamp.Zone.IsExact), func(z stamp.Zone) bool { return strings.Contains(z.Name, "/") })
	if len(found) == 0 || slices.ContainsFunc(found, func(z stamp.Zone) bool { return z.Name != found[0].Name }) {
		return stamp.Zone{}
	}
	return found[0]
}

func (p *plan) settleZone() error {
	s, c := p.source, &p.instant
	c.zoneIndex = noColumn
	origin := "the header"
	if c.zone.Name == "" {
		c.zone, origin = s.zoneAbove(), "the lines above the header"
		columns := s.where(func(i int) bool {
			mayBeZone := slices.Contains([]string{"zone", "offset", ""}, heading.Key(s.Names[i]))
			return !slices.Contains(c.indexes, i) && (heading.IsZone(s.Names[i]) || mayBeZone && mostly(p.readings, i, isZoneAlone))
		})
		if len(columns) > 0 {
			c.zoneIndex = narrow(columns, func(i int) bool { return zoneOf(p.readings[0].Cell(i)).IsExact() })[0]
		}
	}
	bare := slices.IndexFunc(p.readings, func(row table.Record) bool {
		parsed, _, err := p.readWall(c.text(&row))
		return err == nil && !parsed.HasOffset
	})
	first := c.statedZone(&p.readings[max(0, bare)])
	switch {
	case bare < 0 && p.options.Zone != nil:
		p.note("zone: each time has its own, so --tz is not used")
	case bare < 0:
		p.note("zone: each time has its own")
	case !first.IsExact():
		p.note("zone: %s from --tz", p.options.Zone)
	case c.zoneIndex != noColumn:
		p.note("zone: column %s", s.label(c.zoneIndex))
	default:
		p.note("zone: %s from %s", c.zone.Name, origin)
	}
	if zone := cmp.Or(p.options.Zone, first.Location); zone != nil {
		c.direction = p.findDirection(zone)
	}
	return nil
}

func isZoneAlone(cell string) bool {
	zone, ok := stamp.ZoneIn(cell)
	return ok && strings.HasSuffix(zone.Name, cell)
}

func (c *instantColumns) statedZone(record *table.Record) stamp.Zone {
	if own := c.zones.get(record.Cell(c.zoneIndex), zoneOf); own.Name != "" {
		return own
	}
	return c.zone
}

// place turns a wall clock time into an instant, in the zone that the file states or else in that of --tz.
func (p *plan) place(record *table.Record, wall time.Time, letters, device string, folds *stamp.Folds) (time.Time, error) {
	stated, flag := p.instant.statedZone(record), p.options.Zone
	if letters == "" && p.instant.zoneIndex != noColumn && stated.IsLetters() {
		letters = stated.Name
	} else if letters != "" && !strings.Contains(stated.Name, "/") {
		stated = stamp.Zone{Name: letters}
	}
	zone := flag
	if stated.IsExact() {
		zone = stated.Location
	}
	if zone == nil || (!stated.IsExact() && !stated.Allows(flag, wall)) {
		return wall, p.askForZone(record, stated, wall)
	}
	at, err := folds.Instant(wall, zone, letters, device)
	if err == nil && flag != nil && stated.IsExact() && !stated.Allows(flag, at) {
		return at, needf(func(o *Options) { o.Zone = nil }, "--tz says %s, but the file says that the time on line %d is in %s; drop --tz, or correct the file",
			flag, record.Line, quote(stated.Name))
	}
	return at, err
}

func (p *plan) askForZone(record *table.Record, stated stamp.Zone, wall time.Time) error {
	reason := "have no zone"
	if stated.Name != "" {
		reason = fmt.Sprintf("are in %s, which fixes no offset", quote(stated.Name))
	}
	if p.options.Zone != nil {
		reason = fmt.Sprintf("are in %s, which --tz %s is not", quote(stated.Name), p.options.Zone)
	}
	// The example is this machine's zone, unless the file rules that out.
	link, _ := os.Readlink("/etc/localtime")
	_, local, _ := strings.Cut(link, "zoneinfo/")
	var fix func(*Options)
	for _, name := range slices.Backward([]string{
		os.Getenv("TZ"), local, "UTC", "Europe/Berlin", "Europe/Athens", "Europe/London", "America/New_York", "America/Chicago",
		"America/Denver", "America/Los_Angeles", "Asia/Kolkata", "Asia/Tokyo", "Australia/Sydney", "Pacific/Auckland",
	}) {
		if zone, err := time.LoadLocation(name); name != "" && err == nil && stated.Allows(zone, wall) {
			fix = func(o *Options) { o.Zone = zone }
		}
	}
	return needf(fix, "times such as %s on line %d %s; pass --tz with the logger's zone, such as Asia/Jakarta, UTC or +07:00",
		quote(p.instant.text(record)), record.Line, reason)
}
