package transform

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// dateFormat is a pattern of Java's SimpleDateFormat, in English and UTC.
type dateFormat struct {
	pattern string
	pieces  []datePiece
	// finder has a group for each piece. As in Java, text may follow.
	finder *regexp.Regexp
}

// datePiece is a letter that stands so many times, or literal text.
type datePiece struct {
	letter  byte
	count   int
	literal string
}

func (p datePiece) isNumber() bool {
	return p.letter != 0 && strings.IndexByte("ydHhmsS", p.letter) >= 0 || p.letter == 'M' && p.count < 3
}

var datePattern = regexp.MustCompile(`''|'(?:[^']|'')+'|y+|M+|d+|H+|h+|m+|s+|S+|a+|E+|X+|Z+|z+|(?s:.)`)

func compileDateFormat(pattern string) (*dateFormat, error) {
	f, finder := &dateFormat{pattern: pattern}, "^"
	for _, text := range datePattern.FindAllString(pattern, -1) {
		switch first := text[0]; {
		case text == "''":
			f.pieces = append(f.pieces, datePiece{literal: "'"})
		case first == '\'' && len(text) > 1:
			f.pieces = append(f.pieces, datePiece{literal: strings.ReplaceAll(text[1:len(text)-1], "''", "'")})
		case strings.IndexByte("yMdHhmsSaEXZz", first) >= 0:
			f.pieces = append(f.pieces, datePiece{letter: first, count: len(text)})
		case first == '\'' || 'a' <= first|0x20 && first|0x20 <= 'z':
			return nil, fmt.Errorf("%s is not supported; use y, M, d, H, h, m, s, S, a, E, X, Z and z, and put other letters in single quotes", text)
		default:
			f.pieces = append(f.pieces, datePiece{literal: text})
		}
	}
	for i, piece := range f.pieces {
		switch {
		case piece.letter == 0:
			finder += "(" + regexp.QuoteMeta(piece.literal) + ")"
		case piece.isNumber() && i+1 < len(f.pieces) && f.pieces[i+1].isNumber():
			finder += fmt.Sprintf(`(\d{%d})`, min(piece.count, 9))
		case piece.isNumber():
			finder += ` *(\d{1,9})`
		case strings.IndexByte("XZz", piece.letter) >= 0:
			finder += `((?:GMT)?[+-]\d\d(?::?\d\d)?|Z|UTC|GMT)`
		default:
			finder += `([A-Za-z]+)`
		}
	}
	var err error
	f.finder, err = regexp.Compile(finder)
	return f, err
}

func (f *dateFormat) format(at time.Time) string {
	var text strings.Builder
	for _, p := range f.pieces {
		numbers := map[byte]int{
			'y': at.Year(), 'M': int(at.Month()), 'd': at.Day(), 'H': at.Hour(), 'h': (at.Hour()+11)%12 + 1, 'm': at.Minute(), 's': at.Second(), 'S': at.Nanosecond() / 1e6,
		}
		switch {
		case p.letter == 'y' && p.count == 2:
			text.WriteString(at.Format("06"))
		case p.isNumber():
			fmt.Fprintf(&text, "%0*d", p.count, numbers[p.letter])
		case p.letter == 0:
			text.WriteString(p.literal)
		default:
			text.WriteString(at.Format(p.layout(p.count > 3)))
		}
	}
	return text.String()
}

// layout is Go's for a piece that is written in words.
func (p datePiece) layout(inFull bool) string {
	layout := map[byte]string{'M': "January", 'E': "Monday", 'a': "PM", 'X': "Z07", 'Z': "-0700", 'z': "MST"}[p.letter]
	if !inFull && (p.letter == 'M' || p.letter == 'E') {
		return layout[:3]
	}
	return layout
}

// parse refuses a day or an hour that does not exist, which Java would carry over. It takes over three digits of S for a fraction.
func (f *dateFormat) parse(text string) (time.Time, error) {
	found := f.finder.FindStringSubmatch(text)
	parts, offset, ok := map[byte]int{'y': 1970, 'M': 1, 'd': 1}, 0, found != nil
	for i := 0; ok && i < len(f.pieces); i++ {
		switch p, word := f.pieces[i], found[i+1]; {
		case p.letter == 'y' && p.count <= 2 && len(word) == 2:
			year, _ := time.Parse("06", word) // any two digits are a year
			parts['y'] = year.Year()
		case p.letter == 'S':
			parts['S'], _ = strconv.Atoi(word[:min(len(word), 3)])
		case p.isNumber():
			parts[p.letter], _ = strconv.Atoi(word)
		case p.letter == 'M':
			month, err := time.Parse(p.layout(len(word) > 3), word)
			parts['M'], ok = int(month.Month()), err == nil
		case p.letter == 'a' && strings.EqualFold(word, "PM"):
			parts['a'] = 12
		case p.letter == 'a':
			ok = strings.EqualFold(word, "AM")
		case p.letter != 0 && p.letter != 'E':
			offset = offsetSeconds(word)
		}
	}
	if hour, onTwelveHourClock := parts['h']; onTwelveHourClock {
		parts['H'], ok = hour%12+parts['a'], ok && hour <= 12
	}
	at := time.Date(parts['y'], time.Month(parts['M']), parts['d'], parts['H'], parts['m'], parts['s'], parts['S']*1e6, time.FixedZone("", offset))
	if !ok || int(at.Month()) != parts['M'] || at.Day() != parts['d'] || at.Hour() != parts['H'] || at.Minute() != parts['m'] {
		return at, fmt.Errorf("%.60q, which is no time of the format %s", text, f.pattern)
	}
	return at, nil
}

func offsetSeconds(zone string) int {
	signed := strings.ReplaceAll(strings.TrimLeft(zone, "GMTUCZ"), ":", "")
	hoursAndMinutes, _ := strconv.Atoi((signed + "00000")[:len("+0000")]) // the finder has checked it
	return hoursAndMinutes/100*3600 + hoursAndMinutes%100*60
}
