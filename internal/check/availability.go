package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/embedded"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekam"
)

func (r *round) availability(ctx context.Context, result *rekapv1.Check) error {
	config, events := &r.Perekap.Engine, r.Perekap.Events.Name
	replicas, err := config.Kafka.FewestReplicas(events)
	if err != nil {
		return err
	}
	if err := r.warnOfOneCopy(ctx, replicas, result); err != nil {
		return err
	}
	// The reports of the writes that fail on a full disk cannot be written there either.
	if full := r.fullDisk(); full != nil {
		result.Measured = "no room for a write"
		decide(result, full.Error())
		return nil
	}
	since := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, 1-r.Days)
	days, foreign, err := perekam.WritesSince(ctx, config.Kafka, config.Group, events, since)
	if err != nil {
		return err
	}
	if foreign > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("%s has %s that perekam did not write; let no other producer write there",
			perekam.WritesTopic(events), plural(foreign, "record")))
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
		decide(result, r.adviseOnWrites(worst, replicas))
	}
	return nil
}

func (r *round) fullDisk() error {
	if r.Data == "" {
		return nil
	}
	return embedded.CheckRoom(r.Data)
}

// adviseOnWrites names each cause with its fix, the most frequent first.
func (r *round) adviseOnWrites(day perekam.Writes, replicas int) string {
	causes := slices.SortedFunc(maps.Keys(day.Causes), func(a, b perekam.Cause) int {
		return cmp.Or(cmp.Compare(day.Causes[b], day.Causes[a]), cmp.Compare(a, b))
	})
	var sentences []string
	for _, cause := range causes {
		sentences = append(sentences, plural(day.Causes[cause], "write")+" failed "+r.explain(cause, replicas))
	}
	return cmp.Or(strings.Join(sentences, ". "), "perekam's log of that day says why writes failed")
}

func (r *round) explain(cause perekam.Cause, replicas int) string {
	const seeLog = "perekam's log of that day says why"
	outageAdvice := seeLog
	if r.Data == "" && replicas < 3 {
		outageAdvice += ". Give Kafka three brokers and the topic replication 3, so that one can be down"
	}
	switch cause {
	case perekam.CauseOutage:
		return "or went to the spool, as Kafka did not answer; " + outageAdvice
	case perekam.CauseSpoolFull:
		return "as Kafka did not answer and the spool was full; raise --spool-mb, or free room on the spool's disk; " + outageAdvice
	case perekam.CauseTopic:
		return fmt.Sprintf("as %s refused the events; raise its max.message.bytes, as perekam's status and log advise", r.Perekap.Events.Name)
	case perekam.CauseBrokerError:
		return "or went to the spool, as a broker answered with an error; perekam's log of that day has it. Check the topic's ACLs, and the brokers' logs and disks"
	case perekam.CauseDisk:
		return "or went to the spool, as the data folder's disk was full or failing; free room there, or move the folder to a larger disk"
	case perekam.CauseQueueFull:
		return "with QUEUE_FULL or HTTP 429, as events came faster than Kafka took them; raise --queue-mb, or have senders use StreamEvents, which waits for room"
	case perekam.CauseRequests:
		return "with HTTP 429, as too many requests were under way (each counts as one write); run more instances of perekam, or send fewer requests at once"
	case perekam.CauseConnections:
		return "with TOO_MANY_CONNECTIONS; let senders share connections, or run more instances of perekam"
	default:
		return "for a cause that a newer rekap knows; " + seeLog
	}
}

func percent(w perekam.Writes) float64 {
	if w.Failed == 0 {
		return 100
	}
	return float64(100*w.Succeeded) / float64(w.Succeeded+w.Failed)
}

func (r *round) warnOfOneCopy(ctx context.Context, replicas int, result *rekapv1.Check) error {
	events := r.Perekap.Events.Name
	settings, err := r.topicSettings(ctx, events)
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
