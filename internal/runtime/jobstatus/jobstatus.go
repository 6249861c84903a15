// Package jobstatus is what a job of any kind tells health and status, without the protos that carry it.
package jobstatus

import (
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

// Report is one job's part of its service's status.
type Report struct {
	// Name starts each warning. It is empty for the built-in job and its table.
	Name                      string
	InputTopics, OutputTopics []string
	// Owned are the partitions that this instance works on.
	Owned    []int32
	Inputs   []stream.Progress
	Warnings []string
	// Err says why the report is incomplete.
	Err error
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

// Messages returns the warnings and the error, each with the job's name.
func (r *Report) Messages() []string {
	messages := slices.Clone(r.Warnings)
	if r.Err != nil {
		messages = append(messages, r.Err.Error())
	}
	if r.Name != "" {
		for i := range messages {
			messages[i] = r.Name + ": " + messages[i]
		}
	}
	return messages
}

// Subscription is a consumer group with one of the topics that it reads.
type Subscription struct{ Group, Topic string }
