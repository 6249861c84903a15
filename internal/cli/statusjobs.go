package cli

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type jobReport struct {
	Name      string   `json:"name"`
	Kind      string   `json:"kind"`
	Service   string   `json:"service"`
	Addresses []string `json:"addresses"`
	// State is running, waiting or failed.
	State   string   `json:"state"`
	Problem string   `json:"problem,omitempty"`
	Reads   []string `json:"reads"`
	Writes  []string `json:"writes"`
	// Inputs are empty while the lag is not known.
	Inputs   []inputReport `json:"inputs"`
	Books    *books        `json:"books,omitempty"`
	SetAside int64         `json:"set_aside"`
	Warnings []string      `json:"warnings"`

	isBuiltIn bool
	// label is the name, with an address if another job has the same.
	label string
}

type inputReport struct {
	Service string `json:"service"`
	Topic   string `json:"topic"`
	// Lag counts offsets, which transaction markers take up too.
	Lag int64 `json:"lag"`
	// LagSeconds is the age of the oldest record that waits.
	LagSeconds int64 `json:"lag_seconds"`
}

func addInput(inputs []inputReport, more inputReport) []inputReport {
	at := slices.IndexFunc(inputs, func(i inputReport) bool { return i.Service == more.Service && i.Topic == more.Topic })
	if at < 0 {
		return append(inputs, more)
	}
	inputs[at].Lag, inputs[at].LagSeconds = inputs[at].Lag+more.Lag, max(inputs[at].LagSeconds, more.LagSeconds)
	return inputs
}

func addProgress(inputs []inputReport, service string, partitions []*rekapv1.InputProgress) []inputReport {
	for _, partition := range partitions {
		input := inputReport{Service: service, Topic: partition.GetTopic(), Lag: partition.GetEndOffset() - partition.GetPosition()}
		if oldest := partition.GetOldestRecordTime(); oldest != nil {
			input.LagSeconds = max(0, int64(time.Since(oldest.AsTime()).Seconds()))
		}
		inputs = addInput(inputs, input)
	}
	return inputs
}

func newJobReport(job remote.Job) jobReport {
	own := jobReport{
		Name: job.GetTitle(), Kind: job.GetKind(), Service: job.Service, Addresses: job.Addresses, State: "running", Problem: job.GetProblem(),
		Reads: append([]string{}, job.GetInputTopics()...), Writes: append([]string{}, job.GetOutputTopics()...),
		Inputs: addProgress([]inputReport{}, job.Service, job.GetInputs()), SetAside: job.GetSetAsideCount(),
		Warnings: append([]string{}, job.GetWarnings()...), isBuiltIn: job.GetName() == "", label: job.GetTitle(),
	}
	if job.GetFailed() {
		own.State = "failed"
	} else if own.Problem != "" {
		own.State = "waiting"
	}
	if job.GetBooks() != nil {
		own.Books = newBooks(job.GetBooks(), !own.isBuiltIn)
	}
	return own
}

func (r *report) addJobs(jobs []remote.Job, name string) {
	for i, job := range jobs {
		if name != "" && job.GetTitle() != name {
			continue
		}
		own := newJobReport(job)
		isNamesake := func(other remote.Job) bool { return other.GetTitle() == own.Name && other.GetKind() == own.Kind }
		if slices.ContainsFunc(jobs[:i], isNamesake) || slices.ContainsFunc(jobs[i+1:], isNamesake) {
			own.label += " at " + own.Addresses[0]
		}
		r.Jobs = append(r.Jobs, own)
		if own.Kind != jobstatus.Connector {
			r.Inputs = addProgress(r.Inputs, job.Service, job.GetInputs())
		}
		if job.GetJoin() != nil {
			r.Joins = append(r.Joins, newJoinReport(job.GetJoin()))
		}
		for _, warning := range job.GetWarnings() {
			if name != "" { // otherwise the service has it
				r.warn(job.Service, api.NameWarning(job.JobStatus, warning))
			}
		}
	}
}

// addCommittedLag is for a service none of whose jobs can tell its progress.
func (r *report) addCommittedLag(s *rekapv1.ServiceStatus) {
	if !slices.ContainsFunc(r.Inputs, func(i inputReport) bool { return i.Service == s.GetName() }) {
		r.Inputs = addProgress(r.Inputs, s.GetName(), s.GetInputs())
	}
}

func (r *report) hasFailedJob() bool {
	return slices.ContainsFunc(r.Jobs, func(job jobReport) bool { return job.State == "failed" && job.Kind != jobstatus.Connector })
}

func (r *report) jobNames() (names []string) {
	for _, job := range r.Jobs {
		names = append(names, job.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// writeJobs gives each input of a job a row.
func (r *report) writeJobs(text *strings.Builder) {
	lag := func(input inputReport) []string {
		return []string{input.Topic, strconv.FormatInt(input.Lag, 10), (time.Duration(input.LagSeconds) * time.Second).String()}
	}
	var rows [][]string
	measured := map[string]bool{}
	for _, job := range r.Jobs {
		head, tail := []string{job.label, job.Kind, job.State, job.Service}, []string{strconv.FormatInt(job.SetAside, 10), strings.Join(job.Writes, " ")}
		if len(job.Inputs) == 0 {
			rows = append(rows, slices.Concat(head, []string{strings.Join(job.Reads, " "), "", "", ""}, tail[1:]))
		}
		for _, input := range job.Inputs {
			rows, measured[job.Service] = append(rows, slices.Concat(head, lag(input), tail)), true
			head, tail = []string{"", "", "", job.Service}, []string{"", ""}
		}
	}
	for _, input := range r.Inputs {
		if !measured[input.Service] {
			rows = append(rows, slices.Concat([]string{"(all)", "", "", input.Service}, lag(input), []string{"", ""}))
		}
	}
	if len(rows) > 0 {
		text.WriteString("\n")
		columns := slices.Concat([]column{{name: "job"}, {name: "kind"}, {name: "state"}, {name: "service"}, {name: "reads"}},
			numericColumns("lag", "behind", "set aside"), []column{{name: "writes"}})
		_ = newRowWriter(text, "table", columns...).write(rows) // writing to a builder cannot fail
	}
}
