package stamp

import (
	"cmp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const maxStampBytes = 80

// Parse reads a date, a time of day or both. Every part of the text must make sense.
func Parse(text string) (Stamp, bool) {
	if text == "" || text[0] == '-' || len(text) > maxStampBytes {
		return Stamp{}, false
	}
	if whole, fraction, ok := splitNumber(withoutExponent(text)); ok {
		return parseNumber(whole, fraction)
	}
	if day, clock, found := strings.Cut(text, " "); found && len(day) == 5 && day == leadingDigits(day) {
		return parseSerialAndClock(day, clock)
	}
	p := parser{rest: text}
	for p.rest != "" {
		if !p.step() {
			return Stamp{}, false
		}
	}
	return p.stamp, p.finishClock() && p.finishDate()
}

type parser struct {
	rest  string
	stamp Stamp

	numbers   [3]string // of the date, as written
	count     int
	month     int // if it was named
	meridiem  byte
	afterZone bool // UTC or GMT, which an offset may follow
}

func (p *parser) hasDate() bool { return p.count == 3 || (p.count == 2 && p.month != 0) }

func (p *parser) step() bool {
	c := p.rest[0]
	switch {
	case isDigit(c):
		return p.number()
	case c == '+', c == '-' && p.stamp.HasClock && (p.hasDate() || p.afterZone || p.count == 0):
		return p.offset()
	case (c == '(' || c == '[') && p.stamp.HasOffset:
		// Java and JavaScript name the zone after its offset.
		p.rest = ""
		return true
	case strings.IndexByte(" -/.,:_()", c) >= 0:
		p.rest = p.rest[1:]
		return true
	}
	r, size := utf8.DecodeRuneInString(p.rest)
	if unicode.IsSpace(r) || strings.ContainsRune("年月日년월일", r) {
		p.rest = p.rest[size:]
		return true
	}
	word := strings.TrimSuffix(p.rest, strings.TrimLeftFunc(p.rest, unicode.IsLetter))
	p.rest = p.rest[len(word):]
	return word != "" && p.word(word)
}

func (p *parser) digits() string {
	digits := leadingDigits(p.rest)
	p.rest = p.rest[len(digits):]
	return digits
}

// digitsAfter takes one of the marks and the digits behind it, if both are there.
func (p *parser) digitsAfter(marks string) string {
	if len(p.rest) < 2 || !isDigit(p.rest[1]) || strings.IndexByte(marks, p.rest[0]) < 0 {
		return ""
	}
	p.rest = p.rest[1:]
	return p.digits()
}

func (p *parser) number() bool {
	digits := p.digits()
	inColonDate := p.count == 1 && len(p.numbers[0]) == 4 && p.month == 0 // 2026:11:07, as cameras write it
	switch {
	case p.hasDate(), len(digits) <= 2 && strings.HasPrefix(p.rest, ":") && !p.stamp.HasClock && !inColonDate:
		return !p.stamp.HasClock && p.clock(digits)
	case len(digits) == 8 && p.count == 0:
		p.numbers, p.count = [3]string{digits[:4], digits[4:6], digits[6:]}, 3
	default:
		p.numbers[p.count] = digits
		p.count++
	}
	return true
}

func (p *parser) clock(hour string) bool {
	var minute, second string
	switch len(hour) {
	case 1, 2:
		if p.rest != "" && strings.IndexByte(":.-h", p.rest[0]) >= 0 {
			mark := p.rest[:1]
			minute = p.digitsAfter(mark)
			second = p.digitsAfter(mark)
			// 8.5 may be half past eight, so only a colon may have one digit behind it.
			if mark != ":" && len(minute) != 2 {
				return false
			}
		}
	case 4, 6:
		hour, minute, second = hour[:2], hour[2:4], hour[4:]
	default:
		return false
	}
	if len(minute) > 2 || len(second) > 2 || atoi(minute) > 59 || atoi(second) > 60 {
		return false
	}
	// A leap second stays in its own minute.
	p.stamp.clock = time.Duration(atoi(hour)*3600+atoi(minute)*60+min(atoi(second), 59)) * time.Second
	if second != "" {
		p.stamp.clock += nanoseconds(p.digitsAfter(".,:"))
	}
	p.stamp.HasClock = true
	return true
}

func (p *parser) offset() bool {
	if !p.stamp.HasClock || (p.stamp.HasOffset && !p.afterZone) {
		return false
	}
	offset, rest, ok := cutOffset(p.rest)
	p.rest, p.afterZone = rest, false
	p.stamp.HasOffset, p.stamp.Offset = true, offset
	return ok
}

// cutOffset takes +7, +07, +0700 or +07:00 from the start of text.
func cutOffset(text string) (offset time.Duration, rest string, ok bool) {
	p := parser{rest: text[1:]}
	hours := p.digits()
	minutes := p.digitsAfter(":")
	if minutes == "" && (len(hours) == 3 || len(hours) == 4) {
		hours, minutes = hours[:len(hours)-2], hours[len(hours)-2:]
	}
	if hours == "" || len(hours) > 2 || atoi(hours) > 14 || (minutes != "" && len(minutes) != 2) || atoi(minutes) > 59 {
		return 0, "", false
	}
	offset = time.Duration(atoi(hours)*60+atoi(minutes)) * time.Minute
	if text[0] == '-' {
		offset = -offset
	}
	return offset, p.rest, true
}

func (p *parser) word(word string) bool {
	switch word {
	case "T":
		return true
	case "Z", "z":
		word = "UTC"
	}
	if offset, ok := fixedZones[strings.ToUpper(word)]; ok {
		if !p.stamp.HasOffset {
			p.stamp.HasOffset, p.stamp.Offset, p.afterZone = true, offset, offset == 0
		}
		return true
	}
	lower := strings.ToLower(word)
	if (lower == "a" || lower == "p") && p.stamp.HasClock {
		rest, dotted := strings.CutPrefix(strings.ToLower(strings.TrimLeft(p.rest, ". \u00a0\u202f")), "m")
		if dotted {
			p.rest = p.rest[len(p.rest)-min(len(rest), len(p.rest)):]
		}
		lower += "m"
	}
	switch month := months[lower]; {
	case lower == "am", lower == "pm":
		first := p.meridiem == 0
		p.meridiem = lower[0]
		return first
	case month != 0:
		first := p.month == 0 && p.count < 3
		p.month = month
		return first
	case fillers[lower] != 0:
		return true
	}
	isAbbreviation := p.stamp.HasClock && len(word) >= 3 && len(word) <= 5 && word == strings.ToUpper(word)
	p.stamp.Abbreviation = word
	return isAbbreviation
}

func (p *parser) finishClock() bool {
	const half = 12 * time.Hour
	s := &p.stamp
	if p.meridiem == 0 {
		return s.clock <= 2*half
	}
	if !s.HasClock || s.clock >= 2*half || (p.meridiem == 'a' && s.clock >= half+time.Hour) {
		return false
	}
	if s.clock %= half; p.meridiem == 'p' {
		s.clock += half
	}
	return true
}

func (p *parser) finishDate() bool {
	s, n := &p.stamp, p.numbers
	s.Form = Settled
	switch {
	case p.count == 0 && p.month == 0:
		s.Form = ClockOnly
		return s.HasClock
	case !p.hasDate():
		return false
	case p.month != 0:
		day, year := n[0], n[1]
		if len(day) == 4 {
			day, year = year, day
		}
		if p.count != 2 || len(day) > 2 || (len(year) != 2 && len(year) != 4) {
			return false
		}
		s.date = [3]int{atoi(year), p.month, atoi(day)}
		if len(year) == 2 {
			s.date[0], s.shortYear = fullYear(s.date[0]), true
		}
	case len(n[0]) == 4 && len(n[1]) <= 2 && len(n[2]) <= 2:
		s.date = [3]int{atoi(n[0]), atoi(n[1]), atoi(n[2])}
	case len(n[0]) <= 2 && len(n[1]) <= 2 && (len(n[2]) == 2 || len(n[2]) == 4):
		s.Form, s.shortYear = Unordered, len(n[2]) == 2
		s.date = [3]int{atoi(n[0]), atoi(n[1]), atoi(n[2])}
		return s.Orders() != 0
	default:
		return false
	}
	return isDate(s.date[0], s.date[1], s.date[2])
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func leadingDigits(text string) string {
	end := 0
	for end < len(text) && isDigit(text[end]) {
		end++
	}
	return text[:end]
}

// atoi is for digits that were checked; none give zero.
func atoi(digits string) int {
	n, _ := strconv.Atoi(cmp.Or(digits, "0"))
	return n
}

// nanoseconds reads the digits behind a second's decimal mark.
func nanoseconds(fraction string) time.Duration {
	return time.Duration(atoi((fraction + "000000000")[:9]))
}
