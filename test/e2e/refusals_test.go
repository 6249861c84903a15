package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// ingester returns the process that runs perekam.
func (s *system) ingester() *process {
	if up, ok := s.processes["up"]; ok {
		return up
	}
	return s.processes["perekam"]
}

func (s *system) eventsURL() string {
	return "http://" + s.ingester().AwaitLog(`msg=listening .*http=(\S+)`) + "/v1/events"
}

// refusals returns the total, and a line for each entry in the JSON of status.
func (s *system) refusals() (total int64, entries []string) {
	s.t.Helper()
	var status struct {
		Services []struct {
			Refusals struct {
				Count  int64
				Recent []struct {
					Device        string `json:"device_id"`
					Field, Reason string
					Count         int64
				}
			}
		}
	}
	testenv.Must(s.t, json.Unmarshal([]byte(s.run("status", "--format", "json")), &status))
	for _, service := range status.Services {
		total += service.Refusals.Count
		for _, r := range service.Refusals.Recent {
			entries = append(entries, fmt.Sprintf("%s ×%d: %s %s", r.Device, r.Count, r.Field, r.Reason))
		}
	}
	return total, entries
}

func TestRefusedEventsShowByDeviceAndReason(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		ingest := s.client().Ingest
		_, err := ingest.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: append(
			messages(reading("1", "oven", "08:00", 20_000), reading("2", "oven", "08:01", 30_000.5), reading("3", "fine", "08:02", 4)),
			&rekapv1.Event{EventId: "4", DeviceId: "oven"})})
		testenv.Must(t, err)
		call, err := ingest.StreamEvents(t.Context())
		testenv.Must(t, err)
		testenv.Must(t, call.Send(&rekapv1.StreamEventsRequest{Events: messages(reading("", "streamed\u202e", "08:00", 1))}))
		_, err = call.Recv()
		testenv.Must(t, err)
		postTo(t, s.eventsURL(), `{"event_id":"5","occurred_at":"2020-01-01T08:00:00Z","data":{"id_perangkat":"quoted","suhu_c":"4.5"}}
			{"data":{"id_perangkat":"cut","suhu_c":4
			no JSON`)
		postTo(t, s.eventsURL(), `[{"event_id":"6","data":{"id_perangkat":"array"}},`)

		total, entries := s.refusals()
		want := []string{
			"array ×1:  was in a request that was refused whole: body is not one JSON array",
			" ×1:  is not a JSON object",
			"cut ×1:  is not valid JSON",
			`quoted ×1: data.suhu_c must be a JSON number, not the string "4.5"`,
			"streamed\u202e ×1: event_id is missing",
			"oven ×1: occurred_at is missing",
			"oven ×2: temperature_c is 30000.5",
		}
		if total != 8 || !slices.EqualFunc(entries, want, strings.HasPrefix) {
			t.Fatalf("%d refused:\n%s", total, strings.Join(entries, "\n"))
		}
		table := s.run("status")
		if !regexp.MustCompile(`\noven +2 +\S+Z +temperature_c is 30000.5.*--valid-range\n`).MatchString(table) {
			t.Errorf("the table is:\n%s", table)
		}
		expectContains(t, table, `streamed\u202e`, ": 8 since perekam started")
		s.ingester().AwaitLog(`refused an event.* device=quoted reason="data.suhu_c must be a JSON number`)

		var flood strings.Builder
		for n := range 5000 {
			fmt.Fprintf(&flood, `{"event_id":"e","occurred_at":"%s","data":{"id_perangkat":"flood-%d"}}`+"\n", strings.Repeat("?", 500), n)
		}
		postTo(t, s.eventsURL(), flood.String())
		if total, entries := s.refusals(); total != 5008 || len(entries) != 200 || !strings.HasPrefix(entries[0], "flood-4999 ") {
			t.Errorf("after a flood, %d are refused and %d listed", total, len(entries))
		}
		s.ingester().AwaitLog("more events are refused than the log shows")
		if lines := strings.Count(s.ingester().Stderr.String(), "refused an event"); lines > 100 {
			t.Errorf("the log has %d refusals", lines)
		}
	})
}

func TestAvailabilityCountsWhatIsTurnedAwayForWantOfCapacity(t *testing.T) {
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	s := newDeployedOn(t, broker.ListenAddrs()[0], "REKAP_QUEUE_MB=1", "REKAP_DELIVERY_TIMEOUT=5m").start("perekam")
	stalled, release := make(chan struct{}), make(chan struct{})
	markStalled := sync.OnceFunc(func() { close(stalled) })
	broker.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if produce, _ := request.(*kmsg.ProduceRequest); produce.Topics[0].Topic == s.events {
			markStalled()
			broker.SleepControl(func() {
				select {
				case <-release:
				case <-t.Context().Done():
				}
			})
		}
		return nil, nil, false
	})
	call, err := s.client().Ingest.StreamEvents(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, call.Send(&rekapv1.StreamEventsRequest{Events: messages(loadEvents(0, 3000)...)}))
	<-stalled

	invalid := reading("", "a", "08:00", 1)
	_, err = s.client().Ingest.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: messages(append(loadEvents(0, 992), invalid)...)})
	expectCode(t, err, codes.ResourceExhausted, "more slowly than they arrive")
	if code, answer := postTo(t, s.eventsURL(), readFile(t, exampleFile)); code != http.StatusTooManyRequests {
		t.Fatal(code, answer)
	}
	close(release)
	_, err = call.Recv()
	testenv.Must(t, err)
	s.ingester().stop() // which reports the last counts
	report := s.inspect("check", "--only", "availability").Stdout.String()
	expectContains(t, report, "75% of 4000 writes", "1000 writes failed with QUEUE_FULL or HTTP 429", "--queue-mb")
	if strings.Contains(report, "three brokers") {
		t.Errorf("the advice does not fit: %s", report)
	}
}

func TestAvailabilityCountsARequestThatIsTurnedAwayUnread(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("perekam")
	// Bodies that stop just short of their ends fill the room for those that are arriving, and one is left over.
	answers := make(chan int, 9)
	for range cap(answers) {
		rest, sender := io.Pipe()
		defer sender.Close()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.eventsURL(), io.MultiReader(bytes.NewReader(make([]byte, 4<<20-10)), rest))
		testenv.Must(t, err)
		go func() {
			if response, err := http.DefaultClient.Do(request); err == nil {
				answers <- response.StatusCode
				_ = response.Body.Close()
			}
		}()
	}
	if code := <-answers; code != http.StatusTooManyRequests {
		t.Fatal(code)
	}
	expectContains(t, s.expectChecks("availability fail", "--only", "availability"), "1 write failed with HTTP 429, as too many requests")
}
