package readings

import (
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/internal/importer/readings/table"
)

// partJoints go before the year, month, day, hour, minute and second.
var partJoints = []string{"", "-", "-", " ", ":", ":"}

// timeProfile is the columns that together spell a row's time, with what they hold in the sample.
type timeProfile struct {
	indexes []int
	joints  []string // what goes before each cell

	form            stamp.Form // the commonest
	parsed, clocked int
	// zone is what the columns' titles state.
	zone stamp.Zone
}

func (t *timeProfile) text(record *table.Record) string {
	var text strings.Builder
	for n, i := range t.indexes {
		text.WriteString(t.joints[n] + record.Cell(i))
	}
	return text.String()
}

func (t *timeProfile) hasDates() bool { return t.parsed > 0 && t.form != stamp.ClockOnly }

// profile looks at the rows that have a reading: others may have times of other kinds.
func (p *plan) profile(joints []string, indexes ...int) timeProfile {
	t := timeProfile{indexes: indexes, joints: joints}
	var forms [stamp.Serial + 1]int
	for r := range p.readings {
		s, ok := stamp.Parse(t.text(&p.readings[r]))
		if !ok {
			continue
		}
		forms[s.Form]++
		t.parsed++
		if s.HasClock {
			t.clocked++
		}
	}
	t.form = stamp.Form(slices.Index(forms[:], slices.Max(forms[:])))
	return t
}

// join reads columns as one: a date with its clock, or one each from the year down. It adds a column of AM and PM.
func (p *plan) join(indexes ...int) timeProfile {
	joints := partJoints
	if first := p.profile(partJoints, indexes[0]); first.hasDates() {
		joints = []string{"", " ", ":", ":"}
	}
	meridiems := p.source.where(func(i int) bool {
		return mostly(p.readings, i, func(cell string) bool { return strings.EqualFold(cell, "am") || strings.EqualFold(cell, "pm") })
	})
	indexes = slices.Concat(indexes[:1], slices.DeleteFunc(slices.Clone(indexes[1:]), func(i int) bool { return slices.Contains(meridiems, i) }))
	if len(indexes) > len(joints) {
		return timeProfile{}
	}
	t := p.profile(joints, indexes...)
	for _, i := range meridiems {
		if with := p.profile(append(slices.Clone(joints[:len(indexes)]), " "), append(indexes, i)...); t.clocked > 0 && with.parsed*2 >= t.parsed {
			t = with
			break
		}
	}
	for _, i := range indexes {
		if zone, ok := stamp.ZoneIn(p.source.Title(i)); ok {
			t.zone = zone
		}
	}
	return t
}

func (p *plan) chooseTime() error {
	s := p.source
	candidates, err := p.timeCandidates()
	if err != nil {
		return err
	}
	candidates = narrow(candidates, func(t timeProfile) bool { return t.parsed*2 >= len(p.readings) })
	candidates = narrow(candidates, func(t timeProfile) bool { return t.clocked > 0 })
	candidates = narrow(candidates, func(t timeProfile) bool { return slices.ContainsFunc(t.indexes, p.varies) })
	if len(candidates) == 0 {
		return p.askForTime()
	}
	chosen := slices.IndexFunc(candidates[:min(len(candidates), maxListed)], func(t timeProfile) bool {
		return !slices.ContainsFunc(candidates, func(other timeProfile) bool { return len(candidates) > 1 && !p.restates(other, t) })
	})
	if chosen < 0 {
		return needf(func(o *Options) { o.TimeColumn = s.asFlag(candidates[0].indexes...) }, "several columns could be the time: %s; choose with --time-column",
			listOf(candidates, func(t timeProfile) string { return s.joined(t.indexes) }))
	}
	t := candidates[chosen]
	if slices.Contains(t.indexes, p.temperature.index) {
		return needf(nil, "column %s cannot be both the time and the temperature; check --time-column and --temp-column", s.label(p.temperature.index))
	}
	for _, i := range s.where(func(i int) bool {
		return t.clocked == 0 && p.options.TimeColumn == "" && p.namesClock(i) && i != t.indexes[0]
	}) {
		if own, values := p.profile(partJoints, i), distinct(p.readings, i); !own.hasDates() && len(values) > 0 {
			return needf(nil, "column %s has dates, but column %s does not read as a time of day (%s); "+
				"write it as 08:05, or pass --time-column to take the dates alone, at midnight", s.label(t.indexes[0]), s.label(i), quote(values[0]))
		}
	}
	p.instant.timeProfile = t
	return nil
}

func (p *plan) askForTime() error {
	s := p.source
	var fix func(*Options)
	if numbers := s.where(func(i int) bool { t := p.profile(partJoints, i); return i != p.temperature.index && t.hasDates() }); len(numbers) > 0 {
		fix = func(o *Options) { o.TimeColumn = s.asFlag(numbers[0]) }
	}
	if p.options.TimeColumn != "" {
		return needf(nil, "--time-column %s does not hold dates; write times such as 2026-11-07 08:05:00, or as epoch seconds", quote(p.options.TimeColumn))
	}
	return needf(fix, "no column is clearly the date and time; choose it with --time-column; %s", s.listAll())
}

// timeCandidates returns the ways to read a time that --time-column allows. Half of a date and clock pair finds its other half.
func (p *plan) timeCandidates() (candidates []timeProfile, err error) {
	s := p.source
	var given []int
	if p.options.TimeColumn != "" {
		if given, err = s.findAll("--time-column", p.options.TimeColumn); err != nil {
			return nil, err
		}
		if t := p.join(given...); t.hasDates() && len(given) > 1 {
			return []timeProfile{t}, nil
		} else if t.hasDates() {
			return p.withClocks(t), nil
		}
	}
	for _, i := range s.where(func(i int) bool { return i != p.temperature.index }) {
		if t := p.profile(partJoints, i); t.hasDates() && p.isPlausible(&t) && len(candidates) <= maxListed {
			candidates = append(candidates, p.withClocks(t)...)
		}
	}
	if parts := p.partsFrom(heading.Year); len(candidates) == 0 && len(parts) > heading.Hour {
		candidates = slices.DeleteFunc([]timeProfile{p.join(parts...)}, func(t timeProfile) bool { return !t.hasDates() })
	}
	return slices.DeleteFunc(candidates, func(t timeProfile) bool { return given != nil && !slices.Contains(t.indexes, given[0]) }), nil
}

// partsFrom returns the columns that are named for the given part of a time and each smaller one.
func (p *plan) partsFrom(largest int) (indexes []int) {
	for part := largest; part < len(heading.IsPart) && slices.ContainsFunc(p.source.Names, heading.IsPart[part]); part++ {
		indexes = append(indexes, slices.IndexFunc(p.source.Names, heading.IsPart[part]))
	}
	return indexes
}

// isPlausible wants a name for a column of plain numbers, as an id or a counter may look like a time.
func (p *plan) isPlausible(t *timeProfile) bool {
	name := p.source.Names[t.indexes[0]]
	if t.form == stamp.Serial {
		return t.parsed*10 >= len(p.readings)*9 && (heading.IsDate(name) || (heading.IsTime(name) && t.clocked > 0))
	}
	return !t.form.IsNumber() || heading.IsTime(name)
}

func (p *plan) namesClock(i int) bool {
	name := p.source.Names[i]
	return i != p.temperature.index && heading.IsTime(name) && !heading.IsDate(name) && !heading.IsZone(name)
}

// withClocks joins a date with each column that could be its time of day.
func (p *plan) withClocks(date timeProfile) (joined []timeProfile) {
	for _, i := range p.source.where(func(i int) bool { return date.clocked == 0 && i != p.temperature.index && i != date.indexes[0] }) {
		own, columns, isHour := p.profile(partJoints, i), []int{date.indexes[0], i}, heading.IsPart[heading.Hour](p.source.Names[i])
		if isHour && own.parsed == 0 {
			columns = append(columns, p.partsFrom(heading.Minute)...)
		}
		isClock := (own.parsed > 0 && own.form == stamp.ClockOnly && !heading.IsZone(p.source.Names[i])) || isHour ||
			(p.namesClock(i) && mostly(p.readings, i, func(cell string) bool { return len(cell) >= 4 }))
		if isClock {
			joined = append(joined, p.join(columns...))
		}
	}
	joined = slices.DeleteFunc(joined, func(t timeProfile) bool { return t.clocked*2 < date.parsed })
	if len(joined) > 0 {
		return joined
	}
	return []timeProfile{p.join(date.indexes[0])}
}

// restates reports whether other says the same as chosen in every row: in other words, or as local time beside an exact one.
func (p *plan) restates(other, chosen timeProfile) bool {
	agreeing := matching(p.readings, func(row table.Record) bool {
		return slices.ContainsFunc(stamp.AnyOrder.Each(), func(order stamp.Order) bool {
			at, isExact := chosen.roughInstant(&row, order)
			again, isExactToo := other.roughInstant(&row, order)
			gap := again.Sub(at).Abs()
			return !at.IsZero() && (gap == 0 && (isExact || !isExactToo) || isExact && !isExactToo && gap <= 14*time.Hour && gap%(15*time.Minute) == 0)
		})
	})
	return len(agreeing) >= max(1, min(chosen.parsed, other.parsed))
}

// roughInstant gives the wall clock time where neither the cell nor the header has a zone, and zero for no time.
func (t *timeProfile) roughInstant(record *table.Record, order stamp.Order) (at time.Time, isExact bool) {
	parsed, ok := stamp.Parse(t.text(record))
	wall, err := parsed.Wall(order)
	switch {
	case !ok || err != nil:
		return time.Time{}, false
	case !parsed.HasOffset && t.zone.IsExact():
		_, seconds := wall.In(t.zone.Location).Zone()
		return wall.Add(-time.Duration(seconds) * time.Second), true
	}
	return wall.Add(-parsed.Offset), parsed.HasOffset
}
