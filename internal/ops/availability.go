package ops

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekam"
)

func (r *round) availability(ctx context.Context, result *rekapv1.Check) error {
	config, events := &r.Perekap.Engine, r.Perekap.Events.Name
	if err := r.warnOfOneCopy(ctx, result); err != nil {
		return err
	}
	since := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, 1-r.Days)
	days, err := perekam.WritesSince(ctx, config.Kafka, config.Group, events, since)
	if err != nil {
		return err
	}
	if len(days) == 0 {
		return fmt.Errorf("no perekam has reported on %s since %s; start one, or leave this check out if only other producers write",
			perekam.WritesTopic(events), since.Format(time.DateOnly))
	}
	// Of equally good days, the busiest says the most.
	worst := slices.MinFunc(days, func(a, b perekam.Writes) int {
		return cmp.Or(cmp.Compare(percent(a), percent(b)), cmp.Compare(b.Succeeded, a.Succeeded))
	})
	// Rounding down keeps a failure from showing as the limit itself.
	result.Measured = fmt.Sprintf("%s%% of %s on %s",
		strconv.FormatFloat(math.Floor(percent(worst)*1000)/1000, 'f', -1, 64), plural(worst.Succeeded+worst.Failed, "write"), worst.Day)
	result.Value = new(percent(worst) / 100)
	if decide(result, ""); percent(worst) < r.Availability {
		decide(result, fmt.Sprintf("%s failed or went to the spool; perekam's log of that day says why. "+
			"Give Kafka three brokers, so that one can be down", plural(worst.Failed, "write")))
	}
	return nil
}

func percent(w perekam.Writes) float64 {
	if w.Failed == 0 {
		return 100
	}
	return float64(100*w.Succeeded) / float64(w.Succeeded+w.Failed)
}

func (r *round) warnOfOneCopy(ctx context.Context, result *rekapv1.Check) error {
	cluster, events := r.Perekap.Engine.Kafka, r.Perekap.Events.Name
	settings, err := r.topicSettings(ctx, events)
	if err != nil {
		return err
	}
	replicas, err := cluster.FewestReplicas(events)
	if err != nil {
		return err
	}
	if replicas == 1 {
		result.Warnings = append(result.Warnings, events+" has replication 1, so acks=all means one copy; use replication 3 with min.insync.replicas=2")
	} else if settings["min.insync.replicas"] == "1" {
		result.Warnings = append(result.Warnings, events+" has min.insync.replicas=1, so acks=all means one copy once the others fall behind; set it to 2")
	}
	return nil
}
