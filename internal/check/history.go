package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap"
	"github.com/rekap/rekap/services/sink"
)

func (r *round) history(ctx context.Context, result *rekapv1.Check) error {
	table, err := sink.OpenHistory(ctx, r.Sink)
	switch {
	case errors.Is(err, sink.ErrNoTable):
		result.Measured = "no table"
		decide(result, err.Error())
		return nil
	case errors.Is(err, sink.ErrForeignTable):
		result.Measured = "the table of another job or state"
		decide(result, err.Error())
		return nil
	case err != nil:
		return err
	}
	finding, nextStep, err := r.judgeHistory(ctx, table)
	if err != nil {
		return err
	}
	rows, err := table.Rows(ctx)
	result.Value, result.Measured = new(float64(rows)), plural(rows, "row")+finding
	decide(result, nextStep)
	return err
}

func (r *round) judgeHistory(ctx context.Context, table *sink.History) (finding, nextStep string, err error) {
	if running, err := r.sinkRuns(ctx, table.Group()); err != nil || !running {
		return ", and the sink is not running", "start `rekap sink` or `rekap up`; if one runs, check --connector-name", err
	}
	topic, err := r.Sink.Kafka.Describe(ctx, r.Sink.Summaries.Name)
	if err != nil {
		return "", "", err
	}
	extents, err := r.Sink.Kafka.StableExtents(ctx, topic)
	if err != nil {
		return "", "", err
	}
	if behind, holding, err := table.Lag(ctx, r.SinkTimeout); err != nil || behind > 0 {
		nextStep = "`rekap status` says what holds the sink up"
		if holding != nil {
			nextStep = holding.String()
		}
		return fmt.Sprintf(", and the sink is %s behind", plural(behind, "offset")), nextStep, err
	}
	unverified := slices.Clone(extents)
	for i, extent := range unverified {
		if i < len(r.verified[topic.Name]) {
			was := r.verified[topic.Name][i]
			unverified[i].Start = stream.Position{TopicID: was.TopicID, Offset: was.End}.In(extent)
		}
	}
	missing, err := table.Missing(ctx, unverified)
	if err != nil || len(missing) == 0 {
		if err == nil {
			r.verified[topic.Name] = extents
		}
		return "", "", err
	}
	finding = fmt.Sprintf(", %d missing", len(missing))
	if len(missing) == sink.MaxMissing {
		finding += " or more"
	}
	return finding, fmt.Sprintf("the first is %s. `rekap replay --apply` restores those whose events are still in the log. "+
		"To write all of %s again, run `DELETE FROM rekap_offsets WHERE topic = '%[2]s'` on the database",
		table.Describe(missing[0]), topic.Name), nil
}

func (r *round) sinkRuns(ctx context.Context, group string) (bool, error) {
	if r.SinkRuns != nil {
		return *r.SinkRuns, nil
	}
	members, err := r.Sink.Kafka.Members(ctx, group)
	return members > 0, err
}

func (r *round) replay(ctx context.Context, result *rekapv1.Check) (err error) {
	config := r.Perekap
	if config.History, err = sink.OpenHistory(ctx, r.Sink); err != nil {
		return err
	}
	config.SinkTimeout, config.Report = r.SinkTimeout, func([]perekap.Difference) error { return nil }
	replayed, err := perekap.Replay(ctx, config)
	if err != nil {
		return err
	}
	result.Value, result.Measured = new(float64(replayed.Differing)), replayed.String()
	switch {
	case replayed.Differing == 0:
		decide(result, "")
	case replayed.SinkBehind > 0:
		decide(result, "the sink is behind, which may be all that is wrong; let it catch up, and check again")
	default:
		decide(result, "`rekap replay` lists the differences; with perekap stopped, `rekap replay --apply` mends them")
	}
	return nil
}
