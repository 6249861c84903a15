package simulation

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
)

// Trial makes up a job, runs it, and compares the outcome with a model's.
type Trial func(random *rand.Rand) (Outcome, error)

const usualSeeds = 1000

func (trial Trial) run(seed uint64) (Outcome, error) { return trial(rand.New(rand.NewPCG(seed, 0))) }

// Pass expects every seed to pass. REKAP_SIM_SEEDS sets how many there are, and REKAP_SIM_SEED runs just one.
func (trial Trial) Pass(t *testing.T) {
	t.Helper()
	first, count := seeds(t)
	var (
		mu       sync.Mutex
		happened = map[Fault]int{}
		total    int
	)
	running, ctx := errgroup.WithContext(t.Context())
	running.SetLimit(runtime.GOMAXPROCS(0))
	for seed := first; seed < first+count && ctx.Err() == nil; seed++ {
		running.Go(func() error {
			outcome, err := trial.run(seed)
			if err != nil {
				return fmt.Errorf("seed %d: %w\nrun it again, in this package's folder: REKAP_SIM_SEED=%[1]d go test -run '^%[3]s$'", seed, err, t.Name())
			}
			mu.Lock()
			defer mu.Unlock()
			for kind, times := range outcome.Faults {
				happened[kind] += times
				total += times
			}
			return nil
		})
	}
	if err := running.Wait(); err != nil {
		t.Fatal(err)
	}
	t.Logf("%d seeds, %d faults: %v", count, total, happened)
	if count >= 50 && len(happened) < len(Faults) {
		t.Error("some kind of fault never happened")
	}
}

// Fail expects one of the usual seeds to fail with an error that matches the pattern, and alike when it is run again.
// The pattern is the harm that a missing safeguard does. Any other error means that the trial itself is broken.
func (trial Trial) Fail(t *testing.T, pattern string) {
	t.Helper()
	harm := regexp.MustCompile(pattern)
	for seed := range uint64(usualSeeds) {
		_, err := trial.run(seed)
		if err == nil {
			continue
		}
		if !harm.MatchString(err.Error()) {
			t.Fatalf("seed %d failed, but not with %q: %.500v", seed, pattern, err)
		}
		if _, again := trial.run(seed); again == nil || fmt.Sprintf("%.100s", again) != fmt.Sprintf("%.100s", err) {
			t.Fatalf("seed %d failed with %v, and then with %v", seed, err, again)
		}
		t.Logf("seed %d: %.200s", seed, err)
		return
	}
	t.Fatalf("none of %d seeds noticed", usualSeeds)
}

func seeds(t *testing.T) (first, count uint64) {
	number := func(variable string) (uint64, bool) {
		text := os.Getenv(variable)
		n, err := strconv.ParseUint(text, 10, 64)
		if text != "" && err != nil {
			t.Fatalf("%s is %q; give a whole number", variable, text)
		}
		return n, text != ""
	}
	if seed, ok := number("REKAP_SIM_SEED"); ok {
		return seed, 1
	}
	if count, ok := number("REKAP_SIM_SEEDS"); ok {
		return 0, count
	}
	// The race detector is slow, and has nothing to find in a run that takes turns.
	if testing.Short() || hasRaceDetector() {
		return 0, 20
	}
	return 0, usualSeeds
}

func hasRaceDetector() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
