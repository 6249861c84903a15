// Package readings turns the rows of a file into events. It uses what the file states
// and what the user's flags add, and refuses where it would have to guess.
//
// Open reads a regular file to its end before it returns, so that a refusal comes before
// any row does. A pipe is read once, and stops at the first row that needs a flag.
package readings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/importer/readings/input"
	"github.com/rekap/rekap/internal/importer/readings/table"
	"github.com/rekap/rekap/pkg/event"
)

// Row is one reading, or a bad line. Its temperature's range is not yet validated.
type Row struct {
	Line  int64
	Event event.Event
	// Envelope is the line's own JSON if it was an envelope, so that unknown
	// fields survive. A derived id has been written into it.
	Envelope string
	// Warning is something that the user should know of a row that counts.
	Warning string
	// Err says why the line has no event. Reading goes on after it.
	Err error
}

// errNoReading is a row that is counted as skipped.
var errNoReading = errors.New("the row has no reading")

// Reader reads one file. Only Progress may be called while Next runs.
type Reader struct {
	file    *input.File
	name    string // without its extension; empty for standard input
	options Options
	// head is set for a followed file.
	head *CarriedHead

	source  *source
	plan    *plan
	rows    *table.Rows
	history *history
	skipped int64
	final   error
}

// CarriedHead passes a header on from a followed file to those that take its place.
type CarriedHead struct {
	// Earlier is nil if no file has had a header.
	Earlier *table.Head
	// Keep is called with the header of a file that has its own, and may be called again as more of the file arrives.
	Keep func(head table.Head, hasRows bool) error
}

// Open settles how to read a file, which is stdin if path is "-". If it would have to guess, the error is a *Refusal.
func Open(path string, stdin io.Reader, opts Options) (*Reader, error) {
	file, err := input.Open(path, stdin)
	if err != nil {
		return nil, err
	}
	return open(&Reader{file: file, name: Stem(path), options: opts})
}

// Follow is Open for a file whose content arrives while it is written.
func Follow(path string, content io.Reader, opts Options, head CarriedHead) (*Reader, error) {
	return open(&Reader{file: input.Growing(content), name: Stem(path), options: opts, head: &head})
}

// Stem returns a file's name without its extension, and nothing for standard input.
func Stem(path string) string {
	if path == "-" || strings.HasPrefix(path, "/dev/") {
		return ""
	}
	name := filepath.Base(path)
	if extension := filepath.Ext(name); strings.EqualFold(extension, ".gz") {
		name = strings.TrimSuffix(name, extension)
	}
	return strings.TrimSuffix(name, filepath.Ext(name))
}

func open(r *Reader) (*Reader, error) {
	err := r.options.Validate()
	if err == nil {
		err = r.settle()
	}
	if isNeed(err) {
		err = r.refuse(err)
	}
	if err == nil {
		r.file.Release()
		r.history = r.plan.newHistory()
		r.rows, err = r.source.Rows()
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// settle waits for as much of a pipe as it takes to show a reading.
func (r *Reader) settle() (err error) {
	for more := true; more; {
		more = r.file.Gather()
		r.source, err = r.sample(&r.options)
		if err == nil {
			r.plan, err = newPlan(r.source, &r.options, r.name)
		}
		more = more && (errors.Is(err, table.ErrNoRows) || errors.Is(err, input.ErrPending) || (err != nil && r.source.mayYetShow(&r.options)))
	}
	if err != nil {
		return err
	}
	readings, err := r.check(r.plan)
	if isNeed(err) && r.file.IsPipe() && readings > 0 {
		return nil // the rows above the one that needs a flag go in
	}
	return err
}

// check reads every row of a file, or the sample of a pipe, and returns the first need with the number of readings above it.
func (r *Reader) check(p *plan) (readings int, err error) {
	past := p.newHistory()
	scan := p.source.scan
	if r.file.IsPipe() {
		scan = p.source.scanSample
	}
	err = scan(func(record *table.Record) error {
		_, err := p.read(record, past)
		if isNeed(err) {
			return err
		} else if err == nil && past.codes.values == nil {
			readings++
		}
		return nil
	})
	return readings, cmp.Or(err, past.codes.need())
}

// refuse finds all that is wrong beside the first need, by trying again as if each had been answered.
func (r *Reader) refuse(err error) *Refusal {
	refusal, opts, s := new(Refusal), r.options, r.source
	for err != nil && !slices.Contains(refusal.Reasons, err.Error()) {
		refusal.Reasons = append(refusal.Reasons, err.Error())
		n, ok := errors.AsType[*need](err)
		if !ok || n.fix == nil {
			return refusal
		}
		encoding := opts.Encoding
		n.fix(&opts)
		if opts.Encoding != encoding && r.rows == nil {
			if s, err = r.sample(&opts); err != nil {
				continue
			}
		}
		var p *plan
		if p, err = newPlan(s, &opts, r.name); err == nil {
			_, err = r.check(p)
		}
	}
	if err == nil {
		refusal.Example = &opts
	}
	return refusal
}

// Notes says what Open concluded, in short lines.
func (r *Reader) Notes() []string { return r.plan.notes }

// Next returns the next row, or io.EOF at the end. Any error is final.
func (r *Reader) Next() (Row, error) {
	for r.final == nil {
		var record table.Record
		record, r.final = r.source.next(r.rows)
		if r.final == nil && r.file.IsPipe() && r.source.add(&record) {
			r.final = r.replan(record.Line)
		}
		if r.final != nil {
			break
		}
		row, err := r.plan.read(&record, r.history)
		switch err = cmp.Or(r.history.codes.need(), err); {
		case err == nil:
			return row, nil
		case isNeed(err):
			r.final = r.refuse(err)
		case errors.Is(err, errNoReading):
			r.skipped++
		default:
			return Row{Line: record.Line, Err: err}, nil
		}
	}
	return Row{}, r.final
}

// replan takes a pipe's row that shows something new into account, unless that would change a reading that has gone out.
func (r *Reader) replan(line int64) error {
	p, err := newPlan(r.source, &r.options, r.name)
	if isNeed(err) {
		return r.refuse(err)
	} else if err != nil {
		return fmt.Errorf("line %d: %w", line, err)
	}
	before, after := r.plan.newHistory(), p.newHistory()
	for _, record := range r.source.rows[:len(r.source.rows)-1] {
		sent, err := r.plan.read(&record, before)
		if now, _ := p.read(&record, after); err == nil && (now.Event.ID != sent.Event.ID || !now.Event.OccurredAt.Equal(sent.Event.OccurredAt)) {
			return fmt.Errorf("line %d shows that line %d was misread; name the columns with --time-column, --temp-column and --device-column", line, record.Line)
		}
	}
	r.plan = p
	return nil
}

// Skipped counts the rows so far whose reading is blank, NA or ignored, or that are not readings.
func (r *Reader) Skipped() int64 { return r.skipped + r.rows.Skipped }

// Progress returns the bytes read and the file's size, or -1 if that is unknown.
func (r *Reader) Progress() (read, total int64) { return r.file.Progress() }

// Close releases the file, but leaves standard input open.
func (r *Reader) Close() error { return r.file.Close() }
