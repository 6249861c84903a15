package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type checkCommand struct {
	Only        []string     `placeholder:"CHECK" enum:"backlog,availability,event-retention,summary-retention,history,replay" help:"Only these: backlog, availability, event-retention, summary-retention, history, replay."`
	Every       duration     `placeholder:"5m" help:"Keep running, check at this interval, and serve the results as metrics and over gRPC."`
	ReplayEvery duration     `default:"24h" help:"With --every, the time between replays."`
	Join        []string     `placeholder:"FILE" help:"A join whose backlog counts too, as its YAML file; may be repeated."`
	Jobs        summaryFlags `embed:""`
	Folder      folderFlag   `embed:""`
	Output      formatFlag   `embed:""`

	Limits limitFlags       `embed:"" group:"Limits"`
	Stores inspectFlags     `embed:"" group:"Stores and names"`
	Rules  changedRuleFlags `embed:"" group:"Rules of the replay (default: those that perekap last ran with)"`
	Server serverFlags      `embed:"" group:"Serving"`
}

func (cmd *checkCommand) Help() string {
	return `It exits with 1 unless every check passes. Examples:

    rekap check --data rekap-data
    rekap check --kafka kafka:9092 --db postgres://rekap@db --only backlog,history --format json
    rekap check --kafka kafka:9092 --db postgres://rekap@db --every 5m`
}

func (cmd *checkCommand) Validate() error {
	return settings.Require(cmd.Every.Duration == 0 || cmd.Every.Duration >= time.Second, "--every must be at least 1s")
}

type limitFlags struct {
	MaxBacklog          duration `default:"10m" help:"Age of the oldest record that perekap, or a join, has not processed."`
	MinAvailability     float64  `default:"99" help:"Percent of a day's writes that Kafka must have acknowledged."`
	AvailabilityDays    int      `default:"2" help:"How many days in UTC must each reach it, today included."`
	MinEventRetention   duration `default:"7d" help:"How long events must be kept."`
	MinSummaryRetention duration `default:"30d" help:"How long summaries must be kept."`
}

func (f *limitFlags) Validate() error {
	return errors.Join(
		// A ratio such as 0.99 would make a check that can hardly fail.
		settings.Require(f.MinAvailability == 0 || f.MinAvailability > 1 && f.MinAvailability <= 100, "--min-availability is in percent, such as 99.5"),
		settings.Require(f.AvailabilityDays >= 1 && f.AvailabilityDays <= 7, "--availability-days must be from 1 to 7"),
	)
}

func (f *limitFlags) limits() check.Limits {
	return check.Limits{
		Backlog: f.MaxBacklog.Duration, Availability: f.MinAvailability, Days: f.AvailabilityDays,
		EventRetention: f.MinEventRetention.Duration, SummaryRetention: f.MinSummaryRetention.Duration,
	}
}

func (cmd *checkCommand) Run(ctx context.Context, c *console) error {
	stores, err := cmd.Stores.settings(cmd.Jobs, cmd.Join, cmd.Folder)
	if err != nil {
		return err
	}
	for _, wrong := range stores.Jobs.Wrong {
		c.say("warning: not checked: %s", wrong)
	}
	if stores.Jobs.WithoutSensors && slices.Contains(cmd.Only, "availability") {
		return settings.Usagef("--only availability checks perekam, which --summary leaves out; add --sensors")
	}
	if stores.Jobs.WithoutSensors && len(stores.Jobs.Summaries) == 0 && slices.ContainsFunc(cmd.Only, func(name string) bool { return name != "backlog" }) {
		return settings.Usagef("--jobs has no summary, so only the backlog of its joins can be checked")
	}
	once := cmd.Every.Duration == 0
	run := &app.Check{
		Stores: stores, Every: cmd.Every.Duration, Changed: cmd.Rules.changes(),
		Checker:     check.Checker{Limits: cmd.Limits.limits(), Only: cmd.Only, ReplayEvery: cmd.ReplayEvery.Duration},
		NewProgress: func() app.Progress { return newStepProgress(c, once) },
		Report: func(checks []*rekapv1.Check) error {
			err := writeChecks(c.out, cmd.Output.Format, checks)
			failed := slices.ContainsFunc(checks, func(c *rekapv1.Check) bool { return c.GetVerdict() != rekapv1.Verdict_VERDICT_PASS })
			if err == nil && once && failed {
				return errReported
			}
			return err
		},
	}
	return run.Run(ctx, cmd.Server.options(c))
}

// checkReport is a line of the JSON output.
type checkReport struct {
	Check    string   `json:"check"`
	Verdict  string   `json:"verdict"`
	Measured string   `json:"measured"`
	Value    *float64 `json:"value"`
	Limit    string   `json:"limit"`
	NextStep string   `json:"next_step"`
	Warnings []string `json:"warnings"`
}

func writeChecks(out io.Writer, format string, checks []*rekapv1.Check) error {
	var text strings.Builder // writing to it cannot fail
	columns := []column{{name: "check"}, {name: "verdict"}, {name: "measured"}, {name: "limit"}}
	if format == "csv" {
		columns = append(columns, column{name: "next_step"}, column{name: "warnings"})
	}
	var rows [][]string
	var notes []string
	for _, c := range checks {
		r := checkReport{
			Check: c.GetName(), Verdict: strings.ToLower(strings.TrimPrefix(c.GetVerdict().String(), "VERDICT_")),
			Measured: c.GetMeasured(), Value: c.Value, Limit: c.GetLimit(), NextStep: oneLine(c.GetNextStep()),
			Warnings: append([]string{}, c.GetWarnings()...),
		}
		if format == "json" {
			_ = json.NewEncoder(&text).Encode(r)
		}
		rows = append(rows, []string{r.Check, r.Verdict, r.Measured, r.Limit, r.NextStep, strings.Join(r.Warnings, "; ")}[:len(columns)])
		if r.NextStep != "" {
			notes = append(notes, r.Check+": "+r.NextStep)
		}
		for _, warning := range r.Warnings {
			notes = append(notes, fmt.Sprintf("warning: %s: %s", r.Check, warning))
		}
	}
	if format != "json" {
		_ = newRowWriter(&text, format, columns...).write(rows)
	}
	if format == "table" {
		writeNotes(&text, notes)
	}
	_, err := io.WriteString(out, text.String())
	return err
}
