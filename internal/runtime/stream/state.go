package stream

import "iter"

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

// Cache is the part of a task's state that can be read without waiting.
type Cache interface {
	// Peek returns nil if the key has no value or is not cached. The next fetch then includes it.
	Peek(key []byte, decode Decoder) Value
}

// View reads a task's state.
type View interface {
	Cache
	// Get returns nil if the key has no value. It fetches a key that is not cached.
	// A value may leave the cache between records: keep it no longer, unless it
	// has been Put and the commit is still to come.
	Get(key []byte, decode Decoder) Value
}

// Tx collects the effects of the next commit.
type Tx interface {
	View
	// Put saves the value as it will be at the commit, so later changes to it
	// within this commit need no second Put.
	Put(key []byte, v Value)
	Delete(key []byte)
	// KeysEndingIn searches the whole state, so it is for rare work such as a retraction. It may yield a key twice,
	// and the logic must not write until it has ended.
	KeysEndingIn(suffix string) iter.Seq[string]
	// Emit takes ownership of the record's bytes.
	Emit(r Record)
	// Forward sends a record through the job's shuffle, to be stepped by the task that owns its key. It is for the Step
	// of a record that is not Forwarded itself. ClockMs is how far the record moves the clock of a ClockFollower.
	// An unordered shuffle copies the record at once, so its memory may be used again.
	Forward(owner int32, r *Record, clockMs int64)

	// MayCommit commits if enough has piled up, which keeps the commits of long work bounded. Values must be read again
	// after it. If the task then crashes within a Step, that record is stepped again before any other, so the logic's
	// saved fields must say how far it got.
	MayCommit()
	// Sequence is the number of the next commit.
	Sequence() int64

	// Frontier is how far every origin has been read, with the record that is being stepped. It is unknown unless the job has a heartbeat.
	Frontier() Frontier
	// NowMs is the wall clock.
	NowMs() int64
	// CacheBytes is the memory that the task may spend on state.
	CacheBytes() int
}

// Load is Get for a value of known type. An absent one is returned as V's zero value.
func Load[V Value](state View, key []byte, decode Decoder) V {
	value, _ := state.Get(key, decode).(V)
	return value
}

// Peek is Cache.Peek for a value of known type.
func Peek[V Value](cache Cache, key []byte, decode Decoder) V {
	value, _ := cache.Peek(key, decode).(V)
	return value
}
