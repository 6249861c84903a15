package e2e

import (
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestEmbeddedTopicsFollowTheirRetentionAcrossRestarts(t *testing.T) {
	t.Parallel()
	const batch = 500
	s := newEmbedded(t, "REKAP_EVENTS_RETENTION=1s", "REKAP_SUMMARIES_RETENTION=1s")
	for round := range int64(3) {
		s.start("up").sendLive(loadEvents(round*batch, (round+1)*batch)...)
		s.expectSummaries(expectedOfLoad((round + 1) * batch))
		s.expectBooks((round+1)*batch, (round+1)*batch, 0, 0, 0)
		cluster := s.kafka()
		for _, name := range []string{s.events, s.summaries} {
			topic, err := cluster.Describe(t.Context(), name)
			testenv.Must(t, err)
			testenv.Eventually(t, func() error {
				extent, err := cluster.Extent(t.Context(), topic, 0)
				return testenv.Unless(err == nil && extent.Start == extent.End-1, "%+v, %v", extent, err)
			})
		}
		if warnings := s.status().Warnings; len(warnings) > 0 {
			t.Fatalf("status warns: %q", warnings)
		}
		if round == 0 {
			s.processes["up"].Kill()
		} else {
			s.processes["up"].stop()
		}
	}
}
