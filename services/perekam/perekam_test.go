package perekam

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/servertest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// stalled is a perekam whose broker answers everything but writes of events, until release is closed.
type stalled struct {
	rekapv1.IngestServiceClient
	client  *client.Client
	cluster kafkatest.Cluster
	writes  atomic.Int32
	release chan struct{}
}

func newStalled(t *testing.T, deliveryTimeout time.Duration, spoolDir string) *stalled {
	broker := kafkatest.FakeKafka(t)
	s := &stalled{cluster: kafkatest.Connect(t, broker.ListenAddrs()[0]), release: make(chan struct{})}
	broker.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		produce, _ := request.(*kmsg.ProduceRequest)
		if produce.Acks != -1 {
			t.Errorf("a write with acks=%d", produce.Acks)
		}
		if produce.Topics[0].Topic != "events" {
			return nil, nil, false // perekam's own counts would hold up the connection, and pass for a caller's events
		}
		s.writes.Add(1)
		broker.SleepControl(func() {
			select {
			case <-s.release:
			case <-t.Context().Done():
			}
		})
		return nil, nil, false
	})
	service, err := New(Config{
		Kafka: s.cluster.Cluster, Events: kafka.TopicSpec{Name: "events", Partitions: 1}, Valid: event.DefaultRange(),
		QueueBytes: 10_000, DeliveryTimeout: deliveryTimeout, SpoolDir: spoolDir, SpoolBytes: 1000, Log: testenv.Log(t),
	})
	testenv.Must(t, err)
	s.client = servertest.Serve(t, service)
	s.IngestServiceClient = s.client.Ingest
	return s
}

func batchOf(count int) (events []*rekapv1.Event) {
	for i := range count {
		events = append(events, &rekapv1.Event{EventId: fmt.Sprint(i), OccurredAt: timestamppb.Now(), DeviceId: "a", TemperatureC: new(1.0)})
	}
	return events
}

func TestStoredWaitsForKafkaAndAFullQueuePushesBack(t *testing.T) {
	t.Parallel()
	s := newStalled(t, testenv.Timeout, "")
	answered := make(chan *rekapv1.RecordEventsResponse, 1)
	go func() {
		response, _ := s.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: batchOf(100)})
		answered <- response
	}()
	testenv.Eventually(t, func() error { return testenv.Unless(s.writes.Load() > 0, "nothing was written") })
	call, err := s.StreamEvents(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, call.Send(&rekapv1.StreamEventsRequest{Events: batchOf(2)}))

	if _, err := s.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: batchOf(1)}); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("a call on a full queue: %v", err)
	}
	if len(answered) > 0 {
		t.Fatal("answered before Kafka did: ", <-answered)
	}
	close(s.release)
	streamed, err := call.Recv()
	testenv.Must(t, err)
	for _, result := range append((<-answered).GetResults(), streamed.GetResults()...) {
		if result.GetOutcome() != rekapv1.Outcome_OUTCOME_STORED {
			t.Fatal(result)
		}
	}
	if got := len(s.cluster.ReadAll("events")); got != 102 {
		t.Errorf("the topic has %d events, want all but the refused call's", got)
	}
}

func TestAnEventThatKafkaNeverAcknowledgesHasFailed(t *testing.T) {
	t.Parallel()
	events := batchOf(2)
	events[0].DeviceId = ""
	response, err := newStalled(t, time.Second, "").RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: events})
	testenv.Must(t, err)
	if r := response.GetResults(); r[0].GetOutcome() != rekapv1.Outcome_OUTCOME_REFUSED || r[1].GetOutcome() != rekapv1.Outcome_OUTCOME_FAILED {
		t.Error(r)
	}
}

func TestWhatKafkaDoesNotTakeInTimeIsSpooledUpToTheLimit(t *testing.T) {
	t.Parallel()
	s := newStalled(t, time.Second, t.TempDir())
	response, err := s.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: batchOf(1)})
	if err != nil || response.GetResults()[0].GetOutcome() != rekapv1.Outcome_OUTCOME_SPOOLED {
		t.Fatal(response, err)
	}
	response, err = s.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: batchOf(20)})
	if status.Code(err) != codes.ResourceExhausted && response.GetResults()[0].GetOutcome() != rekapv1.Outcome_OUTCOME_FAILED {
		t.Fatal("a batch that does not fit in the spool: ", response, err)
	}
	close(s.release)
	testenv.Eventually(t, func() error {
		spool := s.client.Status(t.Context())[0].Services[0].GetSpool()
		return testenv.Unless(spool.GetSizeBytes() == 0 && spool.GetDrainedBytes() > 0, "the spool is %v", spool)
	})
	if !slices.ContainsFunc(s.cluster.ReadAll("events"), func(r stream.Record) bool {
		_, heldBack := r.Header(stream.HeaderHeldBack)
		return heldBack && string(r.Key) == "a"
	}) {
		t.Error("the event did not arrive as a held-back one, with its key")
	}
}
