package sink

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// failedBatch is what a partition's writer knows of the batch that failed last. It outlives the writer, which starts again after any error.
type failedBatch struct {
	from, to stream.Position
	// setAside has the offsets of the records that are on the set-aside topic already. Without it, each attempt would add a copy.
	setAside map[int64]bool
}

func (s *failedBatch) noteFailure(b *table.Batch) {
	if b.To != b.From && b.From.TopicID == b.To.TopicID {
		s.from, s.to = b.From, stream.Position{TopicID: b.To.TopicID, Offset: max(b.To.Offset, s.to.Offset)}
	}
}

func (s *failedBatch) noteSetAside(offset int64) {
	if s.setAside == nil {
		s.setAside = map[int64]bool{}
	}
	s.setAside[offset] = true
}

// passed reports whether a writer at that position is no longer within the failed batch, and then forgets the batch.
func (s *failedBatch) passed(at stream.Position) bool {
	if at.TopicID == s.to.TopicID && s.from.Offset <= at.Offset && at.Offset < s.to.Offset {
		return false
	}
	*s = failedBatch{}
	return true
}
