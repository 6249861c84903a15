package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type statusCommand struct {
	Name   string      `placeholder:"JOB" help:"Only this job, with its table."`
	Client clientFlags `embed:""`
	Output formatFlag  `embed:""`
}

func (cmd *statusCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	processes := r.Overview(ctx)
	var outcome error
	for _, process := range processes {
		if process.Err != nil {
			c.say("rekap: %s", remote.Message(process.Err))
			outcome = errReported
		}
	}
	status := newReport(processes, cmd.Name)
	if cmd.Name != "" && len(status.Jobs) == 0 && outcome == nil {
		return fmt.Errorf("no job is named %q; these are: %s", cmd.Name, strings.Join(newReport(processes, "").jobNames(), ", "))
	}
	if status.hasFailedJob() || slices.ContainsFunc(status.Services, func(s serviceReport) bool { return !s.Serving }) {
		outcome = errReported
	}
	switch {
	case !slices.ContainsFunc(processes, func(p client.Process) bool { return p.Err == nil }):
	case cmd.Output.Format == "json":
		err = json.NewEncoder(c.out).Encode(status)
	case cmd.Output.Format == "csv" && status.Books == nil && len(status.Joins) > 0:
		err = status.writeJoins(c.out, "csv")
	case cmd.Output.Format == "csv":
		err = status.writeBooksCSV(c.out)
	default:
		err = status.writeTable(c.out)
	}
	if err != nil {
		return err
	}
	return outcome
}

// report is the answers of all processes in one. It is also the JSON output.
type report struct {
	Services []serviceReport `json:"services"`
	Inputs   []inputReport   `json:"inputs"`
	Books    *books          `json:"books"`
	Jobs     []jobReport     `json:"jobs"`
	Joins    []joinReport    `json:"joins,omitempty"`
	Warnings []string        `json:"warnings"`
}

type serviceReport struct {
	Name       string          `json:"name"`
	Address    string          `json:"address"`
	Serving    bool            `json:"serving"`
	Version    string          `json:"version"`
	Partitions []int32         `json:"partitions"`
	Problems   []string        `json:"problems"`
	Spool      *spoolReport    `json:"spool,omitempty"`
	Refusals   *refusalsReport `json:"refusals,omitempty"`
}

type spoolReport struct {
	SizeBytes    int64 `json:"size_bytes"`
	LimitBytes   int64 `json:"limit_bytes"`
	AgeSeconds   int64 `json:"age_seconds"`
	RefusedBytes int64 `json:"refused_bytes"`
}

func newSpoolReport(spool *rekapv1.Spool) *spoolReport {
	if spool == nil {
		return nil
	}
	r := &spoolReport{SizeBytes: spool.GetSizeBytes(), LimitBytes: spool.GetLimitBytes(), RefusedBytes: spool.GetRefusedBytes()}
	if since := spool.GetOldestSpoolTime(); since != nil {
		r.AgeSeconds = max(0, int64(time.Since(since.AsTime()).Seconds()))
	}
	return r
}

func (r *spoolReport) String() string {
	if r.SizeBytes == 0 {
		return "empty"
	}
	return fmt.Sprintf("%s of %s, the oldest for %s",
		humanize.IBytes(uint64(r.SizeBytes)), humanize.IBytes(uint64(r.LimitBytes)), time.Duration(r.AgeSeconds)*time.Second)
}

// newReport is of all jobs, or of those with a name.
func newReport(processes []client.Process, name string) *report {
	r := &report{Inputs: []inputReport{}, Jobs: []jobReport{}, Warnings: []string{}}
	r.addJobs(remote.JobsOf(processes), name)
	for _, process := range processes {
		for _, s := range process.Services {
			service := serviceReport{
				Name: cmp.Or(s.GetName(), "unknown"), Address: cmp.Or(s.GetAddress(), process.Address),
				Serving: s.GetServing(), Version: s.GetVersion(),
				Partitions: append([]int32{}, s.GetOwnedPartitions()...), Problems: []string{}, Spool: newSpoolReport(s.GetSpool()),
				Refusals: newRefusalsReport(s.GetRefusals()),
			}
			for _, d := range s.GetDependencies() {
				if d.GetProblem() != "" {
					service.Problems = append(service.Problems, d.GetName()+": "+d.GetProblem())
				}
			}
			r.Services = append(r.Services, service)
			if name == "" {
				r.addCommittedLag(s)
				r.warn(s.GetName(), s.GetWarnings()...)
			}
		}
	}
	r.sumBooks()
	return r
}

func (r *report) warn(service string, warnings ...string) {
	for _, warning := range warnings {
		if warning = service + ": " + warning; !slices.Contains(r.Warnings, warning) {
			r.Warnings = append(r.Warnings, warning)
		}
	}
}

func (r *report) writeTable(out io.Writer) error {
	var services [][]string
	var notes []string
	for _, s := range r.Services {
		health := "serving"
		if !s.Serving {
			health = "not serving"
		}
		partitions := strings.Trim(fmt.Sprint(s.Partitions), "[]")
		if partitions == "" && s.Serving && slices.Contains([]string{"perekap", "sink", "joiner"}, s.Name) {
			partitions = "standing by"
		}
		services = append(services, []string{s.Name, s.Address, health, partitions, s.Version})
		if s.Spool != nil {
			notes = append(notes, fmt.Sprintf("spool at %s: %s", s.Address, s.Spool))
		}
		if s.Refusals != nil {
			notes = append(notes, fmt.Sprintf("refused at %s: %s", s.Address, s.Refusals))
		}
		for _, problem := range s.Problems {
			notes = append(notes, fmt.Sprintf("problem: %s at %s: %s", s.Name, s.Address, problem))
		}
	}
	notes = append(notes, r.describeBooks()...)
	for _, join := range r.Joins {
		notes = append(notes, join.String())
	}
	for _, warning := range r.Warnings {
		notes = append(notes, "warning: "+warning)
	}

	var text strings.Builder // writing to it cannot fail
	_ = newRowWriter(&text, "table", column{name: "service"}, column{name: "address"}, column{name: "health"}, column{name: "partitions"},
		column{name: "version"}).write(services)
	r.writeJobs(&text)
	if len(r.Joins) > 0 {
		text.WriteString("\n")
		_ = r.writeJoins(&text, "table")
	}
	r.writeRefusals(&text)
	writeNotes(&text, notes)
	_, err := io.WriteString(out, text.String())
	return err
}

// writeNotes puts lines of words under a table.
func writeNotes(text *strings.Builder, notes []string) {
	for i, note := range notes {
		if i == 0 {
			text.WriteString("\n")
		}
		text.WriteString(printable(note) + "\n")
	}
}
