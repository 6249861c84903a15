package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type books struct {
	Read      int64 `json:"read"`
	Counted   int64 `json:"counted"`
	Duplicate int64 `json:"duplicate"`
	// Filtered is nil for the built-in job.
	Filtered *int64           `json:"filtered,omitempty"`
	SetAside map[string]int64 `json:"set_aside"`
}

func newBooks(message *rekapv1.Books, isDeclared bool) *books {
	b := &books{Read: message.GetRead(), Counted: message.GetCounted(), Duplicate: message.GetDuplicate(), SetAside: message.GetSetAside()}
	if isDeclared {
		b.Filtered = new(message.GetFiltered())
	}
	return b
}

func (r *report) summaries() []jobReport {
	return slices.DeleteFunc(slices.Clone(r.Jobs), func(job jobReport) bool { return job.Books == nil })
}

// sumBooks adds up those of the built-in jobs or, if there is none, of the declared ones.
func (r *report) sumBooks() {
	hasSensors := slices.ContainsFunc(r.Jobs, func(job jobReport) bool { return job.isBuiltIn && job.Kind == jobstatus.Summary })
	for _, job := range r.summaries() {
		if job.isBuiltIn != hasSensors {
			continue
		}
		if r.Books == nil {
			r.Books = newBooks(&rekapv1.Books{SetAside: map[string]int64{}}, !hasSensors)
		}
		sum, b := r.Books, job.Books
		if sum.Read, sum.Counted, sum.Duplicate = sum.Read+b.Read, sum.Counted+b.Counted, sum.Duplicate+b.Duplicate; !hasSensors {
			*sum.Filtered += *b.Filtered
		}
		for reason, count := range b.SetAside {
			sum.SetAside[reason] += count
		}
	}
}

func (r *report) describeBooks() (lines []string) {
	summaries := r.summaries()
	for _, job := range summaries {
		if job.isBuiltIn && !slices.ContainsFunc(summaries, func(other jobReport) bool { return other.isBuiltIn && other.label != job.label }) {
			lines = append(lines, "books: "+job.Books.String())
		} else {
			lines = append(lines, fmt.Sprintf("books of %s: %s", job.label, job.Books))
		}
	}
	return lines
}

func (b *books) String() string {
	var setAside int64
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(b.SetAside)) {
		if count := b.SetAside[reason]; count > 0 {
			setAside += count
			reasons = append(reasons, fmt.Sprintf("%d %s", count, reason))
		}
	}
	text := fmt.Sprintf("%d read = %d counted + %d duplicate", b.Read, b.Counted, b.Duplicate)
	if b.Filtered != nil {
		text += fmt.Sprintf(" + %d filtered", *b.Filtered)
	}
	if text += fmt.Sprintf(" + %d set aside", setAside); len(reasons) > 0 {
		text += " (" + strings.Join(reasons, ", ") + ")"
	}
	return text
}

// writeBooksCSV gives each summary a row. Scripts read columns by position, so those that only some pipelines have come last.
func (r *report) writeBooksCSV(out io.Writer) error {
	summaries := r.summaries()
	if len(summaries) == 0 {
		return errors.New("the books are not known; add perekap's address, or see why with --format table")
	}
	names := []string{"read", "counted", "duplicate", stream.ReasonInvalid, stream.ReasonLate, stream.ReasonRetired, stream.ReasonConflict}
	if slices.ContainsFunc(summaries, func(job jobReport) bool { return !job.isBuiltIn }) {
		names = append(names, "filtered")
	}
	columns := numericColumns(names...)
	if len(summaries) > 1 {
		columns = append(columns, column{name: "job"})
	}
	rows := make([][]string, len(summaries))
	for i, job := range summaries {
		counts := map[string]int64{"read": job.Books.Read, "counted": job.Books.Counted, "duplicate": job.Books.Duplicate, "filtered": *cmp.Or(job.Books.Filtered, new(int64))}
		maps.Copy(counts, job.Books.SetAside)
		for _, name := range names {
			rows[i] = append(rows[i], fmt.Sprint(counts[name]))
		}
		rows[i] = append(rows[i], job.label)[:len(columns)]
	}
	return newRowWriter(out, "csv", columns...).write(rows)
}
