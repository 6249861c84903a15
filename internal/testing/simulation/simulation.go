// Package simulation runs a job's real tasks against a model of Kafka and a
// faulty Redis. One seed decides the order of all steps and every fault, so a
// failure happens again with its seed.
//
// Each task is a coroutine that hands control back before and after whatever it
// does to the outside. Between any two such steps it may crash, be paused, or be
// overtaken by another owner.
package simulation

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// A wave that is not processed within this many steps is stuck, since its faults are finite.
const maxStepsPerWave = 500_000

// Job is logic, its topics and what is sent to them.
type Job[T any] struct {
	Tasks  int32
	Inputs []Input
	// Shuffle, if set, describes the last of the inputs.
	Shuffle  *shuffle.Config
	NewLogic func(partition int32) stream.Logic[T]
	// Start is the wall clock at first. It then runs on, sometimes by days.
	Start time.Time
	// Waves are sent in turn, each while the tasks work, and only when the one before is committed.
	Waves [][]stream.Record
	// Backlog puts each wave on its topics at once instead.
	Backlog bool
	// Flaw, if set, takes a safeguard away.
	Flaw Flaw
}

// Input is a topic whose partitions are dealt out to the tasks in turn. It may also be an output of the job.
type Input struct {
	Topic      string
	Partitions int32
}

// Flaw names a safeguard. A test takes it away to show that the simulation notices.
type Flaw string

// The flaws.
const (
	NoStampCheckOnWrite Flaw = "no stamp check on a write"
	NoStampCheckOnRead  Flaw = "no stamp check on a read"
	NoFencing           Flaw = "no fencing"
	NoTombstoneCheck    Flaw = "no check for forgotten tombstones"
)

// WrongStore matches the error for a store that holds what no commit made.
const WrongStore = `^the store of partition \d+ says it is whole at offset \d+`

// Outcome is what a run has committed.
type Outcome struct {
	// Outputs are by topic, in the order of their commits.
	Outputs map[string][]stream.Record
	// Checkpoints are each task's last.
	Checkpoints []task.Checkpoint
	// Faults counts those that happened, by kind.
	Faults map[Fault]int
}

// world is everything but the logic's type.
type world struct {
	random  *rand.Rand
	now     time.Time
	inputs  []Input
	shuffle *shuffle.Config
	flaw    Flaw
	// open starts a task, and is the only part that knows the logic.
	open func(task.Config) (runner, error)

	logs       map[logName]*log
	partitions []*partition
	processes  []*process
	faults     faults
	outputs    map[string][]stream.Record
	// violation is the first broken promise. It ends the run.
	violation error
}

// partition is what outlives the owners of one task.
type partition struct {
	number int32
	// generation counts assignments, and epoch counts claims of the transactional id.
	generation, epoch int
	transaction       *transaction
	commits           []commit
	redis             *redis
}

// Run sends every wave through the job. It returns an error if a task fails for
// good or gets stuck, or if a query could have seen a state that no commit made.
func Run[T any](random *rand.Rand, job Job[T]) (outcome Outcome, err error) {
	w := &world{
		random: random, now: job.Start, inputs: job.Inputs, shuffle: job.Shuffle, flaw: job.Flaw,
		logs: map[logName]*log{}, outputs: map[string][]stream.Record{}, faults: chooseFaults(random),
		open: opener(job.NewLogic),
	}
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("panic: %v\n%s", failure, debug.Stack())
		}
		for _, p := range w.processes {
			p.crash()
		}
	}()
	for number := range job.Tasks {
		w.partitions = append(w.partitions, &partition{number: number, redis: newRedis()})
		w.start(w.partitions[number], 0)
	}
	for _, wave := range job.Waves {
		if err := w.runWave(wave, job.Backlog); err != nil {
			return Outcome{}, err
		}
	}
	return w.outcome()
}

func (w *world) runWave(unsent []stream.Record, backlog bool) error {
	w.faults.left = faultsPerWave
	for range maxStepsPerWave {
		if w.violation != nil || len(unsent) == 0 && w.settled() {
			return w.violation
		}
		for len(unsent) > 0 && (backlog || w.random.IntN(3) == 0) {
			w.send(unsent[0])
			unsent = unsent[1:]
		}
		w.now = w.now.Add(time.Duration(w.random.IntN(30)) * time.Millisecond)
		w.abortOverdue()
		w.disturb()
		w.schedule()
	}
	return fmt.Errorf("the tasks are stuck after %d steps", maxStepsPerWave)
}

// send sometimes puts an aborted copy first, as a transactional producer that retried would.
func (w *world) send(r stream.Record) {
	log := w.log(r.Topic, r.Partition)
	if w.random.IntN(20) == 0 {
		aborted := new(transaction)
		aborted.write(log, r)
		aborted.end(false)
	}
	log.append(r, nil)
}

// settled reports whether every input is committed to its end, and every state store is at its last commit.
func (w *world) settled() bool {
	for _, p := range w.partitions {
		if len(p.commits) == 0 || p.transaction != nil {
			return false
		}
		last := p.commits[len(p.commits)-1]
		if stamp := p.redis.stamp(); !stamp.Whole() || stamp.Offset != last.end {
			return false
		}
		if slices.ContainsFunc(last.Places, func(at task.Place) bool { return at.Offset < w.log(at.Topic, at.Partition).end }) {
			return false
		}
	}
	return true
}

func (w *world) outcome() (Outcome, error) {
	outcome := Outcome{Outputs: w.outputs, Faults: w.faults.happened}
	for _, p := range w.partitions {
		w.query(p)
		changes := p.commits[len(p.commits)-1].Changes
		checkpoint, err := task.DecodeCheckpoint(changes[len(changes)-1].Value)
		if err != nil || len(checkpoint.Notices) > 0 {
			w.violate("partition %d tells of a loss: %v %v", p.number, checkpoint.Notices, err)
		}
		outcome.Checkpoints = append(outcome.Checkpoints, checkpoint)
	}
	return outcome, w.violation
}

func (w *world) violate(format string, args ...any) {
	if w.violation == nil {
		w.violation = fmt.Errorf(format, args...)
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
