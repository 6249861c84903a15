package table

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
)

// The cells of so many rows are allocated together.
const rowsPerSlab = 128

// Rejection is a record that cannot become a row.
type Rejection struct {
	Record *stream.Record
	Cause  error
}

// Batch is what a partition held between two positions.
type Batch struct {
	Source
	Partition int32
	// From is the stored position, or zero if there is none.
	From, To stream.Position
	// Owner is the job whose results the rows are, if the table holds summaries.
	Owner kafka.Owner
	Rows  []Row
	// Unreadable are the records that the caller could not make rows of.
	Unreadable []Rejection
	// Loss, if set, says why the batch does not start at From.
	Loss string
	// Strict ends the batch before the first record that cannot become a row. No row may follow an unreadable one.
	Strict bool
}

// Write stores a batch's rows and its offset in one transaction. Rows that the
// database refuses go to setAside, with the unreadable ones, before it commits. Of a strict batch, that is the one before which it ends.
// It fails with ErrChanged until SetRecord has recorded the owner and any loss of rows.
func (t *Table) Write(ctx context.Context, b *Batch, setAside func([]Rejection) error) error {
	return t.db.Update(ctx, func(tx *sql.Tx) error {
		if err := t.prepareFor(ctx, tx, b.Rows); err != nil {
			return err
		}
		var refused []Rejection
		err := t.guarded(ctx, tx, b.Owner, b.Rows, func() (err error) {
			if err := t.advance(ctx, tx, b); err != nil {
				return err
			}
			if err := t.dialect.beginWrite(ctx, tx); err != nil {
				return err
			}
			refused, err = t.applyOrSplit(ctx, tx, b.Rows, b.Strict)
			return err
		})
		rejections := slices.Concat(b.Unreadable, refused)
		if err != nil || len(rejections) == 0 {
			return err
		}
		if b.Strict {
			first, back := rejections[len(rejections)-1:], Batch{Source: b.Source, Partition: b.Partition, From: b.To, To: b.To}
			back.To.Offset = first[0].Record.Offset
			return cmp.Or(setAside(first), t.advance(ctx, tx, &back))
		}
		if err := setAside(rejections); err != nil {
			return err
		}
		return t.countSetAside(ctx, tx, b, len(rejections))
	})
}

// Put is Write for rows that a writer will come to as well, so it moves no offset.
func (t *Table) Put(ctx context.Context, owner kafka.Owner, rows []Row) error {
	return t.db.Update(ctx, func(tx *sql.Tx) error {
		return t.guarded(ctx, tx, owner, rows, func() error { return t.apply(ctx, tx, rows) })
	})
}

// applyOrSplit halves a batch that fails for its data, until the bad rows
// stand alone. The columns that such a row added go with it. If strict, it ends at the first.
func (t *Table) applyOrSplit(ctx context.Context, tx *sql.Tx, rows []Row, strict bool) ([]Rejection, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	if _, err := tx.ExecContext(ctx, "SAVEPOINT attempt"); err != nil {
		return nil, err
	}
	columnsBefore := len(t.names)
	cause := t.apply(ctx, tx, rows)
	switch {
	case cause == nil:
		_, err := tx.ExecContext(ctx, "RELEASE attempt")
		return nil, err
	case !database.IsDataError(cause) && !errors.As(cause, new(misfit)):
		return nil, cause
	}
	if _, err := tx.ExecContext(ctx, "ROLLBACK TO attempt; RELEASE attempt"); err != nil {
		return nil, err
	}
	if len(t.names) != columnsBefore {
		if err := t.reload(ctx, tx); err != nil {
			return nil, err
		}
	}
	if len(rows) == 1 {
		var err error
		if database.IsDataError(cause) {
			cause, err = t.explainRefusal(ctx, tx, rows[0], cause)
		}
		return []Rejection{{rows[0].Record, fmt.Errorf("table %s: %w", t.Name(), cause)}}, err
	}
	first, err := t.applyOrSplit(ctx, tx, rows[:len(rows)/2], strict)
	if err != nil || strict && len(first) > 0 {
		return first, err
	}
	second, err := t.applyOrSplit(ctx, tx, rows[len(rows)/2:], strict)
	return append(first, second...), err
}

// apply keeps the rows' order, with one statement for each run of rows that name the same columns.
func (t *Table) apply(ctx context.Context, tx *sql.Tx, rows []Row) error {
	run := make([]*Row, 0, len(rows))
	var last *Row
	var columns []columnType
	var cells []cell
	for i := range rows {
		row := &rows[i]
		if row.Delete && !t.Exists() || i > 0 && sameSpan(&rows[i-1], row) {
			continue
		}
		var err error
		// Most rows name just the columns that the one before has taken.
		isAlike := last != nil && len(row.Replaces) == 0 && sameShape(last, row)
		if !isAlike {
			row = new(*row) // an attempt that fails must leave its fields as they were
			if columns, err = t.fit(ctx, tx, row); err != nil {
				return err
			}
		}
		if len(cells) < len(row.Fields) {
			cells = make([]cell, len(row.Fields)*min(len(rows)-i, rowsPerSlab))
		}
		row.stored, cells = cells[:len(row.Fields)], cells[len(row.Fields):]
		if err := t.convert(row, columns); err != nil {
			return err
		}
		goesAlone := row.Span != nil || row.Delete && t.spec.NullsInKey
		if len(run) > 0 && (goesAlone || !isAlike && !sameShape(last, row)) {
			if err := t.execute(ctx, tx, t.winners(run)); err != nil {
				return err
			}
			run = run[:0]
		}
		if last = row; !goesAlone {
			run = append(run, row)
		} else if err := t.deleteAlone(ctx, tx, *row); err != nil {
			return err
		}
	}
	return t.execute(ctx, tx, t.winners(run))
}

// sameSpan reports whether two rows delete the same.
func sameSpan(a, b *Row) bool {
	return a.Span != nil && b.Span != nil && a.Span.String() == b.Span.String() && slices.Equal(a.Fields[:a.Keys-1], b.Fields[:b.Keys-1])
}

func sameShape(a, b *Row) bool {
	return a.Delete == b.Delete && a.MustBeNew == b.MustBeNew && a.Keys == b.Keys && a.Rising == b.Rising && IsCorrection(a.Record) == IsCorrection(b.Record) &&
		slices.EqualFunc(a.Fields, b.Fields, func(a, b serde.Field) bool { return a.Name == b.Name })
}

// winners keeps, for each key, the row that would remain if all were written in
// turn: one statement may not touch a row twice. They come sorted, so that two
// writers lock rows in the same order.
func (t *Table) winners(run []*Row) []*Row {
	// SQLite takes one row at a time, and it alone knows which keys are equal: 1 and 1.0 may be, and 1 and "1" may not.
	if t.spec.InsertOnly || len(run) == 0 || run[0].MustBeNew || !t.dialect.writesAtOnce() && !t.spec.IsPreset() {
		return run
	}
	rising := risingField(run[0])
	rank := func(r *Row) (n int64) {
		if rising >= 0 {
			n, _ = strconv.ParseInt(r.Fields[rising].Text, 10, 64) // the database refuses what is not a number
		}
		return n
	}
	for place, row := range run {
		row.place = place
	}
	slices.SortFunc(run, func(a, b *Row) int { return cmp.Or(compareKeys(a, b), a.place-b.place) })
	winners := run[:1]
	for _, row := range run[1:] {
		if last := &winners[len(winners)-1]; compareKeys(*last, row) != 0 {
			winners = append(winners, row)
		} else if rank(row) >= rank(*last) {
			*last = row
		}
	}
	return winners
}

// compareKeys takes rows of one shape, and puts a null first.
func compareKeys(a, b *Row) int {
	for i := range a.Keys {
		switch x, y := &a.stored[i], &b.stored[i]; {
		case x.Valid && !y.Valid:
			return +1
		case y.Valid && !x.Valid:
			return -1
		case x.String != y.String:
			return strings.Compare(x.String, y.String)
		}
	}
	return 0
}

// risingField returns a place among the row's fields, or -1 if the row replaces any other.
func risingField(row *Row) int {
	if IsCorrection(row.Record) {
		return -1
	}
	return slices.IndexFunc(row.Fields, func(f serde.Field) bool { return f.Name == row.Rising && f.Name != "" })
}
