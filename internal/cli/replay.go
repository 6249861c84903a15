package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/joiner"
	"github.com/rekap/rekap/services/perekap"
)

type replayCommand struct {
	// These have variables of their own, as REKAP_JOIN is meant for a joiner.
	Apply  bool       `env:"REKAP_REPLAY_APPLY" help:"Make the state, the topic and the table agree with the log; perekap must be stopped. For a join, append the missed pairs."`
	Join   string     `env:"REKAP_REPLAY_JOIN" placeholder:"FILE" help:"Recompute this inner stream-stream join instead of the summaries."`
	Output formatFlag `embed:""`

	Stores         inspectFlags     `embed:"" group:"Stores and names"`
	History        historyFileFlag  `embed:""`
	SessionTimeout duration         `default:"10s" group:"Stores and names" help:"perekap's: how long --apply waits for one that crashed to leave its group."`
	Rules          changedRuleFlags `embed:"" group:"Rules (default: those that perekap last ran with)"`
	Runtime        runtimeFlags     `embed:"" group:"State"`
}

func (cmd *replayCommand) Help() string {
	return `Without --apply it changes nothing, and exits with 1 if there are differences. Examples:

    rekap replay --kafka kafka:9092 --db postgres://rekap@db
    rekap replay --data rekap-data --late amend --apply
    rekap replay --kafka kafka:9092 --join orders.yaml --apply`
}

func (cmd *replayCommand) Run(ctx context.Context, c *console) error {
	stores, err := cmd.Stores.settings()
	if err != nil {
		return err
	}
	options := cmd.History.options(c)
	progress := newStepProgress(c, true)
	replay := &app.Replay{Stores: stores, State: cmd.Runtime.settings(), Apply: cmd.Apply, SessionTimeout: cmd.SessionTimeout.Duration, Progress: progress}
	if cmd.Join != "" {
		out := newRowWriter(c.out, cmd.Output.Format, column{name: "key"}, column{name: "time"}, column{name: "result"})
		return replay.Join(ctx, options, cmd.Stores.Environment.Prefix.joinFile(cmd.Join), func(missed []stream.Record) error {
			progress.Clear()
			return out.write(missedRows(missed))
		}, func(result joiner.ReplayResult) error { return cmd.concludeJoin(c, result) })
	}
	changed := cmd.Rules.changes()
	out := newRowWriter(c.out, cmd.Output.Format,
		column{name: "id_perangkat"}, column{name: "jam_window"}, column{name: "log"}, column{name: "table"}, column{name: "state"})
	return replay.Summaries(ctx, options, changed, func(differences []perekap.Difference) error {
		progress.Clear()
		return out.write(differenceRows(differences))
	}, func(result perekap.ReplayResult) error {
		return cmd.conclude(c, result, changed != perekap.ChangedRules{})
	})
}

func (cmd *replayCommand) conclude(c *console, result perekap.ReplayResult, rulesGiven bool) error {
	c.say("%s", result)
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

func differenceRows(differences []perekap.Difference) [][]string {
	describe := func(s event.Summary, differs bool) string {
		switch {
		case !differs:
			return "same"
		case s.Count == 0:
			return "none"
		default:
			return fmt.Sprintf("count %d, mean %s, %s to %s", s.Count, s.Mean, s.Min, s.Max)
		}
	}
	rows := make([][]string, len(differences))
	for i, d := range differences {
		rows[i] = []string{
			d.Log.Device, d.Log.WindowStart.Format(time.RFC3339), describe(d.Log, true), describe(d.Row, d.RowDiffers), describe(d.State, d.StateDiffers),
		}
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
