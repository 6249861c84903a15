package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func loadEvents(from, to int64) (events []event.Event) {
	for n := from; n < to; n++ {
		events = append(events, loadEvent(n))
	}
	return events
}

// sendLoad sends live events until all have the outcome.
func (s *system) sendLoad(from, to int64, want rekapv1.Outcome) {
	s.t.Helper()
	ingest := s.client("perekam", "up").Ingest
	testenv.Eventually(s.t, func() error {
		response, err := ingest.RecordEvents(s.t.Context(), &rekapv1.RecordEventsRequest{Events: messages(loadEvents(from, to)...)})
		for _, result := range response.GetResults() {
			if result.GetOutcome() != want {
				return fmt.Errorf("an event is %v, want %s", result, want)
			}
		}
		return err
	})
}

func TestAnOutageOfKafkaAndAKillLoseNothing(t *testing.T) {
	t.Parallel()
	const hour = loadDevices * loadEventsInWindow
	broker, spool := kafkatest.NewBroker(t), t.TempDir()
	broker.Start()
	s := newDeployedOn(t, broker.Address, "REKAP_SPOOL="+spool).start("perekam", "perekap", "sink")
	// The sixth hour moves every device's clock, so the hours between are far past the grace.
	s.sendLoad(0, hour/2, rekapv1.Outcome_OUTCOME_STORED)
	s.sendLoad(5*hour, 6*hour, rekapv1.Outcome_OUTCOME_STORED)
	s.drain()

	broker.Stop()
	s.sendLoad(hour/2, 2*hour, rekapv1.Outcome_OUTCOME_SPOOLED)
	s.processes["perekam"].Kill()
	appendTo(t, filepath.Join(spool, "suhu-tertahan.log"), `{"event_id":"torn","occ`)
	s.start("perekam")
	s.sendLoad(2*hour-10, 4*hour, rekapv1.Outcome_OUTCOME_SPOOLED)
	expectContains(t, rekap(t, "status", "--addr", s.addresses["perekam"]), "iB of 1.0 GiB, the oldest for ", "events go to the spool")
	if err := s.client().Drain(t.Context(), time.Millisecond); !strings.Contains(fmt.Sprint(err), "wait in the spool") {
		t.Errorf("draining while events are in the spool: %v", err)
	}
	var lines []byte
	for _, e := range loadEvents(4*hour, 5*hour) {
		lines = append(e.AppendJSON(lines), '\n')
	}
	importer := spawn(t, string(lines), "import", "-", "--wait", "--timeout", "3m", s.addrSetting())
	importer.AwaitLog("2000 of those stored went to perekam's spool")

	broker.Start()
	s.sendLoad(6*hour, 7*hour, rekapv1.Outcome_OUTCOME_STORED)
	importer.expectExit(0)
	expectContains(t, s.run("summaries", "--format", "csv"), strings.TrimPrefix(expectedOfLoad(6*hour), csvHeader))
	s.expectSummaries(expectedOfLoad(7 * hour))
	expectContains(t, s.run("status"), ": empty")
	if books := s.status().Books; books.Counted != 7*hour || books.SetAside["invalid"] != 0 {
		t.Errorf("the books are %v", books)
	}
	// All that was spooled counts as failed, on both sides of the kill.
	report := s.expectChecks("availability fail", "--only", "availability")
	var failed int
	_, nextStep, _ := strings.Cut(report, `"next_step":"`)
	_, _ = fmt.Sscanf(nextStep, "%d writes failed", &failed)
	if failed < 4*hour+hour/2 {
		t.Errorf("%d events were spooled: %s", 4*hour+hour/2, report)
	}
}

func TestAFullSpoolRefuses(t *testing.T) {
	t.Parallel()
	s := newDeployedOn(t, testenv.FreeAddress(t), "REKAP_SPOOL="+t.TempDir(), "REKAP_SPOOL_MB=1").start("perekam")
	s.awaitHealth("perekam", true)
	s.sendLoad(0, 6000, rekapv1.Outcome_OUTCOME_SPOOLED)
	_, err := s.client().Ingest.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: messages(loadEvents(0, 6000)...)})
	expectCode(t, err, codes.ResourceExhausted, "the spool is full")
	s.awaitHealth("perekam", false)
	expectContains(t, s.spawn("perekam-2").expectExit(1).Stderr.String(), "another rekap is using")
}

func TestUpHasASpoolAndTakesPostedEvents(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	url := "http://" + s.processes["up"].AwaitLog(`msg=listening .*http=(\S+)`) + "/v1/events?held_back=true"
	if code, answer := postTo(t, url, readFile(t, exampleFile)); code != http.StatusOK {
		t.Fatal(code, answer)
	}
	s.expectSummaries(exampleSummary)
	expectContains(t, s.run("status"), "spool at "+s.addresses["up"]+": empty")
}
