// Package stream is the contract between the runtime and the logic that runs on
// it. Nothing here touches a network, a disk or a clock.
package stream

import (
	"errors"
	"fmt"
	"time"
)

// Logic processes the records of one task. T is a decoded record.
//
// The runtime commits what the logic writes and emits together with the input
// offsets. After any failure it drops the Logic and resumes a new one from the
// last commit, so fields need no undo.
type Logic[T any] interface {
	// Format is that of the state that the logic writes. The runtime refuses state of another kind or a later version.
	Format() Format

	// Resume comes first, with what Flush returned at the last commit, or nil.
	Resume(saved []byte) error

	// Decode reads a record into v, and returns the time by which inputs are
	// merged. It runs ahead of Step, so it must not depend on state. A record
	// that cannot be read is still stepped: Step sets it aside and books it.
	Decode(input int, r *Record, now time.Time, v *T) (timeMs int64)

	// Prefetch gets the state that Step will want for v, as far as that can be
	// known, so that one round trip serves many records. It ignores errors.
	Prefetch(v *T, state View)

	// Step applies one record. It may return ErrMiss or ErrMore.
	Step(v *T, tx Tx) error

	// Expire runs between batches and when the task is idle. It may return ErrMiss or
	// ErrMore. Quiet is how long the task has had nothing to read, or zero.
	Expire(tx Tx, quiet time.Duration) error

	// Flush runs before each commit. It emits what was held for the commit, and
	// returns the logic's own fields as JSON. It cannot read uncached state.
	Flush(tx Tx) (saved []byte, err error)
}

// Format names a kind of job and the version of its state. Each kind counts its versions from 1.
type Format struct {
	Kind    string
	Version int
}

var (
	// ErrMiss means that state is not cached yet. Return it before any write that
	// cannot be repeated; the runtime fetches the state and calls again.
	ErrMiss = errors.New("state is not cached")

	// ErrMore asks the runtime to commit and call again, which spreads large work
	// over commits. The logic saves how far it got, since the next call may be
	// made after a crash; even then it comes before that for any other record.
	ErrMore = errors.New("more work after a commit")
)

// Value is an entry of state in the form that logic works on. It is decoded when
// it enters the cache and encoded once for each commit that changes it.
type Value interface {
	// Encode appends at least one byte.
	Encode(buf []byte) []byte
	// Size estimates the bytes of the encoding and the bytes held in memory.
	Size() (encoded, memory int)
}

// Decoder is the inverse of Encode. It may keep data.
type Decoder func(key string, data []byte) (Value, error)

// The first byte of a key can give it a meaning to the runtime.
const (
	// ReservedPrefix marks the runtime's own keys.
	ReservedPrefix = '!'
	// ListedPrefix marks keys that queries can list in order, which costs an index entry each.
	ListedPrefix = '#'
)

// View reads a task's state.
type View interface {
	// Get returns nil if the key has no value, and ErrMiss if that is not known yet.
	// A value may leave the cache between records: keep it no longer, unless it
	// has been Put and the commit is still to come.
	Get(key []byte, decode Decoder) (Value, error)
}

// Tx collects the effects of the next commit.
type Tx interface {
	View
	// Put saves the value as it will be at the commit, so later changes to it
	// within this commit need no second Put.
	Put(key []byte, v Value)
	Delete(key []byte)
	// Emit takes ownership of the record's bytes.
	Emit(r Record)
	// NowMs is the wall clock.
	NowMs() int64
}

// Load is Get for a value of known type. An absent one is returned as V's zero value.
func Load[V Value](state View, key []byte, decode Decoder) (V, error) {
	value, err := state.Get(key, decode)
	typed, _ := value.(V)
	return typed, err
}

// FatalError is a fault that trying again cannot mend. It stops the service.
type FatalError struct{ error }

// Fatalf makes a FatalError. The message should name the cause and the way out.
func Fatalf(format string, args ...any) error { return FatalError{fmt.Errorf(format, args...)} }

func (e FatalError) Unwrap() error { return e.error }

// IsFatal reports whether err wraps a FatalError.
func IsFatal(err error) bool { return errors.As(err, new(FatalError)) }
