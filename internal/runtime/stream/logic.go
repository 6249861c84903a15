// Package stream is the contract between the runtime and the logic that runs on
// it. Nothing here touches a network, a disk or a clock.
package stream

import "time"

// Logic processes the records of one task. T is a decoded record.
//
// The runtime commits what the logic writes and emits together with the input
// offsets. After any failure it drops the Logic and resumes a new one from the
// last commit. So fields need no undo, and the logic handles no I/O errors: see Abort.
type Logic[T any] interface {
	// Format is that of the state that the logic writes. The runtime refuses state of another kind or a later version.
	Format() Format

	// Resume comes first, with what Flush returned at the last commit, or nil. It may refuse the state.
	Resume(saved []byte) error

	// Open comes next. It loads what the logic keeps in memory, and migrates state of an earlier version.
	Open(tx Tx)

	// Decode reads a record into v, and returns the time by which inputs are
	// merged. It runs ahead of Step, so it must not depend on state. A record
	// that cannot be read is still stepped: Step sets it aside and counts it. Decode aborts if
	// the record's schema cannot be fetched now.
	Decode(input int, r *Record, now time.Time, v *T) (timeMs int64)

	// Prefetch peeks at the state that Step will want for v, so that one round trip serves
	// many records. It may be called again once that state is cached. Results never depend on it.
	Prefetch(v *T, cache Cache)

	// Step applies one record.
	Step(v *T, tx Tx)

	// Expire runs between batches and when the task is idle, but never while a record is unfinished.
	// Quiet is how long the task has had nothing to read, or zero.
	Expire(tx Tx, quiet time.Duration)

	// Flush runs before each commit. It emits what was held for the commit, and returns the logic's own fields as JSON.
	Flush(tx Tx) (saved []byte, err error)
}

// ClockFollower is a Logic behind an ordered shuffle whose clock also moves with the records of other owners.
type ClockFollower interface {
	// FollowClock comes before each forwarded record, and whenever a sender has caught up. It may be given any clock again.
	FollowClock(tx Tx, clockMs int64)
}

// Format names a kind of job and the version of its state. Each kind counts its versions from 1.
type Format struct {
	Kind    string
	Version int
}
