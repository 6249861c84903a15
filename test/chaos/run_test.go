package chaos

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/cli"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults to inject (default: one of each kind)")
	seed       = flag.Uint64("seed", uint64(time.Now().Unix()/(24*60*60)), "seed of the schedule and the load; by default a new one each day")
	kinds      = flag.String("kinds", "", "a pattern for the faults to choose from, such as 'kill/|/redis' (default: all)")
)

// The outcome is also compared after this many rounds, so that a difference points to a few faults.
const roundsInComparison = 15

func TestMain(m *testing.M) {
	testenv.BeRekap(cli.Run)
	os.Exit(m.Run())
}

func TestFaultRun(t *testing.T) {
	testenv.NeedRealServers(t)
	kafkatest.KafkaClassPath(t)
	pattern, err := regexp.Compile(*kinds)
	testenv.Must(t, err)
	random := rand.New(rand.NewPCG(*seed, 1))
	rounds := schedule(*seed, *faultCount, pattern)
	if len(rounds) == 0 {
		t.Fatalf("no fault to inject with -faults %d -kinds %q", *faultCount, *kinds)
	}
	// Printed at once, so that the seed is known also of a run that hangs.
	fmt.Printf("the fault run has -seed %d: %d faults in %d rounds\n", *seed, len(slices.Concat(rounds...)), len(rounds))

	s, started, counts := startSystem(t), time.Now(), map[string]int{}
	for number, round := range rounds {
		begun := time.Now()
		t.Logf("%s round %d: %v", begun.Format(time.TimeOnly), number+1, round)
		s.inject(round, random)
		ended := time.Now()
		s.awaitRecovery()
		t.Logf("  lasted %.1f s, and all had caught up %.1f s later", ended.Sub(begun).Seconds(), time.Since(ended).Seconds())
		for _, f := range round {
			counts[f.String()]++
		}
		if (number+1)%roundsInComparison == 0 {
			s.load.paused(s.expectExactlyOnce)
		}
	}
	s.load.paused(func() {
		s.expectExactlyOnce()
		s.awaitFinalResults()
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			t.Logf("%3d %s", counts[name], name)
		}
		books, _ := s.settle()
		t.Logf("exactly once after %s: %d events in %d rows, %d pairs; books: %v",
			time.Since(started).Round(time.Second), len(s.load.acknowledged()), len(s.tableRows()), len(s.load.expectedResults(0)), books)
		s.expectForgeriesFound()
	})
}

// inject starts a round's faults within moments of each other, and waits until all have ended.
func (s *system) inject(round []fault, random *rand.Rand) {
	var running sync.WaitGroup
	for _, f := range round {
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		running.Go(func() {
			time.Sleep(between(own, 0, 2*time.Second))
			f.inject(s, f.target, own)
		})
	}
	// A failure ends only its own goroutine.
	if running.Wait(); s.t.Failed() {
		s.t.Fatalf("seed %d failed during %v", *seed, round)
	}
}
