package sink

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// laterRecords finds out which rows of a retry a later record has superseded. A table does not say which record wrote a row, so
// the topics are read again. Within a partition, later goes by offset, and otherwise by timestamp.
type laterRecords struct {
	*tableRetry
	byKey   map[string][]*candidate
	byPlace map[place]*candidate
	// next is where reading goes on in each partition, by a place without an offset.
	next map[place]int64
}

type place struct {
	topic     string
	partition int32
	offset    int64
}

func placeOf(r *stream.Record) place { return place{r.Topic, r.Partition, r.Offset} }

type candidate struct {
	record *stream.Record
	// isHeld means that its topic still has the record, and so all that came after it.
	isHeld, isSuperseded bool
}

func newLaterRecords(t *tableRetry, rows []table.Row) *laterRecords {
	l := &laterRecords{tableRetry: t, byKey: map[string][]*candidate{}, byPlace: map[place]*candidate{}, next: map[place]int64{}}
	for _, row := range rows {
		c, key := &candidate{record: row.Record}, keyOf(row)
		l.byKey[key], l.byPlace[placeOf(row.Record)] = append(l.byKey[key], c), c
	}
	return l
}

// keyOf is the same for 7, 7.0 and "7", which a column may take for equal.
func keyOf(row table.Row) string {
	var parts []string
	for _, field := range row.Fields[:row.Keys] {
		text := field.Text
		if shortest, err := serde.Key(serde.Field{Kind: serde.Number, Text: text}); err == nil && field.Kind.IsNumber() {
			text = string(shortest)
		}
		parts = append(parts, table.LowerASCII(field.Name)+"\xfe"+text)
	}
	slices.Sort(parts)
	return strings.Join(parts, "\xff")
}

func (l *laterRecords) catchUp(ctx context.Context) error {
	written := map[string]map[int32]stream.Position{}
	for name := range l.topics {
		progress, err := l.target.Progress(ctx, table.Source{Connector: l.name, Topic: name})
		if err != nil {
			return err
		}
		written[name] = map[int32]stream.Position{}
		for partition, p := range progress {
			written[name][partition] = p.Position
		}
	}
	return l.scan(ctx, written)
}

// scan reads what has been written, from the time of the earliest candidate on.
func (l *laterRecords) scan(ctx context.Context, written map[string]map[int32]stream.Position) error {
	if !l.settings.ReplacesRows() || len(l.byPlace) == 0 {
		return nil
	}
	earliestMs, firstOffsets := int64(math.MaxInt64), map[place]int64{}
	for at, c := range l.byPlace {
		partition := place{topic: at.topic, partition: at.partition}
		if first, ok := firstOffsets[partition]; !ok || at.offset < first {
			firstOffsets[partition] = at.offset
		}
		earliestMs = min(earliestMs, max(c.record.TimeMs, 0))
	}
	for name, topic := range l.topics {
		extents, err := l.Kafka.Extents(ctx, topic)
		if err != nil {
			return err
		}
		recent, err := l.Kafka.ExtentsSince(ctx, topic, time.UnixMilli(earliestMs))
		if err != nil {
			return err
		}
		for i, extent := range extents {
			partition, start := place{topic: name, partition: extent.Partition}, recent[i].Start
			if first, ok := firstOffsets[partition]; ok {
				start = min(start, first)
			}
			extent.Start, extent.End = max(extent.Start, start, l.next[partition]), written[name][extent.Partition].In(extent)
			if err := l.Kafka.ScanRecords(ctx, l.setAsideTopic.Group, []stream.Extent{extent}, l.compare); err != nil {
				return err
			}
			l.next[partition] = max(extent.Start, extent.End)
		}
	}
	return nil
}

func (l *laterRecords) compare(r *stream.Record) error {
	if c := l.byPlace[placeOf(r)]; c != nil && c.record.TimeMs == r.TimeMs && bytes.Equal(c.record.Value, r.Value) {
		c.isHeld = true
		return nil
	}
	row, err := l.route.row(r)
	if err != nil { // such a record has written nothing
		return serde.AsOutage(err)
	}
	for _, c := range l.byKey[keyOf(row)] {
		c.isSuperseded = c.isSuperseded || follows(r, c.record)
	}
	return nil
}

func follows(r, earlier *stream.Record) bool {
	if r.Topic == earlier.Topic && r.Partition == earlier.Partition {
		return r.Offset > earlier.Offset
	}
	return r.TimeMs >= earlier.TimeMs
}

var (
	errNotReached = errors.New("the connector has yet to come to it, and writes it then")
	errForgotten  = errors.New("its topic no longer holds it, so a later record may have deleted its row; send it again if it still holds, or clear it")
)

// choose returns the rows to write, those of one key in their order, and the records of which that cannot be decided.
func (l *laterRecords) choose(rows []table.Row, written map[string]map[int32]stream.Position) (chosen []table.Row, undecided []table.Rejection) {
	for _, row := range rows {
		r, c := row.Record, l.byPlace[placeOf(row.Record)]
		isOvertaken := l.settings.ReplacesRows() && slices.ContainsFunc(l.byKey[keyOf(row)], func(other *candidate) bool {
			return (other.record.Topic != r.Topic || other.record.Partition != r.Partition) && other.record.TimeMs > r.TimeMs
		})
		switch isKnown := c.isHeld || !l.settings.ReplacesRows(); {
		case written[r.Topic][r.Partition].Offset <= r.Offset:
			undecided = append(undecided, table.Rejection{Record: r, Cause: errNotReached})
		case c.isSuperseded || isOvertaken:
		case !isKnown && l.settings.Deletes():
			undecided = append(undecided, table.Rejection{Record: r, Cause: errForgotten})
		default:
			row.MustBeNew = !isKnown
			chosen = append(chosen, row)
		}
	}
	return chosen, undecided
}
