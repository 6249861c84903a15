package stamp

import (
	"regexp"
	"strings"
	"time"
)

// Zone is what a file says about the zone of its times.
type Zone struct {
	// Name is as the file writes it.
	Name string
	// Location is nil for letters that several zones may share, and for an offset that has lost its sign.
	Location *time.Location
	// OnlyInWinter is set for a zone as Windows names it, by its standard offset: "(UTC+01:00) Amsterdam".
	OnlyInWinter bool
}

var (
	zoneName   = regexp.MustCompile(`\b(?:Africa|America|Antarctica|Asia|Atlantic|Australia|Etc|Europe|Indian|Pacific|US)(?:/[\w+-]+)+`)
	zoneOffset = regexp.MustCompile(`(?i)(?:(?:UTC|GMT) ?([+-]) ?(\d[\d:.,]*\d|\d)|(?:^|[ (\[])([+-])(\d\d:?\d\d)\b)(\) \pL)?`)
	// Programs that tidy up column names lose the sign: "Date.Time..GMT.04.00".
	tidiedOffset  = regexp.MustCompile(`(?i)(?:UTC|GMT)[ ._+-]*(?:plus|minus)?[ ._]*\d[\d:._]*`)
	fixedLetters  = regexp.MustCompile(`(?i)(?:^|[^a-z])(UTC|GMT|WIB|WITA|WIT)(?:$|[^a-z])|(?-i:[a-z](UTC|Utc|GMT)$)`)
	sharedLetters = regexp.MustCompile(`\b(?:[CEW]ES?T|[BHIJK]ST|MSK|(?:[ECMP]|AK|A[ECW]|NZ)[SD]T)\b`)
)

// ZoneIn finds the zone in a text such as "Date Time, GMT-04:00", "time_utc" or "Europe/Berlin".
func ZoneIn(text string) (Zone, bool) {
	text = strings.NewReplacer("−", "-", "–", "-").Replace(text)
	if name := zoneName.FindString(text); name != "" {
		location, _ := time.LoadLocation(name) // nil for a name that is not known
		return Zone{Name: name, Location: location}, true
	}
	if match := zoneOffset.FindStringSubmatch(text); match != nil {
		written := strings.Join(match[1:5], "")
		zone := Zone{Name: "UTC" + written, OnlyInWinter: match[5] != ""}
		if offset, rest, ok := cutOffset(written); ok && rest == "" {
			zone.Location = time.FixedZone(zone.Name, int(offset.Seconds()))
		}
		return zone, true
	}
	if name := tidiedOffset.FindString(text); name != "" {
		return Zone{Name: name}, true
	}
	if match := fixedLetters.FindStringSubmatch(text); match != nil {
		name := strings.ToUpper(match[1] + match[2])
		return Zone{Name: name, Location: time.FixedZone(name, int(fixedZones[name].Seconds()))}, true
	}
	name := sharedLetters.FindString(text)
	return Zone{Name: name}, name != ""
}

// IsExact reports whether the zone settles an instant by itself.
func (z Zone) IsExact() bool { return z.Location != nil && !z.OnlyInWinter }

// IsLetters reports whether the zone is an abbreviation such as CST.
func (z Zone) IsLetters() bool { return z.Location == nil && sharedLetters.MatchString(z.Name) }

// Allows reports whether the file may mean the given zone, at about this time.
func (z Zone) Allows(given *time.Location, at time.Time) bool {
	if z.IsExact() {
		_, stated := at.In(z.Location).Zone()
		_, offset := at.In(given).Zone()
		return stated == offset
	}
	for _, month := range []time.Month{time.January, time.July} {
		season := time.Date(at.Year(), month, 15, 0, 0, 0, 0, given)
		name, _ := season.Zone()
		// An offset that was given as a number has no letters to compare.
		if z.Location == nil && (!z.IsLetters() || name == z.Name || strings.ContainsAny(name, "+-")) ||
			z.Location != nil && (Zone{Location: z.Location}).Allows(given, season) {
			return true
		}
	}
	return false
}

var datePattern = regexp.MustCompile(`(?i)\b(?:(dd?[-/. ]mm?[-/. ]yy)|(mm?[-/. ]dd?[-/. ]yy)|(yy[-/. ]mm?[-/. ]d))`)

// OrderIn finds the order in a text such as "Time (DD/MM/YYYY)". It returns 0 if there is none.
func OrderIn(text string) Order {
	for i, pattern := range datePattern.FindStringSubmatch(text) {
		if i > 0 && pattern != "" {
			return DayFirst << (i - 1)
		}
	}
	return 0
}
