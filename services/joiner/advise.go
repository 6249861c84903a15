package joiner

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/advise"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

const surveyCapacity = 1_000_000

// Advice is what Advise finds.
type Advice = advise.Advice

// Advise reads a join's inputs to their present end, without touching its group,
// and returns what each window would catch.
func Advise(ctx context.Context, cluster *kafka.Cluster, file File, log *slog.Logger) (*Advice, error) {
	j, err := file.Read()
	if err != nil {
		return nil, err
	}
	if j.Kind != spec.StreamStream {
		return nil, fmt.Errorf("%s: a %s join has no window to advise on; `rekap status` explains what it misses", file, j.Kind)
	}
	if err := cluster.Ping(ctx); err != nil {
		return nil, err
	}
	survey := advise.NewSurvey(surveyCapacity)
	for _, side := range spec.Sides {
		if err := surveySide(ctx, cluster, j, side, survey, log); err != nil {
			return nil, err
		}
	}
	return survey.Advise(j)
}

func surveySide(ctx context.Context, cluster *kafka.Cluster, j *spec.Join, side spec.Side, survey *advise.Survey, log *slog.Logger) (err error) {
	defer stream.Recover(&err)
	topic, err := cluster.Describe(ctx, j.Inputs[side].Topic)
	if kafka.IsMissingTopic(err) {
		return fmt.Errorf("there is no topic %s; check %s.topic and --kafka", j.Inputs[side].Topic, side)
	} else if err != nil {
		return err
	}
	extents, err := cluster.Extents(ctx, topic)
	if err != nil {
		return err
	}
	group, decoder, now := j.Name+"-rekap-advise", join.NewDecoder(j, cluster.Schemas()), time.Now()
	for _, extent := range extents {
		// The scan goes to the high watermark, since committed records may lie behind an open transaction.
		if open, _ := cluster.OpenTransaction(ctx, group, extent); open != nil { // the scan meets any error again
			log.Warn("waiting: " + open.String())
		}
		err := cluster.ScanRecords(ctx, group, []stream.Extent{extent}, func(r *stream.Record) error {
			survey.Add(decoder.Decode(side, r, now))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
