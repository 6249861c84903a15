package e2e

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// sendUntilTurnedAway returns the first event of the batch that was not taken whole, and why.
func (s *system) sendUntilTurnedAway(from int64) (next int64, cause string) {
	s.t.Helper()
	const batch = 500
	ingest := s.client().Ingest
	for next = from; next < from+200*batch; next += batch {
		if cause := s.trySending(ingest, next, next+batch); cause != "" {
			return next, cause
		}
	}
	s.t.Fatal("every event was taken")
	return 0, ""
}

// trySending returns why not all the events are stored or spooled.
func (s *system) trySending(ingest rekapv1.IngestServiceClient, from, to int64) (cause string) {
	response, err := ingest.RecordEvents(s.t.Context(), &rekapv1.RecordEventsRequest{Events: messages(loadEvents(from, to)...), HeldBack: true})
	if err != nil {
		return err.Error()
	}
	for _, result := range response.GetResults() {
		if result.GetOutcome() == rekapv1.Outcome_OUTCOME_FAILED {
			return result.GetReason()
		}
	}
	return ""
}

// expectSteadyProblem sends small batches, some of which still fit, for several rounds of health probes.
func (s *system) expectSteadyProblem(role string, parts ...string) {
	s.t.Helper()
	s.awaitHealth(role, false)
	testenv.Eventually(s.t, func() error { return testenv.Unless(!s.status().Services[0].Serving, "perekam is serving") })
	ingest := s.client().Ingest
	s.forAFewProbes(func() {
		s.trySending(ingest, 0, 1)
		expectContains(s.t, fmt.Sprint(s.status().Services[0].Problems), parts...)
	})
	if log := s.processes[role].Stderr.String(); strings.Contains(log, "serving again") {
		s.t.Error("health has flickered")
	}
}

func TestUpOnAFullDiskSaysSoAndGoesOnOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*system, *testenv.Disk){
		"without a restart": func(_ *system, disk *testenv.Disk) { disk.Free() },
		"after a kill":      func(s *system, disk *testenv.Disk) { s.processes["up"].Kill(); disk.Free(); s.start("up") },
		"after a stop": func(s *system, disk *testenv.Disk) {
			s.processes["up"].stop()
			disk.Free()
			disk.Fill(0)
			expectContains(s.t, s.spawn("up").expectExit(1).Stderr.String(), "disk", "space")
			disk.Free()
			s.start("up")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.WithDisk(t, func(disk *testenv.Disk) {
				s := newEmbedded(t, "REKAP_DATA="+disk.Dir).start("up")
				s.sendLoad(0, 1000, rekapv1.Outcome_OUTCOME_STORED)
				s.drain()
				disk.Fill(200 << 10)
				next, cause := s.sendUntilTurnedAway(1000)
				if !strings.Contains(cause, disk.Dir+" is on a full disk") {
					t.Fatalf("the sender is told: %s", cause)
				}
				s.expectSteadyProblem("up", disk.Dir+" is on a full disk; free some space")
				s.ingester().AwaitLog("level=ERROR.*is on a full disk")
				expectContains(t, s.inspect("check", "--only", "availability").expectExit(1).Stdout.String(), "is on a full disk")

				meanwhile(s, disk)
				s.awaitHealth("up", true)
				s.sendLoad(next, next+1000, rekapv1.Outcome_OUTCOME_STORED)
				s.expectSummaries(expectedOfLoad(next + 1000))
				if status := s.status(); len(status.Warnings) > 0 || status.Books.Counted != next+1000 || status.Books.SetAside["invalid"] > 0 {
					t.Errorf("afterwards, the books are %v and the warnings %q", status.Books, status.Warnings)
				}
				if name == "without a restart" {
					report := s.expectChecks("availability fail", "--only", "availability")
					if expectContains(t, report, "the data folder's disk was full"); strings.Contains(report, "three brokers") {
						t.Errorf("the advice does not fit: %s", report)
					}
				}
			})
		})
	}
}

func TestASpoolOnAFullDiskKeepsWhatItHasAndRecoversWithoutAnEvent(t *testing.T) {
	t.Parallel()
	testenv.WithDisk(t, func(disk *testenv.Disk) {
		broker := kafkatest.NewBroker(t)
		s := newDeployedOn(t, broker.Address, "REKAP_SPOOL="+disk.Dir).start("perekam")
		disk.Fill(200 << 10)
		next, cause := s.sendUntilTurnedAway(0)
		expectContains(t, cause, "ResourceExhausted", "the spool is full")
		s.expectSteadyProblem("perekam", "cannot reach Kafka", disk.Dir+" is on a full disk; free some space")
		disk.Free()
		s.awaitHealth("perekam", true)

		s.sendLoad(next, next+500, rekapv1.Outcome_OUTCOME_SPOOLED)
		disk.Fill(0)
		broker.Start()
		s.start("perekap", "sink").expectSummaries(expectedOfLoad(next + 500))
		expectContains(t, s.expectChecks("availability fail", "--only", "availability"), "the spool was full; raise --spool-mb, or free room")
	})
}

// A small file still fits under the limit, so only a probe of the right size keeps health steady.
func TestUpUnderALimitOnFileSizesSaysSoUntilItIsLifted(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t, "REKAP_PARTITIONS=1").start("up")
	pid := s.processes["up"].Command.Process.Pid
	var usual unix.Rlimit
	testenv.Must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	testenv.Must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1100 << 10, Max: usual.Max}, nil))
	next, _ := s.sendUntilTurnedAway(0)
	s.expectSteadyProblem("up", "has a file that may grow no more; raise the limit on file sizes")
	testenv.Must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &usual, nil))
	s.awaitHealth("up", true)
	s.sendLoad(next, next+500, rekapv1.Outcome_OUTCOME_STORED)
	s.expectSummaries(expectedOfLoad(next + 500))
}
