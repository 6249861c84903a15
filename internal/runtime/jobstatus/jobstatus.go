// Package jobstatus is what a job of any kind tells health and status, without the protos that carry it.
package jobstatus

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Status shows a past event, such as a loss, for this long.
const noticeRetention = 7 * 24 * time.Hour

// Check is one condition of health.
type Check struct {
	Name  string
	Probe func(context.Context) error
}

// The kinds of job. WrongFile stands for a file that describes none.
const (
	Summary   = "summary"
	Join      = "join"
	Table     = "table"
	Connector = "connector"
	WrongFile = "file"
)

// Report is one job's part of its service's status.
type Report struct {
	// Name starts each warning. It is empty for the built-in job and its table.
	Name                      string
	Kind, Group               string
	InputTopics, OutputTopics []string
	// Owned are the partitions that this instance works on.
	Owned    []int32
	Inputs   []stream.Progress
	Warnings []string
	SetAside int64
	// Err says why the report is incomplete.
	Err error
	// Problem says why the job does not run now. Failed means that it will not by itself.
	Problem error
	Failed  bool
}

// Title is never empty for a job that has a group.
func (r *Report) Title() string {
	return cmp.Or(r.Name, strings.TrimPrefix(r.Group, stream.SinkGroupPrefix))
}

// Warn adds warnings that hold now.
func (r *Report) Warn(warnings ...string) { r.Warnings = append(r.Warnings, warnings...) }

// WarnOfPast adds a warning that Dated made, unless it is too old or empty.
func (r *Report) WarnOfPast(dated string) {
	date, _, _ := strings.Cut(dated, ": ")
	if at, err := time.Parse(time.RFC3339, date); err == nil && IsRecent(at) {
		r.Warn(dated)
	}
}

// Dated starts a warning with its time. The sink stores this form.
func Dated(at time.Time, warning string) string {
	return at.UTC().Format(time.RFC3339) + ": " + warning
}

// IsRecent reports whether status should still show something that happened at that time.
func IsRecent(at time.Time) bool { return time.Since(at) < noticeRetention }

// Messages returns the warnings, with why the job has failed or the report is incomplete.
func (r *Report) Messages() []string {
	messages := slices.Clone(r.Warnings)
	if r.Failed {
		return slices.Insert(messages, 0, r.Problem.Error())
	}
	if r.Err != nil {
		messages = append(messages, r.Err.Error())
	}
	return messages
}

// Subscription is a consumer group with one of the topics that it reads.
type Subscription struct{ Group, Topic string }
