package readings

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/internal/importer/readings/table"
)

// A workbook that counts since 1904 starts so many days after the others.
const daysFrom1900To1904 = 1462

// instantColumns says where a row has its time, and how to read it.
type instantColumns struct {
	timeProfile
	// orders are those in which the file's dates may be meant.
	orders stamp.Order
	// zoneIndex is a column of zones. It is not used if the header states one, and comes before a line above that does.
	zoneIndex int
	zones     memo[stamp.Zone]
	direction stamp.Direction
}

func useOrder(orders stamp.Order) func(*Options) {
	return func(o *Options) { o.Order = orders.Each()[0] }
}

func orderFlags(orders stamp.Order) string {
	return "--" + strings.Join(mapped(orders.Each(), stamp.Order.String), " or --")
}

// settleOrder keeps the orders in which every date of the file reads. A pattern such as dd/mm/yy or a flag chooses among them.
func (p *plan) settleOrder() error {
	s, c := p.source, &p.instant
	fits, flag, example := stamp.AnyOrder, p.options.Order, ""
	var first stamp.Order // those of the first date that leaves any open
	for r := range s.rows {
		text := c.text(&s.rows[r])
		if parsed, ok := stamp.Parse(text); ok && parsed.Form == stamp.Unordered {
			if fits&parsed.Orders() != fits && (example == "" || parsed.Orders()&flag == 0 || fits&parsed.Orders() == 0) {
				example = fmt.Sprintf("%s on line %d", quote(text), s.rows[r].Line)
			}
			fits, first = fits&parsed.Orders(), cmp.Or(first, parsed.Orders())
		}
	}
	stated := stamp.OrderIn(s.Title(c.indexes[0]))
	for _, cells := range s.Preamble {
		stated = cmp.Or(stated, stamp.OrderIn(strings.Join(cells, " ")))
	}
	c.orders = fits
	if first != 0 && stated != 0 && (fits == 0 || stated&fits != 0) {
		c.orders, example = stated, "the pattern in the header"
	}
	switch {
	case flag == 0 && c.orders == 0:
		return needf(useOrder(first), "the dates disagree on their order, from %s on; pass %s", example, orderFlags(stamp.AnyOrder))
	case flag != 0 && c.orders != 0 && flag&c.orders == 0:
		return needf(useOrder(c.orders), "--%s does not fit %s; pass %s", flag, example, orderFlags(c.orders))
	case flag != 0:
		c.orders = flag
	}
	p.describeTime()
	return nil
}

func (p *plan) describeTime() {
	c := &p.instant
	parts := []string{"column " + p.source.joined(c.indexes)}
	if c.form == stamp.Unordered && len(c.orders.Each()) == 1 {
		parts = append(parts, strings.Replace(c.orders.String(), "-", " ", 1))
	}
	if c.clocked == 0 {
		parts = append(parts, "without a time of day, so at midnight")
	}
	text := c.text(&p.readings[0])
	if parsed, wall, err := p.readWall(text); err == nil && parsed.Form != stamp.Settled {
		parts = append(parts, fmt.Sprintf("so %s is %s", quote(text), wall.Format("2 January 2006 15:04")))
	}
	p.note("time: %s", strings.Join(parts, ", "))
	if p.options.Order != 0 && c.form != stamp.Unordered && p.options.Order != stamp.YearFirst {
		p.note("not used: --%s, as the dates read only one way", p.options.Order)
	}
}

// readWall reads a time as its clock showed it. Its error completes a sentence about the time.
func (p *plan) readWall(text string) (parsed stamp.Stamp, wall time.Time, err error) {
	c := &p.instant
	parsed, ok := stamp.Parse(text)
	// A plain number that is not of the column's kind may be a time that was cut short.
	isStray := parsed.Form.IsNumber() && parsed.Form != c.form && (parsed.Form != stamp.Epoch || c.form.IsNumber()) &&
		(parsed.Form != stamp.Serial || p.source.Sheet == "")
	if !ok || isStray || parsed.Form == stamp.ClockOnly {
		return parsed, wall, errors.New("is not a date and time; write it as 2026-11-07 08:05:00")
	}
	wall, err = parsed.Wall(c.orders)
	switch {
	case errors.Is(err, stamp.ErrNoDate):
		err = fmt.Errorf("is not a date as %s reads the others", orderFlags(c.orders))
	case err == nil && !parsed.HasClock && len(c.indexes) > 1 && c.clocked > 0:
		err = errors.New("has no time of day")
	case parsed.FromSerial && p.source.Since1904:
		wall = wall.AddDate(0, 0, daysFrom1900To1904)
	}
	return parsed, wall, err
}

func (p *plan) readInstant(record *table.Record, device string, folds *stamp.Folds) (at time.Time, err error) {
	text := p.instant.text(record)
	if table.IsMissing(strings.TrimSpace(text)) {
		return at, errors.New("the row has no time")
	}
	parsed, wall, err := p.readWall(text)
	switch open := p.instant.orders & parsed.Orders(); {
	case errors.Is(err, stamp.ErrSeveralWays):
		return at, needf(useOrder(open), "the dates read in several ways, such as %s on line %d; pass %s", quote(text), record.Line, orderFlags(open))
	case err != nil && strings.Contains(text, "\ufffd"):
		return at, p.options.undecoded(record.Line, text)
	case err == nil && parsed.HasOffset:
		return wall.Add(-parsed.Offset), nil
	case err == nil:
		at, err = p.place(record, wall, parsed.Abbreviation, device, folds)
	}
	if err != nil && !isNeed(err) {
		err = fmt.Errorf("the time %s %w", quote(text), err)
	}
	return at, err
}

// findDirection finds which way each device's rows run, for the hour that repeats.
func (p *plan) findDirection(zone *time.Location) stamp.Direction {
	latest := map[string]time.Time{}
	forward, back := 0, 0
	for r := range p.readings {
		_, wall, err := p.readWall(p.instant.text(&p.readings[r]))
		if err != nil {
			continue
		}
		device, _ := p.readDevice(&p.readings[r])
		previous, seen := latest[device]
		latest[device] = wall
		switch {
		case !seen || (stamp.Repeats(wall, zone) && stamp.Repeats(previous, zone)):
		case wall.After(previous):
			forward++
		case wall.Before(previous):
			back++
		}
	}
	switch {
	case min(forward, back)*5 > forward+back:
		return stamp.Shuffled
	case back > forward:
		return stamp.NewestFirst
	}
	return stamp.OldestFirst
}
