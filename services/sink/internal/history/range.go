package history

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/pkg/event"
)

// Range is where temperatures should stay. A summary has left it if its maximum
// is over Above or its minimum under Below. A side that is nil is open.
type Range struct{ Above, Below *event.Temperature }

// IsSet reports whether the range has a side. One without filters nothing.
func (r Range) IsSet() bool { return r.Above != nil || r.Below != nil }

// filter keeps the summaries that left the range.
func (r Range) filter(summaries []event.Summary) []event.Summary {
	return slices.DeleteFunc(summaries, func(s event.Summary) bool {
		return r.IsSet() && (r.Above == nil || s.Max <= *r.Above) && (r.Below == nil || s.Min >= *r.Below)
	})
}

// roughCondition is SQL that passes every row which filter keeps, and of rekap's own rows no
// other. It cannot be exact: the columns may be binary floats, or have more than two decimals.
func (r Range) roughCondition() string {
	var sides []string
	if r.Above != nil {
		sides = append(sides, fmt.Sprintf("CAST(%s AS DOUBLE PRECISION) > %s", database.Quote(columnMax), lowestShownOver(*r.Above)))
	}
	if r.Below != nil {
		sides = append(sides, fmt.Sprintf("CAST(%s AS DOUBLE PRECISION) < %s", database.Quote(columnMin), -lowestShownOver(-*r.Below)))
	}
	return strings.Join(sides, " OR ")
}

// lowestShownOver is a little less than any value that, with two decimals, is over the limit.
func lowestShownOver(limit event.Temperature) event.Temperature {
	const hundredth = event.Degree / 100
	shown := limit.Round()
	if shown <= limit {
		shown += hundredth
	}
	return shown - hundredth*6/10
}
