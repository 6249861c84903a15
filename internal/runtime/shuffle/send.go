package shuffle

import "github.com/rekap/rekap/internal/runtime/stream"

const (
	usualWindowBytes = 4 << 20
	// A window holds at most so many commits, and several even in a backlog, so that one is sent while another comes back.
	mostInFlight, leastInFlight = 64, 4
	// A block is cut here, unless it has just one record.
	blockBytes = 256 << 10
)

// flight is one commit's records.
type flight struct {
	Sequence int64 `json:"sequence"`
	Bytes    int   `json:"bytes"`
	Highest  order `json:"highest"`
}

// sender is what waits for the next commit.
type sender struct {
	outboxes []outbox
	pending  flight
	// told and toldClockMs are those of the last marks. Told is nil until this task has sent some.
	told        Offsets
	toldClockMs int64
}

type outbox struct {
	blocks []block
	count  int64
	// passed is the highest order of what has gone to other owners since this one's last entry.
	passed order
}

func newSender(tasks int32) sender {
	s := sender{outboxes: make([]outbox, tasks), pending: flight{Highest: atOnce}, toldClockMs: NoClock}
	for i := range s.outboxes {
		s.outboxes[i].passed = atOnce
	}
	return s
}

// Send takes the next record in the task's own merge, with the time by which it was merged, and how far it moves the job's clock.
func (x *Exchange) Send(owner int32, origin int, r *stream.Record, timeMs, clockMs int64) {
	if x.ends == nil {
		panic("a record is sent before the origins' ends are known")
	}
	at := order{TimeMs: timeMs, Tie: int64((origin - x.config.WinsTies + x.config.Input()) % x.config.Input())}
	for i := range x.outboxes {
		x.outboxes[i].passed.raise(at)
	}
	out := &x.outboxes[owner]
	b := out.blockFor(r.Size())
	before := len(b.entries)
	b.entries = appendRecord(b.entries, origin, out.add(), x.state.ClockMs, r)
	x.pending.Bytes += len(b.entries) - before
	x.pending.Highest.raise(at)
	x.state.ClockMs = max(x.state.ClockMs, clockMs)
}

func (o *outbox) blockFor(size int) *block {
	if len(o.blocks) == 0 || size > 0 && len(o.blocks[len(o.blocks)-1].entries)+size > blockBytes {
		o.blocks = append(o.blocks, block{first: o.count})
	}
	return &o.blocks[len(o.blocks)-1]
}

// add counts an entry, and returns its order.
func (o *outbox) add() (at order) {
	at, o.passed = o.passed, atOnce
	o.count++
	return at
}

// Full reports whether the task must send nothing more until the others have caught up with it.
func (x *Exchange) Full() bool {
	bytes := x.pending.Bytes
	for i := range x.state.InFlight {
		bytes += x.state.InFlight[i].Bytes
	}
	return bytes >= x.config.WindowBytes || len(x.state.InFlight) >= mostInFlight
}

// MustCommit reports whether what waits to be sent should wait no longer.
func (x *Exchange) MustCommit() bool {
	return x.pending.Bytes > 0 && (x.pending.Bytes >= x.config.WindowBytes/leastInFlight || x.Full())
}

// HasNews reports whether the owners need a mark even if no position has moved.
func (x *Exchange) HasNews(caughtUp bool) bool {
	return x.ends != nil && (x.told == nil || caughtUp && x.toldClockMs < x.state.ClockMs)
}

// Flush returns the blocks for a commit. The marks carry the clock only if the task has caught up:
// within a backlog their places depend on its speed, which no result may.
func (x *Exchange) Flush(sequence int64, positions Offsets, caughtUp bool) (blocks []stream.Record) {
	if x.ends == nil || positions.equal(x.told) && !x.HasNews(caughtUp) {
		return nil
	}
	if x.pending.Sequence = sequence; x.pending.Bytes > 0 {
		x.state.InFlight = append(x.state.InFlight, x.pending)
	}
	x.pending, x.told = flight{Highest: atOnce}, positions
	mark, clockMs := progress{Positions: positions, Front: x.front()}, int64(NoClock)
	if caughtUp {
		clockMs, x.toldClockMs = x.state.ClockMs, x.state.ClockMs
	}
	for owner := range x.outboxes {
		out := &x.outboxes[owner]
		last := out.blockFor(0)
		last.entries = appendMark(last.entries, out.add(), clockMs, mark)
		for _, b := range out.blocks {
			b.stateID, b.sender, b.sequence, b.ends = x.stateID, int64(x.number), sequence, x.ends
			blocks = append(blocks, stream.Record{Topic: x.config.Topic, Partition: int32(owner), Key: b.key(), Value: b.entries})
		}
		out.blocks, out.count = nil, 0
	}
	return blocks
}

func (x *Exchange) front() *order {
	if !x.Full() {
		return nil
	}
	front := atOnce
	for _, f := range x.state.InFlight {
		front.raise(f.Highest)
	}
	return &front
}
