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

	"github.com/rekap/rekap/internal/check"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type checkCommand struct {
	Only        []string   `placeholder:"CHECK" enum:"backlog,availability,event-retention,summary-retention,history,replay" help:"Only these: backlog, availability, event-retention, summary-retention, history, replay."`
	Every       duration   `placeholder:"5m" help:"Keep running, check at this interval, and serve the results as metrics and over gRPC."`
	ReplayEvery duration   `default:"24h" help:"With --every, the time between replays."`
	Join        []string   `placeholder:"FILE" help:"A join whose backlog counts too, as its YAML file; may be repeated."`
	Output      formatFlag `embed:""`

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
	return checkThat(cmd.Every.Duration == 0 || cmd.Every.Duration >= time.Second, "--every must be at least 1s")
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
		checkThat(f.MinAvailability == 0 || f.MinAvailability > 1 && f.MinAvailability <= 100, "--min-availability is in percent, such as 99.5"),
		checkThat(f.AvailabilityDays >= 1 && f.AvailabilityDays <= 7, "--availability-days must be from 1 to 7"),
	)
}

func (f *limitFlags) limits(sinkPatience time.Duration) check.Limits {
	return check.Limits{
		Backlog: f.MaxBacklog.Duration, Availability: f.MinAvailability, Days: f.AvailabilityDays,
		EventRetention: f.MinEventRetention.Duration, SummaryRetention: f.MinSummaryRetention.Duration, SinkPatience: sinkPatience,
	}
}

func (cmd *checkCommand) Run(ctx context.Context, c *console) error {
	return runProcess(ctx, c, &cmd.Server, func(ctx context.Context, p *process) error {
		scheduled := cmd.Every.Duration > 0
		// The files only say where the history is; this command runs no connector.
		files := &process{flags: p.flags, log: p.log, connectors: p.connectors}
		p.connectors = nil
		var wrongUsage error
		checker := &check.Checker{
			Limits: cmd.Limits.limits(cmd.Stores.SinkPatience.Duration), Only: cmd.Only, ReplayEvery: cmd.ReplayEvery.Duration,
			With: func(ctx context.Context, use func(*check.System)) error {
				err := cmd.Stores.inspect(ctx, files, func(i *inspection) error {
					progress := newStepProgress(c, !scheduled)
					defer progress.clear()
					i.Perekap.Changed, i.Perekap.Progress = cmd.Rules.changes(), progress.show
					i.Joins = cmd.Join
					use(&i.System)
					return nil
				})
				if errors.As(err, new(usageError)) {
					wrongUsage = err
				}
				return err
			},
		}
		report := func(checks []*rekapv1.Check) error {
			if wrongUsage != nil {
				return wrongUsage
			}
			return writeChecks(c.out, cmd.Output.Format, checks)
		}
		if !scheduled {
			return checkOnce(ctx, checker, report)
		}
		if err := p.openListeners(); err != nil {
			return err
		}
		return p.serve(ctx, func(context.Context) error {
			p.log.Info("ready")
			return nil
		}, check.Scheduled(checker, cmd.Every.Duration, report))
	})
}

func checkOnce(ctx context.Context, checker *check.Checker, report func([]*rekapv1.Check) error) error {
	checker.Run(ctx)
	checks := checker.Results()
	if err := report(checks); err != nil {
		return err
	}
	if slices.ContainsFunc(checks, func(c *rekapv1.Check) bool { return c.GetVerdict() != rekapv1.Verdict_VERDICT_PASS }) {
		return errReported
	}
	return nil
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
