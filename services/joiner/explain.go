package joiner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

const (
	// So many records of a side are shown for each task, and in all.
	maxHeldShown, maxHeldInAll = 100, 1000
	maxValueShown              = 200
)

func (s *service) ExplainKey(ctx context.Context, request *rekapv1.ExplainKeyRequest) (*rekapv1.ExplainKeyResponse, error) {
	r := s.find(request.GetJoin())
	if request.GetJoin() == "" && len(s.joins) == 1 {
		r = s.joins[0]
	}
	if r == nil {
		return nil, api.Error(codes.NotFound, "NO_JOIN", fmt.Sprintf("no join here is named %.200q; ListJoins has the names", request.GetJoin()))
	}
	if request.GetKeyForm() == nil {
		return nil, api.InvalidField("key", "is missing")
	}
	key := append([]byte(request.GetKey()), request.GetBinaryKey()...)
	// Each call loads a task's newest records, so calls take turns.
	if err := s.explaining.Acquire(ctx, 1); err != nil {
		return nil, api.Unavailable(err)
	}
	defer s.explaining.Release(1)
	tasks, err := r.engine.Tasks()
	if r.Kind == spec.StreamGlobal {
		tasks = min(tasks, 1) // each has the same table, and keeps no events
	}
	// Every task is asked, since the producers may have put the key anywhere.
	var held [2][]*rekapv1.HeldRecord
	for partition := int32(0); partition < tasks && err == nil; partition++ {
		err = r.explain(ctx, partition, key, &held)
	}
	if err != nil {
		return nil, api.Unavailable(err)
	}
	return &rekapv1.ExplainKeyResponse{Left: held[spec.Left], Right: held[spec.Right], Explanation: describeHeld(held)}, nil
}

func (r *runner) explain(ctx context.Context, partition int32, key []byte, held *[2][]*rekapv1.HeldRecord) error {
	settings := r.settings.Load()
	var ledger *join.Ledger
	var found [2][]join.Held
	err := r.engine.Query(ctx, partition, func(saved []byte, state stream.View) (err error) {
		if ledger, err = settings.ReadLedger(saved); err != nil {
			return err
		}
		for _, side := range spec.Sides {
			if found[side], err = settings.Explain(state, ledger, side, key, maxHeldShown); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for side := range found {
		for _, h := range found[side][:min(len(found[side]), maxHeldInAll-len(held[side]))] {
			if h.Value == nil {
				h.State = "deleted"
			}
			held[side] = append(held[side], &rekapv1.HeldRecord{
				Partition: partition, State: h.State, Value: strings.ToValidUTF8(string(h.Value[:min(len(h.Value), maxValueShown)]), "\ufffd"),
				EventTime: timestamp(h.Time), WaitEndTime: timestamp(h.WaitsUntil), KeepEndTime: timestamp(h.KeptUntil), StreamTime: timestamp(ledger.StreamTime()),
			})
		}
	}
	return nil
}

func timestamp(at time.Time) *timestamppb.Timestamp {
	if converted := timestamppb.New(at); !at.IsZero() && converted.IsValid() {
		return converted
	}
	return nil
}

func describeHeld(held [2][]*rekapv1.HeldRecord) string {
	format := func(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339Nano) }
	var sentences []string
	for _, side := range spec.Sides {
		records := held[side]
		i := slices.IndexFunc(records, func(h *rekapv1.HeldRecord) bool { return h.GetWaitEndTime() != nil })
		switch {
		case len(records) == 0:
			sentences = append(sentences, fmt.Sprintf("The %s side holds nothing: the key has not come, or its time has passed.", side))
		case i >= 0:
			sentences = append(sentences, fmt.Sprintf("On the %s, a record of %s waits until the stream's time passes %s; that is now %s.",
				side, format(records[i].GetEventTime()), format(records[i].GetWaitEndTime()), format(records[i].GetStreamTime())))
		default:
			sentences = append(sentences, fmt.Sprintf("The %s side holds %d, of which none is waiting; the newest is: %s.", side, len(records), records[0].GetState()))
		}
	}
	if left, right := held[spec.Left], held[spec.Right]; len(left) > 0 && len(right) > 0 && left[0].GetPartition() != right[0].GetPartition() {
		sentences = append(sentences, fmt.Sprintf("They are on partitions %d and %d, so they cannot meet; see repartition.", left[0].GetPartition(), right[0].GetPartition()))
	}
	return strings.Join(sentences, " ")
}
