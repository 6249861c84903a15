// Package stamp reads dates and times in the spellings that loggers and
// spreadsheets use. It keeps apart what a text says and what it leaves open:
// the order of day and month, and the zone.
package stamp

import (
	"errors"
	"time"
)

// Form is the way in which a stamp was written.
type Form int

// The forms from Compact on are plain numbers, which need not be times at all.
const (
	// ClockOnly has no date: 08:05.
	ClockOnly Form = iota
	// Settled has a month's name or a leading year: 7 Nov 2026, 2026-11-07.
	Settled
	// Unordered leaves the order open: 07/11/2026, 07/11/26.
	Unordered
	// Compact is a date without separators: 202611070805.
	Compact
	// Epoch counts seconds, or thousandths of them and finer, since 1970.
	Epoch
	// Serial counts days as spreadsheets do: 46333.3368.
	Serial
)

// IsNumber reports whether the form is a plain number.
func (f Form) IsNumber() bool { return f >= Compact }

// Order is a set of ways to read an Unordered date.
type Order int

// The orders, alone and together.
const (
	DayFirst Order = 1 << iota
	MonthFirst
	YearFirst
	AnyOrder = DayFirst | MonthFirst | YearFirst
)

// Each returns the single orders in the set.
func (o Order) Each() (orders []Order) {
	for one := DayFirst; one <= YearFirst; one <<= 1 {
		if o&one != 0 {
			orders = append(orders, one)
		}
	}
	return orders
}

// String names a single order as its flag does.
func (o Order) String() string {
	return map[Order]string{DayFirst: "day-first", MonthFirst: "month-first", YearFirst: "year-first"}[o]
}

// Stamp is a parsed date and time.
type Stamp struct {
	Form     Form
	HasClock bool
	// HasOffset is set if the text fixes the instant; Offset is then east of UTC.
	HasOffset bool
	Offset    time.Duration
	// Abbreviation is a zone's name that fixes no offset by itself, such as CST.
	Abbreviation string

	// FromSerial is set if the date was a spreadsheet's count of days, taken to be since 1900.
	FromSerial bool

	date      [3]int // year, month, day; as written if Unordered
	shortYear bool
	clock     time.Duration
}

// The errors of Wall.
var (
	ErrNoDate      = errors.New("is not a date")
	ErrSeveralWays = errors.New("reads in several ways")
)

// Wall returns the date and the clock as if they were UTC. All the given orders that give a date must give the same.
func (s *Stamp) Wall(orders Order) (wall time.Time, err error) {
	err = ErrNoDate
	for order := DayFirst; order <= YearFirst && s.Form != ClockOnly; order <<= 1 {
		year, month, day := s.inOrder(order, orders == YearFirst)
		if orders&order == 0 || !isDate(year, month, day) {
			continue
		}
		at := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Add(s.clock)
		if s.Form != Unordered {
			return at, nil
		}
		if err == nil && !at.Equal(wall) {
			return wall, ErrSeveralWays
		}
		wall, err = at, nil
	}
	return wall, err
}

// Orders returns those in which the stamp is a date.
func (s *Stamp) Orders() (orders Order) {
	for order := DayFirst; order <= YearFirst; order <<= 1 {
		if isDate(s.inOrder(order, false)) {
			orders |= order
		}
	}
	return orders
}

// inOrder reads 07-Nov-26 with the year first only if that is the one order given.
func (s *Stamp) inOrder(order Order, onlyYearFirst bool) (year, month, day int) {
	a, b, c := s.date[0], s.date[1], s.date[2]
	switch {
	case s.Form != Unordered && s.shortYear && onlyYearFirst:
		return fullYear(c), b, a % 100
	case s.Form != Unordered:
		return a, b, c
	case order == YearFirst && s.shortYear:
		return fullYear(a), b, c
	case order == YearFirst:
		return 0, 0, 0
	case s.shortYear:
		c = fullYear(c)
	}
	if order == DayFirst {
		return c, b, a
	}
	return c, a, b
}

func isDate(year, month, day int) bool {
	if year < 1 || month < 1 || month > 12 || day < 1 {
		return false
	}
	return day <= 28 || day <= time.Date(year, time.Month(month)+1, 0, 0, 0, 0, 0, time.UTC).Day()
}

// fullYear follows POSIX: 69 is 1969, and 68 is 2068.
func fullYear(short int) int {
	if short >= 69 {
		return 1900 + short
	}
	return 2000 + short
}

func fromTime(form Form, at time.Time) Stamp {
	year, month, day := at.Date()
	return Stamp{Form: form, HasClock: true, date: [3]int{year, int(month), day}, clock: at.Sub(at.Truncate(24 * time.Hour))}
}
