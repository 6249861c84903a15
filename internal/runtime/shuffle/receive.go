package shuffle

import (
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Entry is a record for this owner, or a mark.
type Entry struct {
	// Origin is the input from which the record was read.
	Origin int
	Record stream.Record
	// ClockMs is how far the sender's records before this entry have moved the job's clock, or NoClock.
	ClockMs int64

	order order
	// mark is nil for a record.
	mark *progress
	// The entry is the one with this index among those of its sender's commit.
	sender          int32
	sequence, index int64
	endsBlock       bool
}

// IsMark reports whether the entry has no record.
func (e *Entry) IsMark() bool { return e.mark != nil }

// inbox has one sender's entries.
type inbox struct {
	// blocks have entries that are yet to be taken. Head is the first of those, and is cut from its block already.
	blocks []block
	head   Entry
	// undone are the offsets of the blocks whose entries are not all Done.
	undone []int64
	// progress is that of the last mark that was taken.
	progress
}

// Receive takes the next record of the task's partition of the shuffle. It reports whether that is a block.
func (x *Exchange) Receive(r *stream.Record) bool {
	b, ok := readBlock(r)
	if !ok || b.stateID != x.stateID {
		return ok
	}
	if b.sender < 0 || b.sender >= int64(len(x.inboxes)) {
		return false
	}
	in, done := &x.inboxes[b.sender], &x.state.Cursors[b.sender]
	for b.sequence == done.Sequence && b.first < done.Count && len(b.entries) > 0 {
		if !b.cut(new(Entry), x.config.Origins) {
			return false
		}
	}
	if b.sequence < done.Sequence || len(b.entries) == 0 {
		return true
	}
	if len(in.blocks) == 0 && !b.cut(&in.head, x.config.Origins) {
		return false
	}
	in.blocks, in.undone = append(in.blocks, b), append(in.undone, r.Offset)
	return true
}

// Held returns the offset from which the task must read again after a crash, given the one after the last that it has received.
func (x *Exchange) Held(next int64) int64 {
	for i := range x.inboxes {
		if undone := x.inboxes[i].undone; len(undone) > 0 {
			next = min(next, undone[0])
		}
	}
	return next
}

// Ready reports whether Take has an entry.
func (x *Exchange) Ready() bool { return x.next(x.state.Unfinished) != nil }

// Take appends the entries whose turn has come, up to the run's capacity. Each must be Done before the next Take.
func (x *Exchange) Take(run []Entry) []Entry {
	for in := x.next(x.state.Unfinished); in != nil && len(run) < cap(run); in = x.next(nil) {
		if run = append(run, in.head); in.head.IsMark() {
			in.progress = *in.head.mark
		}
		if in.head.endsBlock {
			in.blocks = slices.Delete(in.blocks, 0, 1)
		}
		if in.head = (Entry{}); len(in.blocks) > 0 && !in.blocks[0].cut(&in.head, x.config.Origins) {
			stream.Abort(stream.Fatalf("a block on %s is damaged; give the job a new name, under which it reads its inputs from their start", x.config.Topic))
		}
	}
	return run
}

// next returns the inbox whose head comes next, or nil if that is not known yet.
func (x *Exchange) next(unfinished *int32) (oldest *inbox) {
	for sender := range x.inboxes {
		switch in := &x.inboxes[sender]; {
		case len(in.blocks) == 0, unfinished != nil && int32(sender) != *unfinished:
		case oldest == nil || in.head.order.compare(oldest.head.order) < 0:
			oldest = in
		}
	}
	if oldest == nil || unfinished != nil || oldest.head.order == atOnce {
		return oldest
	}
	for sender := range x.inboxes {
		if len(x.inboxes[sender].blocks) == 0 && !x.mayOvertake(oldest, sender) {
			return nil
		}
	}
	return oldest
}

// mayOvertake reports whether an inbox's head need not wait for the next entry of another sender.
func (x *Exchange) mayOvertake(in *inbox, sender int) bool {
	if front := x.inboxes[sender].Front; front != nil {
		if c := in.head.order.compare(*front); c < 0 || c == 0 && int(in.head.sender) < sender {
			return true
		}
	}
	// Later ends are lower only if an origin was created again, and then the earlier are never reached.
	return x.hasSent(sender, in.blocks[0].ends) || x.hasSent(sender, in.blocks[len(in.blocks)-1].ends)
}

// Begin notes that a commit is made while an entry has had only some of its effects.
func (x *Exchange) Begin(e *Entry) { x.state.Unfinished = new(e.sender) }

// Forget is for a task that has lost some of its blocks.
func (x *Exchange) Forget() { x.state.Unfinished = nil }

// Done notes that an entry has been stepped.
func (x *Exchange) Done(e *Entry) {
	in, done := &x.inboxes[e.sender], &x.state.Cursors[e.sender]
	done.Sequence, done.Count, x.state.Unfinished = e.sequence, e.index+1, nil
	if e.endsBlock {
		in.undone = in.undone[1:]
	}
	if e.IsMark() {
		done.progress = *e.mark
	}
	if e.IsMark() && e.sender == x.number {
		x.state.InFlight = slices.DeleteFunc(x.state.InFlight, func(f flight) bool { return f.Sequence <= e.sequence })
	}
}
