package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/joiner"
	"github.com/rekap/rekap/services/perekap"
)

type replayCommand struct {
	// These have variables of their own, as REKAP_JOIN is meant for a joiner.
	Apply  bool         `env:"REKAP_REPLAY_APPLY" help:"Make the state, the topic and the table agree with the log; perekap must be stopped. For a join, append the missed pairs."`
	Join   string       `env:"REKAP_REPLAY_JOIN" placeholder:"FILE" help:"Recompute this inner stream-stream join instead of the summaries."`
	Jobs   summaryFlags `embed:""`
	Output formatFlag   `embed:""`

	Stores         inspectFlags     `embed:"" group:"Stores and names"`
	History        historyFileFlag  `embed:""`
	SessionTimeout duration         `default:"10s" group:"Stores and names" help:"perekap's: how long --apply waits for one that crashed to leave its group."`
	Rules          changedRuleFlags `embed:"" group:"Rules (default: those that perekap last ran with)"`
	Runtime        runtimeFlags     `embed:"" group:"State"`
}

func (cmd *replayCommand) Help() string {
	return `Without --apply it changes nothing, and exits with 1 if there are differences. Examples:

    rekap replay --kafka kafka:9092 --db postgres://rekap@db
    rekap replay --kafka kafka:9092 --db postgres://rekap@db --summary examples/sales/hourly.yaml
    rekap replay --data rekap-data --late amend --apply
    rekap replay --kafka kafka:9092 --join orders.yaml --apply`
}

func (cmd *replayCommand) Run(ctx context.Context, c *console) error {
	stores, err := cmd.Stores.settings(cmd.Jobs, nil, folderFlag{})
	if err != nil {
		return err
	}
	options := cmd.History.options(c)
	progress := newStepProgress(c, true)
	replay := &app.Replay{Stores: stores, State: cmd.Runtime.settings(), Apply: cmd.Apply, SessionTimeout: cmd.SessionTimeout.Duration, Progress: progress}
	if cmd.Join != "" {
		out := newRowWriter(c.out, cmd.Output.Format, column{name: "key"}, column{name: "time"}, column{name: "result"})
		return replay.Join(ctx, options, cmd.Stores.Broker.Environment.Prefix.joinFile(cmd.Join), func(missed []stream.Record) error {
			progress.Clear()
			return out.write(missedRows(missed))
		}, func(result joiner.ReplayResult) error { return cmd.concludeJoin(c, result) })
	}
	changed := cmd.Rules.changes()
	var out *rowWriter
	var outcome error
	err = replay.Summaries(ctx, options, changed, func(job *summary.Job, differences []perekap.Difference) error {
		if progress.Clear(); out == nil {
			out = newDifferenceWriter(c.out, cmd.Output.Format, job)
		}
		return out.write(differenceRows(job, differences))
	}, func(job *summary.Job, result perekap.ReplayResult) {
		if out = nil; job == nil {
			c.say("%s", result)
		} else {
			c.say("%s: %s", job.Name, result)
		}
		outcome = cmp.Or(cmd.conclude(c, result, changed != perekap.ChangedRules{} && job == nil), outcome)
	})
	return cmp.Or(err, outcome)
}

func (cmd *replayCommand) conclude(c *console, result perekap.ReplayResult, rulesGiven bool) error {
	switch {
	case result.Differing == 0:
		return nil
	case cmd.Apply && rulesGiven:
		c.say("mended them; start perekap with the same rules")
		return nil
	case cmd.Apply:
		c.say("mended them; perekap can be started again")
		return nil
	case result.SinkBehind > 0:
		c.say("the sink is %d offsets behind, which may be all that is wrong", result.SinkBehind)
	default:
		c.say("to mend them, stop perekap and run this again with --apply")
	}
	return errReported
}

// newDifferenceWriter takes nil for the built-in job, as differenceRows does.
func newDifferenceWriter(out io.Writer, format string, job *summary.Job) *rowWriter {
	key := []column{{name: "id_perangkat"}, {name: "jam_window"}}
	if job != nil {
		key = []column{{name: "group"}, {name: summary.WindowStart}}
	}
	return newRowWriter(out, format, append(key, column{name: "log"}, column{name: "table"}, column{name: "state"})...)
}

func differenceRows(job *summary.Job, differences []perekap.Difference) [][]string {
	describe := func(row summary.Row, differs bool) string {
		switch {
		case !differs:
			return "same"
		case row.Events == 0:
			return "none"
		case job != nil:
			return countOf(row.Events, "event") + ", " + string(summary.AppendObject(nil, row.Measures))
		}
		degrees := func(i int) string { return strings.TrimSuffix(strings.TrimRight(row.Measures[i].Text, "0"), ".") }
		return fmt.Sprintf("count %d, mean %s, %s to %s", row.Events, degrees(0), degrees(1), degrees(2))
	}
	rows := make([][]string, len(differences))
	for i, d := range differences {
		group, start := d.Log.Key, summary.FormatTime(d.Log.Start)
		if job != nil {
			group = job.DescribeKey(group)
		}
		if job != nil && !job.IsWindowed() {
			start = ""
		}
		rows[i] = []string{group, start, describe(d.Log, true), describe(d.Row, d.RowDiffers), describe(d.State, d.StateDiffers)}
	}
	return rows
}

func missedRows(missed []stream.Record) [][]string {
	rows := make([][]string, len(missed))
	for i, r := range missed {
		rows[i] = []string{string(r.Key), time.UnixMilli(r.TimeMs).UTC().Format(time.RFC3339Nano), string(r.Value)}
	}
	return rows
}

func (cmd *replayCommand) concludeJoin(c *console, result joiner.ReplayResult) error {
	text := fmt.Sprintf("%d of %d pairs were missed", result.Missed, result.Pairs)
	if result.NotCheckable > 0 {
		text += "; " + strconv.FormatInt(result.NotCheckable, 10) + " not checkable"
	}
	if result.Refused > 0 {
		text += "; " + strconv.FormatInt(result.Refused, 10) + " more cannot be written"
	}
	for _, warning := range result.Warnings {
		c.say("warning: %s", warning)
	}
	c.say("%s", text)
	switch {
	case result.Missed == 0:
		return nil
	case cmd.Apply:
		c.say("appended them to %s", result.OutTopic)
		return nil
	default:
		c.say("to append them to %s, run this again with --apply", result.OutTopic)
		return errReported
	}
}
