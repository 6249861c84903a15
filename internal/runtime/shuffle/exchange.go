package shuffle

import (
	"cmp"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Exchange is one task's end of an ordered shuffle. An owner gets its records in the order in
// which one task would have merged all origins, however fast each sender is.
//
// With each commit a sender writes a block to every owner: that owner's records, and then a mark that says how far
// the sender has read. An owner takes the oldest of its senders' next entries. It waits for a sender from which it
// has none, until a mark shows that this one has sent all that its origins held when the entry was read.
// Blocks wait in memory and are read again after a crash, so a sender stops once it is a window ahead.
type Exchange struct {
	config Config
	number int32
	// stateID keeps out the blocks of an earlier state, whose records are sent again.
	stateID int64
	state   State
	// ends are those that the brokers last gave, or nil.
	ends Offsets

	sender
	inboxes []inbox
}

// Offsets are by origin and partition.
type Offsets [][]int64

func (o Offsets) at(origin, index int) int64 {
	if origin >= len(o) || index >= len(o[origin]) {
		return 0
	}
	return o[origin][index]
}

// State is what a task saves of its Exchange with each commit.
type State struct {
	// ClockMs is the highest that the task has sent.
	ClockMs int64 `json:"clock_ms"`
	// InFlight are its commits whose marks have not come back to it yet, oldest first.
	InFlight []flight `json:"in_flight,omitempty"`
	// Cursors are by sender.
	Cursors []cursor `json:"cursors"`
	// Unfinished is the sender whose next entry has had some of its effects.
	Unfinished *int32 `json:"unfinished,omitempty"`
}

// cursor is how far an owner has stepped one sender's entries.
type cursor struct {
	// Count entries are done of the sender's commit with this Sequence.
	Sequence int64 `json:"sequence"`
	Count    int64 `json:"count"`
	progress
}

// progress is what a mark tells.
type progress struct {
	// Positions are how far the sender has read. It has only its own partitions, in order.
	Positions Offsets `json:"positions"`
	// Front is set by a sender whose window is full. Nothing that it has yet to send goes before that.
	// Without this promise, senders that are all stopped could wait for each other.
	Front *order `json:"front,omitempty"`
}

// order is an entry's place in the merge. It is the highest among the entry's record and those that the sender gave to
// other owners just before it, since in one task's merge those would have held it up.
type order struct {
	TimeMs int64 `json:"time_ms"`
	Tie    int64 `json:"tie"`
}

// NoClock is the clock of a record that moves none.
const NoClock = math.MinInt64

var atOnce = order{TimeMs: math.MinInt64}

func (o order) compare(other order) int {
	return cmp.Or(cmp.Compare(o.TimeMs, other.TimeMs), cmp.Compare(o.Tie, other.Tie))
}

func (o *order) raise(other order) {
	if o.TimeMs < other.TimeMs || o.TimeMs == other.TimeMs && o.Tie < other.Tie {
		*o = other
	}
}

// Tasks is the number among which the state divides the keys.
func (s *State) Tasks() int32 { return int32(len(s.Cursors)) }

// Stepped returns the offset of an origin's partition before which this owner has stepped all of its records.
func (s *State) Stepped(origin int, partition int32) int64 {
	return s.Cursors[partition%s.Tasks()].Positions.at(origin, int(partition/s.Tasks()))
}

// Open goes on from a saved state, or from nil. Positions are the task's own, and journal is the id of its job's state.
func Open(config Config, number int32, journal string, saved *State, positions Offsets) (*Exchange, error) {
	config.WindowBytes = cmp.Or(config.WindowBytes, usualWindowBytes)
	x := &Exchange{
		config: config, number: number, stateID: int64(xxh3.HashString(journal)),
		sender: newSender(config.Tasks), inboxes: make([]inbox, config.Tasks),
	}
	switch {
	case saved == nil:
		x.state = State{ClockMs: NoClock, Cursors: make([]cursor, config.Tasks)}
		x.state.Cursors[number].Positions = positions
	case saved.Tasks() != config.Tasks:
		return nil, stream.Fatalf("the state divides its keys among %d tasks, not %d; give the job a new name", saved.Tasks(), config.Tasks)
	default:
		x.state = *saved
	}
	for i := range x.inboxes {
		x.inboxes[i].progress = x.state.Cursors[i].progress
	}
	return x, nil
}

// State lasts until the next call to the Exchange.
func (x *Exchange) State() *State { return &x.state }

// Expect takes the ends of all origins. The task must send no record that was appended after it last did.
func (x *Exchange) Expect(ends Offsets) { x.ends = ends }

// Drained reports whether the task has stepped all that was its own of what the origins held at the last Expect.
func (x *Exchange) Drained() bool {
	for sender := range x.inboxes {
		if len(x.inboxes[sender].blocks) > 0 || !x.hasSent(sender, x.ends) {
			return false
		}
	}
	return x.ends != nil
}

// hasSent reports whether the last mark that was taken from a sender reaches the ends of its partitions.
func (x *Exchange) hasSent(sender int, ends Offsets) bool {
	positions, tasks := x.inboxes[sender].Positions, len(x.inboxes)
	for origin := range ends {
		for partition := sender; partition < len(ends[origin]); partition += tasks {
			if positions.at(origin, partition/tasks) < ends[origin][partition] {
				return false
			}
		}
	}
	return true
}

func (o Offsets) equal(other Offsets) bool { return slices.EqualFunc(o, other, slices.Equal) }
