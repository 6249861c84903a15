package engine

import (
	"context"
	"sync"
	"time"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Queries go on while Kafka is down, by what was known before. So they wait only briefly, and then not again for a while.
const sequencesTimeout, sequencesRetryPause = 500 * time.Millisecond, 5 * time.Second

// lastCommits knows each task's last commit from its journal. A store that has lost its latest
// writes looks sound in itself, so this is the only way for a query to tell that it is out of date.
type lastCommits struct {
	journals JournalSet

	// asking admits one caller to the journals at a time, and guards servesUntil.
	asking sync.Mutex
	// Callers that came before servesUntil share the last answer.
	servesUntil time.Time

	mu        sync.Mutex
	sequences map[int32]int64
	// local are the tasks that run in this process, which report each commit.
	local map[int32]*reportingJournal
}

func newLastCommits(journals JournalSet) *lastCommits {
	return &lastCommits{journals: journals, sequences: map[int32]int64{}, local: map[int32]*reportingJournal{}}
}

// of returns the sequence number of a task's last commit, or zero if none is known.
func (l *lastCommits) of(ctx context.Context, partition int32) int64 {
	if sequence, isLocal := l.known(partition); isLocal {
		return sequence
	}
	l.refresh(ctx)
	sequence, _ := l.known(partition)
	return sequence
}

func (l *lastCommits) known(partition int32) (sequence int64, isLocal bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sequences[partition], l.local[partition] != nil
}

func (l *lastCommits) refresh(ctx context.Context) {
	arrived := time.Now()
	l.asking.Lock()
	defer l.asking.Unlock()
	if arrived.Before(l.servesUntil) {
		return
	}
	l.servesUntil = time.Now()
	// The answer serves other callers too, so this one's cancellation must not count as an outage.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sequencesTimeout)
	defer cancel()
	sequences, err := l.journals.CommittedSequences(ctx)
	if err != nil {
		l.servesUntil = time.Now().Add(sequencesRetryPause)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for partition, sequence := range sequences {
		if l.local[partition] == nil {
			l.sequences[partition] = sequence
		}
	}
}

// reportingJournal is the journal of a task that runs in this process.
type reportingJournal struct {
	Journal
	commits   *lastCommits
	partition int32
}

// open returns a task's journal, which reports its commits until it is closed.
func (l *lastCommits) open(lease Lease) Journal {
	return &reportingJournal{Journal: l.journals.Open(lease), commits: l, partition: lease.Partition}
}

func (j *reportingJournal) Commit(ctx context.Context, c *task.Commit) (state.Stamp, error) {
	stamp, err := j.Journal.Commit(ctx, c)
	if err == nil {
		j.commits.mu.Lock()
		defer j.commits.mu.Unlock()
		j.commits.sequences[j.partition], j.commits.local[j.partition] = c.Sequence, j
	}
	return stamp, err
}

func (j *reportingJournal) Close() {
	j.commits.mu.Lock()
	if j.commits.local[j.partition] == j {
		delete(j.commits.local, j.partition)
	}
	j.commits.mu.Unlock()
	j.Journal.Close()
}
