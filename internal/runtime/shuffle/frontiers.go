package shuffle

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Frontiers tells a task behind an unordered shuffle how far each partition of the job's one origin has got to it. The task
// that reads a partition sends marks to all owners, behind the records that they cover. No record ever waits for a mark.
// An idle partition needs none: while it ends where its last mark stood, each owner knows that it has all of it.
type Frontiers struct {
	config Config
	number int32
	// stateID keeps out what an earlier state has forwarded, since this one forwards it again.
	stateID []byte
	// origins are by partition.
	origins []Origin
	lowest  stream.Frontier
	// told is the task's own frontier at its last marks, and committed the lowest at its last commit.
	told, committed stream.Frontier

	// The task's own frontier becomes awaited once it has read up to awaitedEnd.
	awaited    *stream.Frontier
	awaitedEnd int64
	// The origin had these ends when it stood at sampled. They are nil once they have been compared with the marks.
	ends    map[int32]int64
	sampled stream.Frontier
}

// Origin is what a task knows of one partition.
type Origin struct {
	stream.Frontier
	// Marked is the position in the partition's last marks.
	Marked int64 `json:"marked,omitempty"`
}

// OpenFrontiers goes on from what Saved returned, or from nil. Journal is the id of the job's state.
func OpenFrontiers(config Config, number int32, journal string, saved []Origin) *Frontiers {
	f := &Frontiers{
		config: config, number: number, origins: saved, told: stream.UnknownFrontier(),
		stateID: strconv.AppendUint(nil, xxh3.HashString(journal)>>32, 36),
	}
	for len(f.origins) < int(config.Senders) {
		f.origins = append(f.origins, Origin{Frontier: stream.UnknownFrontier()})
	}
	f.origins = f.origins[:config.Senders]
	f.findLowest()
	return f
}

// Saved lasts until the next call.
func (f *Frontiers) Saved() []Origin { return f.origins }

// Lowest is the frontier of the slowest partition.
func (f *Frontiers) Lowest() stream.Frontier { return f.lowest }

func (f *Frontiers) findLowest() {
	f.lowest = f.origins[0].Frontier
	for _, origin := range f.origins[1:] {
		f.lowest = f.lowest.Min(origin.Frontier)
	}
}

func (o *Origin) moveTo(at stream.Frontier) {
	o.ArrivalMs, o.CompleteMs = max(o.ArrivalMs, at.ArrivalMs), at.CompleteMs
}

// Read notes the timestamp of a partition's next record. That of a job's result says nothing of how far the job has got.
func (f *Frontiers) Read(partition int32, timeMs int64) {
	if partition < 0 || int(partition) >= len(f.origins) {
		return
	}
	if origin := &f.origins[partition]; timeMs > origin.ArrivalMs && origin.CompleteMs == stream.AfterAll {
		wasLowest := origin.ArrivalMs == f.lowest.ArrivalMs
		if origin.ArrivalMs = timeMs; wasLowest {
			f.findLowest()
		}
	}
}

// Await says where each partition stands once it is read up to its end. While an earlier end of the task's own is not reached, a later one is of no use.
func (f *Frontiers) Await(ends map[int32]int64, at stream.Frontier) {
	if own := &f.origins[f.number]; at.CompleteMs == stream.AfterAll || at.CompleteMs < own.CompleteMs {
		own.CompleteMs = at.CompleteMs
		f.findLowest()
	}
	if end := ends[f.number]; f.awaited == nil || end <= f.awaitedEnd {
		f.awaited, f.awaitedEnd = &at, end
	}
	f.awaited.CompleteMs = min(f.awaited.CompleteMs, at.CompleteMs)
	f.ends, f.sampled = ends, at
}

// Reach takes the task's position in its own partition.
func (f *Frontiers) Reach(position int64) {
	hasReached := f.awaited != nil && position >= f.awaitedEnd
	if !hasReached && f.ends == nil {
		return
	}
	if hasReached {
		f.origins[f.number].moveTo(*f.awaited)
		f.awaited = nil
	}
	for partition := range int32(len(f.origins)) {
		if end, isKnown := f.ends[partition]; isKnown && partition != f.number && end == f.origins[partition].Marked {
			f.origins[partition].moveTo(f.sampled)
		}
	}
	f.ends = nil
	f.findLowest()
}

// HasNews reports whether a commit is due, for the marks or to save the frontier. The position is the task's in its own partition.
func (f *Frontiers) HasNews(position int64) bool {
	return f.owesMarks(position) || f.hasMoved(f.committed, f.lowest)
}

func (f *Frontiers) owesMarks(position int64) bool {
	own := &f.origins[f.number]
	return position != own.Marked && f.hasMoved(f.told, own.Frontier)
}

func (f *Frontiers) hasMoved(from, to stream.Frontier) bool {
	step := f.config.Heartbeat.Milliseconds() / 2
	return to.ArrivalMs-from.ArrivalMs > step || to.CompleteMs-from.CompleteMs > step || to.CompleteMs < from.CompleteMs
}

// Marks returns those for a commit, which follow all that it forwards from before the position.
func (f *Frontiers) Marks(position int64) (marks []stream.Record) {
	if f.committed = f.lowest; !f.owesMarks(position) {
		return nil
	}
	f.told, f.origins[f.number].Marked = f.origins[f.number].Frontier, position
	value := stream.PackInts(nil, int64(f.number), f.told.ArrivalMs, f.told.CompleteMs, position)
	for owner := range f.config.Owners {
		if owner != f.number {
			marks = append(marks, stream.Record{Topic: f.config.Topic, Partition: owner, Value: value, Headers: []stream.Header{f.Sign(), {Key: stream.HeaderFrontier}}})
		}
	}
	return marks
}

// Sign returns the header for a record that this state forwards.
func (f *Frontiers) Sign() stream.Header {
	return stream.Header{Key: stream.HeaderState, Value: f.stateID}
}

// IsOwn reports whether a record of the shuffle's topic is for Receive, and not for the logic.
func (f *Frontiers) IsOwn(r *stream.Record) bool {
	return slices.ContainsFunc(r.Headers, func(h stream.Header) bool {
		return h.Key == stream.HeaderFrontier || h.Key == stream.HeaderState && !bytes.Equal(h.Value, f.stateID)
	})
}

// Receive takes a mark, and passes over the records of an earlier state.
func (f *Frontiers) Receive(r *stream.Record) {
	u := stream.Unpacker{Data: r.Value}
	partition, at, position := u.Int(), stream.Frontier{ArrivalMs: u.Int(), CompleteMs: u.Int()}, u.Int()
	if state, _ := r.Header(stream.HeaderState); bytes.Equal(state, f.stateID) && u.Done() == nil && partition >= 0 && int(partition) < len(f.origins) {
		f.origins[partition].moveTo(at)
		f.origins[partition].Marked = position
		f.findLowest()
	}
}
