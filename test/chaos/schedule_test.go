package chaos

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"
)

const (
	sessionTimeout = 6 * time.Second
	// maxAtOnce is how many faults overlap in a round.
	maxAtOnce = 6
)

// fault harms one target. Its function checks that the harm took effect, and ends it; recovering is up to the services.
type fault struct {
	kind, target string
	inject       func(s *system, target string, random *rand.Rand)
	// alone is set for one that pauses the load, or needs every part running.
	alone bool
}

func (f fault) String() string { return f.kind + "/" + f.target }

// deck is the faults, in the proportions in which they come.
func deck() (faults []fault) {
	add := func(times int, kind string, inject func(*system, string, *rand.Rand), alone bool, targets ...string) {
		for _, target := range targets {
			faults = append(faults, slices.Repeat([]fault{{kind, target, inject, alone}}, times)...)
		}
	}
	add(12, "kill", kill, false, "perekam", "perekap", "sink", "joiner", "shuffler")
	add(5, "freeze", freeze, false, "perekam", "perekap", "sink", "joiner", "shuffler")
	add(8, "kill-then-freeze", killThenFreeze, false, "declared")
	add(4, "scale", scale, false, "perekap", "sink", "joiner", "shuffler")
	add(4, "offsets-gone", deleteOffsets, false, "perekap", "sink", "joiner", "shuffler")
	add(13, "kill-leader", killLeader, false, "kafka")
	add(6, "empty", emptyRedis, false, "redis")
	add(6, "roll-back", rollRedisBack, false, "redis")
	add(6, "fail-over", failRedisOver, false, "redis")
	add(5, "out-of-memory", exhaustRedis, false, "redis")
	add(4, "delete-keys", deleteRedisKeys, false, "redis")
	add(4, "delete-fields", deleteRedisFields, false, "redis")
	add(3, "open-then-commit", openThenCommit, false, "inputs")
	add(3, "open-then-abort", openThenAbort, false, "inputs")
	add(3, "drop-table", dropTable, false, "sink")
	add(3, "truncate-table", truncateTable, false, "sink")
	add(14, "restart", restartPostgres, false, "postgres")
	add(10, "cut", cut, false, "kafka", "postgres")
	add(6, "cut", cut, false, "redis")
	add(8, "delay", delay, false, "kafka", "redis", "postgres")
	add(1, "add-partitions", addPartitions, false, "perekap", "sink")
	add(1, "add-partitions", addJoinPartitions, true, "joiner")
	add(1, "delete", deleteEvents, true, eventsTopic, repartitionTopic)
	add(1, "delete", deleteAtRest, true, summariesTopic, leftTopic, pairsTopic)
	return faults
}

// oneOfEachKind gives each kind its next target with each seed, so a few seeds in a row meet every pair of kind and target.
func oneOfEachKind(seed uint64, cards []fault) (dealt []fault) {
	byKind := map[string][]fault{}
	for _, f := range slices.CompactFunc(cards, func(a, b fault) bool { return a.String() == b.String() }) {
		byKind[f.kind] = append(byKind[f.kind], f)
	}
	for i, kind := range slices.Sorted(maps.Keys(byKind)) {
		dealt = append(dealt, byKind[kind][(seed+uint64(i))%uint64(len(byKind[kind]))])
	}
	return dealt
}

// schedule deals faults from shuffled decks into rounds. Those of a round have different targets, and overlap.
// A count of zero deals one of each kind.
func schedule(seed uint64, count int, kinds *regexp.Regexp) (rounds [][]fault) {
	cards := slices.DeleteFunc(deck(), func(f fault) bool { return !kinds.MatchString(f.String()) })
	if len(cards) == 0 {
		return nil
	}
	if count == 0 {
		cards = oneOfEachKind(seed, cards)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for dealt := range cmp.Or(count, len(cards)) {
		if dealt%len(cards) == 0 {
			random.Shuffle(len(cards), func(i, j int) { cards[i], cards[j] = cards[j], cards[i] })
		}
		f := cards[dealt%len(cards)]
		room := slices.IndexFunc(rounds, func(round []fault) bool {
			return len(round) < maxAtOnce && !slices.ContainsFunc(round, func(other fault) bool { return f.alone || other.alone || f.target == other.target })
		})
		if room < 0 {
			rounds, room = append(rounds, nil), len(rounds)
		}
		rounds[room] = append(rounds[room], f)
	}
	return rounds
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func TestAShortRunDealsEachKindOnce(t *testing.T) {
	kindsOf := func(faults []fault) (kinds []string) {
		for _, f := range faults {
			kinds = append(kinds, f.kind)
		}
		return slices.Sorted(slices.Values(kinds))
	}
	for seed := range uint64(20) {
		dealt := slices.Concat(schedule(seed, 0, regexp.MustCompile(""))...)
		if found := differences("schedule", kindsOf(dealt), slices.Compact(kindsOf(deck()))); len(found) > 0 {
			t.Errorf("seed %d: %v", seed, found)
		}
	}
}

func TestFiveSeedsInARowMeetEveryTarget(t *testing.T) {
	for first := range uint64(20) {
		var dealt []fault
		for seed := first; seed < first+5; seed++ {
			dealt = append(dealt, slices.Concat(schedule(seed, 0, regexp.MustCompile(""))...)...)
		}
		for _, f := range deck() {
			if !slices.ContainsFunc(dealt, func(other fault) bool { return other.String() == f.String() }) {
				t.Fatalf("the seeds from %d on never deal %s", first, f)
			}
		}
	}
}

func TestAWholeDeckIsDealtOnceWithoutClashes(t *testing.T) {
	var dealt, want []string
	for _, f := range deck() {
		want = append(want, f.String())
	}
	for _, round := range schedule(1, len(want), regexp.MustCompile("")) {
		targets := map[string]bool{}
		for _, f := range round {
			if targets[f.target] || f.alone && len(round) > 1 {
				t.Errorf("these cannot overlap: %v", round)
			}
			targets[f.target], dealt = true, append(dealt, f.String())
		}
	}
	if found := differences("schedule", dealt, want); len(found) > 0 {
		t.Error(found)
	}
}
