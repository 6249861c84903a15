package kafka

import "github.com/rekap/rekap/internal/runtime/stream"

// The client unpacks a whole fetch at once, and its limit counts compressed bytes. So a reader starts with
// small fetches, which are mostly one batch each, and makes them larger once it has seen what they unpack to.
const (
	leastFetchBytes, mostFetchBytes = 2 << 10, 128 << 10
	// unpackedFetchBytes is the most that a fetch should unpack to.
	unpackedFetchBytes = 16 << 20
	// However well it compresses, a record takes about this much of a fetch.
	leastRecordBytes = 4
	// A reader that has been behind for so many polls is worth a new client.
	pollsBeforeResizing = 8
	// runBytes bounds a batch that is handed on.
	runBytes = 1 << 20
)

// fetchSize chooses a reader's max.partition.fetch.bytes.
type fetchSize struct {
	bytes int
	// largest is the size of the largest record in the last poll that had any.
	largest int
	// These cover the polls since the last decision. peak is the most bytes that were fetched and not yet handed on.
	polls, peak, largestMean int
}

// runLength is how many more records a poll may take.
func (f *fetchSize) runLength(first *stream.Record) int {
	return runBytes / max(1, f.largest, first.Size())
}

// observe takes a poll's records, and the number that wait behind them. It reports
// whether the reader is busy enough for a new client, and only then may the size have changed.
func (f *fetchSize) observe(records []stream.Record, waiting int, caughtUp bool) (busy bool) {
	if len(records) > 0 {
		total := 0
		f.largest = 0
		for i := range records {
			size := records[i].Size()
			total, f.largest = total+size, max(f.largest, size)
		}
		mean := total / len(records)
		f.polls, f.peak, f.largestMean = f.polls+1, max(f.peak, total+waiting*mean), max(f.largestMean, mean)
	}
	if caughtUp {
		f.polls = 0
	}
	if f.polls < pollsBeforeResizing && f.peak <= 4*unpackedFetchBytes {
		return false
	}
	bySize, byPeak := unpackedFetchBytes*leastRecordBytes/max(1, f.largestMean), f.bytes*unpackedFetchBytes/max(1, f.peak)
	wanted := min(max(bySize, byPeak, leastFetchBytes), mostFetchBytes)
	if wanted >= min(2*f.bytes, mostFetchBytes) || wanted <= f.bytes/4 {
		f.bytes = wanted
	}
	f.polls, f.peak, f.largestMean = 0, 0, 0
	return true
}
