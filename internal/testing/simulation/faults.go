package simulation

import (
	"math/rand/v2"
	"time"
)

const faultsPerWave = 40

// Fault is a kind of trouble.
type Fault string

// The faults.
const (
	Crash       Fault = "crash"
	Pause       Fault = "pause"
	Rebalance   Fault = "rebalance"
	Zombie      Fault = "zombie"
	LostRequest Fault = "lost request"
	// LostAnswer leaves the task not knowing whether its claim, commit or write took effect.
	LostAnswer    Fault = "lost answer"
	RepeatedWrite Fault = "repeated write"
	DelayedWrite  Fault = "delayed write"
	RollBack      Fault = "Redis rolled back"
	Emptied       Fault = "Redis emptied"
	Compaction    Fault = "compaction"
	// Outage stops everything but the log cleaner, for up to days.
	Outage Fault = "outage"
)

// Faults lists every kind.
var Faults = []Fault{Crash, Pause, Rebalance, Zombie, LostRequest, LostAnswer, RepeatedWrite, DelayedWrite, RollBack, Emptied, Compaction, Outage}

type faults struct {
	// oneIn is how rare each kind is in this run. One that is left out does not happen.
	oneIn    map[Fault]int
	left     int
	happened map[Fault]int
}

// chooseFaults makes runs differ, since a frequent fault can hide what a rare one does.
func chooseFaults(random *rand.Rand) faults {
	f := faults{oneIn: map[Fault]int{}, happened: map[Fault]int{}}
	for _, kind := range Faults {
		f.oneIn[kind] = pick(random, []int{0, 30, 100, 300, 1000})
	}
	return f
}

func (w *world) strikes(kind Fault) bool {
	f := &w.faults
	if f.left == 0 || f.oneIn[kind] == 0 || w.random.IntN(f.oneIn[kind]) > 0 {
		return false
	}
	f.left--
	f.happened[kind]++
	return true
}

// disturb may cause a fault between two steps.
func (w *world) disturb() {
	p := pick(w.random, w.processes)
	partition, redis, changelog := p.partition, p.partition.redis, w.log(changelogTopic, p.partition.number)
	switch {
	case w.strikes(Crash):
		p.crash()
	case w.strikes(Pause):
		p.pausedFor = w.random.IntN(100)
	case w.strikes(Rebalance):
		p.revoked = true
	case w.strikes(Zombie):
		if w.random.IntN(2) == 0 { // it is still opening when the next owner comes
			p.crash()
		}
		partition.generation++
		w.start(partition, partition.generation)
		p.pausedFor = w.random.IntN(2) * w.random.IntN(60)
	case len(redis.sent) > 0 && w.strikes(DelayedWrite):
		_ = w.deliver(partition, redis.sent[w.recent(len(redis.sent))]) // nobody waits for the answer
		w.query(partition)
	case len(redis.applied) > 0 && w.strikes(RollBack):
		redis.rollBack(w.recent(len(redis.applied)))
	case w.strikes(Emptied):
		redis.rollBack(0)
	case w.strikes(Compaction):
		changelog.compact(w.recent(len(changelog.entries)+1), w.now)
	case w.strikes(Outage):
		changelog.compact(len(changelog.entries), w.now)
		w.now = w.now.Add(time.Duration(w.random.Int64N(int64(3 * tombstoneLife))))
		changelog.compact(len(changelog.entries), w.now)
	}
}

// recent picks an index, as often one of the last few as any other.
func (w *world) recent(count int) int {
	return count - 1 - w.random.IntN(pick(w.random, []int{count, min(count, 3)}))
}
