package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/client"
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

type summaryReport struct {
	Name  string `json:"name"`
	Books *books `json:"books"`
}

func newBooks(message *rekapv1.Books, isDeclared bool) *books {
	b := &books{Read: message.GetRead(), Counted: message.GetCounted(), Duplicate: message.GetDuplicate(), SetAside: message.GetSetAside()}
	if isDeclared {
		b.Filtered = new(message.GetFiltered())
	}
	return b
}

func (r *report) addSummaries(processes []client.Process) {
	sum, runsSensors := &rekapv1.Books{SetAside: map[string]int64{}}, false
	for _, job := range remote.JobsOf(processes) {
		b := job.GetBooks()
		if runsSensors = runsSensors || job.GetName() == ""; b == nil || job.GetName() == "" {
			continue
		}
		r.Summaries = append(r.Summaries, summaryReport{job.GetName(), newBooks(b, true)})
		sum.Read, sum.Counted, sum.Duplicate = sum.GetRead()+b.GetRead(), sum.GetCounted()+b.GetCounted(), sum.GetDuplicate()+b.GetDuplicate()
		sum.Filtered += b.GetFiltered()
		for reason, count := range b.GetSetAside() {
			sum.SetAside[reason] += count
		}
	}
	if !runsSensors && len(r.Summaries) > 0 {
		r.Books = newBooks(sum, true)
	}
}

func (r *report) describeBooks() (lines []string) {
	if r.hasSensors {
		lines = append(lines, "books: "+r.Books.String())
	}
	for _, job := range r.Summaries {
		lines = append(lines, fmt.Sprintf("books of %s: %s", job.Name, job.Books))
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

func (r *report) writeBooksCSV(out io.Writer) error {
	if r.Books == nil {
		return errors.New("the books are not known; add perekap's address, or see why with --format table")
	}
	names, row := []string{"read", "counted", "duplicate"}, []string{fmt.Sprint(r.Books.Read), fmt.Sprint(r.Books.Counted), fmt.Sprint(r.Books.Duplicate)}
	reasons := []string{stream.ReasonInvalid, stream.ReasonLate, stream.ReasonRetired} // scripts read columns by position, so further reasons follow these
	for _, reason := range slices.Sorted(maps.Keys(r.Books.SetAside)) {
		if !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	for _, reason := range reasons {
		names, row = append(names, reason), append(row, fmt.Sprint(r.Books.SetAside[reason]))
	}
	if r.Books.Filtered != nil {
		names, row = append(names, "filtered"), append(row, fmt.Sprint(*r.Books.Filtered))
	}
	return newRowWriter(out, "csv", numericColumns(names...)...).write([][]string{row})
}
