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
type Frontiers struct {
	config Config
	number int32
	// stateID keeps out what an earlier state has forwarded, since this one forwards it again.
	stateID []byte
	// origins are by partition.
	origins []stream.Frontier
	lowest  stream.Frontier
	// told is the task's own frontier at its last marks.
	told stream.Frontier

	// The task's own frontier becomes awaited once it has read up to awaitedEnd.
	awaited    *stream.Frontier
	awaitedEnd int64
}

// OpenFrontiers goes on from what Saved returned, or from nil. Journal is the id of the job's state.
func OpenFrontiers(config Config, number int32, journal string, saved []stream.Frontier) *Frontiers {
	f := &Frontiers{
		config: config, number: number, origins: saved, told: stream.UnknownFrontier(),
		stateID: strconv.AppendUint(nil, xxh3.HashString(journal)>>32, 36),
	}
	for len(f.origins) < int(config.Senders) {
		f.origins = append(f.origins, stream.UnknownFrontier())
	}
	f.origins = f.origins[:config.Senders]
	f.findLowest()
	return f
}

// Saved lasts until the next call.
func (f *Frontiers) Saved() []stream.Frontier { return f.origins }

// Lowest is the frontier of the slowest partition.
func (f *Frontiers) Lowest() stream.Frontier { return f.lowest }

func (f *Frontiers) findLowest() {
	f.lowest = f.origins[0]
	for _, origin := range f.origins[1:] {
		f.lowest = f.lowest.Min(origin)
	}
}

func (f *Frontiers) set(partition int32, to stream.Frontier) {
	if partition >= 0 && int(partition) < len(f.origins) {
		f.origins[partition] = stream.Frontier{ArrivalMs: max(f.origins[partition].ArrivalMs, to.ArrivalMs), CompleteMs: to.CompleteMs}
		f.findLowest()
	}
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

// Await says where the task's own partition stands once it is read up to an end. While an earlier end is not reached, a later one is of no use.
func (f *Frontiers) Await(end int64, at stream.Frontier) {
	if own := f.origins[f.number]; at.CompleteMs == stream.AfterAll || at.CompleteMs < own.CompleteMs {
		f.set(f.number, stream.Frontier{ArrivalMs: own.ArrivalMs, CompleteMs: at.CompleteMs})
	}
	if f.awaited == nil || end <= f.awaitedEnd {
		f.awaited, f.awaitedEnd = &at, end
	}
	f.awaited.CompleteMs = min(f.awaited.CompleteMs, at.CompleteMs)
}

// Reach takes the task's position in its own partition.
func (f *Frontiers) Reach(position int64) {
	if f.awaited != nil && position >= f.awaitedEnd {
		f.set(f.number, *f.awaited)
		f.awaited = nil
	}
}

// HasNews reports whether the task's own frontier has moved enough to be worth a commit.
func (f *Frontiers) HasNews() bool {
	own, step := f.origins[f.number], f.config.Heartbeat.Milliseconds()/2
	return own.ArrivalMs-f.told.ArrivalMs > step || own.CompleteMs-f.told.CompleteMs > step || own.CompleteMs < f.told.CompleteMs
}

// Marks returns those for a commit, which follow all that it forwards.
func (f *Frontiers) Marks() (marks []stream.Record) {
	if !f.HasNews() {
		return nil
	}
	f.told = f.origins[f.number]
	value := stream.PackInts(nil, int64(f.number), f.told.ArrivalMs, f.told.CompleteMs)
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
	if state, _ := r.Header(stream.HeaderState); bytes.Equal(state, f.stateID) {
		u := stream.Unpacker{Data: r.Value}
		if partition, at := u.Int(), (stream.Frontier{ArrivalMs: u.Int(), CompleteMs: u.Int()}); u.Done() == nil {
			f.set(int32(partition), at)
		}
	}
}
