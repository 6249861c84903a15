package joiner

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/stream"
	"github.com/rekap/rekap/services/joiner/internal/advise"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

const surveyCapacity = 1_000_000

// Advise reads a join's inputs to their present end, without touching its group,
// and returns what each window would catch, as "table", "csv" or "json".
func Advise(ctx context.Context, cluster *kafka.Cluster, file, format string) (string, error) {
	j, err := spec.ReadFile(file)
	if err != nil {
		return "", err
	}
	if j.Kind != spec.StreamStream {
		return "", fmt.Errorf("%s: a %s join has no window to advise on; `rekap status` explains what it misses", file, j.Kind)
	}
	if err := cluster.Ping(ctx); err != nil {
		return "", err
	}
	survey := advise.NewSurvey(surveyCapacity)
	for _, side := range spec.Sides {
		if err := surveySide(ctx, cluster, j, side, survey); err != nil {
			return "", err
		}
	}
	advice, err := survey.Advise(j)
	switch {
	case err != nil:
		return "", err
	case format == "json":
		text, err := json.Marshal(advice)
		return string(text) + "\n", err
	case format == "csv":
		return advice.CSV(), nil
	default:
		return advice.Text(), nil
	}
}

func surveySide(ctx context.Context, cluster *kafka.Cluster, j *spec.Join, side spec.Side, survey *advise.Survey) error {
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
	decoder, now := join.NewDecoder(j), time.Now()
	for _, extent := range extents {
		err := cluster.Scan(ctx, j.Name+"-rekap-advise", extent, func(batch stream.Batch) error {
			for i := range batch.Records {
				survey.Add(decoder.Decode(side, &batch.Records[i], now))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
