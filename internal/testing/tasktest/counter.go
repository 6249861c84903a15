package tasktest

import (
	"fmt"
	"strconv"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Counter is the smallest logic with state. It counts each key's records, emits
// "KEY=COUNT" for each, and forgets a key at a record without a value.
type Counter struct{ Topic string }

type count int64

func (c count) Encode(buf []byte) []byte    { return strconv.AppendInt(buf, int64(c), 10) }
func (c count) Size() (encoded, memory int) { return 8, 8 }

func decodeCount(_ string, data []byte) (stream.Value, error) {
	n, err := strconv.ParseInt(string(data), 10, 64)
	return count(n), err
}

// Format implements stream.Logic.
func (Counter) Format() stream.Format { return stream.Format{Kind: "counter", Version: 1} }

// Resume implements stream.Logic.
func (Counter) Resume([]byte) error { return nil }

// Open implements stream.Logic.
func (Counter) Open(stream.Tx) {}

// Decode implements stream.Logic.
func (Counter) Decode(_ int, r *stream.Record, _ time.Time, v **stream.Record) int64 {
	*v = r
	return r.TimeMs
}

// Prefetch implements stream.Logic.
func (Counter) Prefetch(v **stream.Record, cache stream.Cache) { cache.Peek((*v).Key, decodeCount) }

// Step implements stream.Logic.
func (c Counter) Step(v **stream.Record, tx stream.Tx) {
	key := (*v).Key
	if (*v).Value == nil {
		tx.Delete(key)
		return
	}
	n := stream.Load[count](tx, key, decodeCount) + 1
	tx.Put(key, n)
	tx.Emit(stream.Record{Topic: c.Topic, Partition: stream.ByKey, Key: key, Value: fmt.Appendf(nil, "%s=%d", key, n)})
}

// Expire implements stream.Logic.
func (Counter) Expire(stream.Tx, time.Duration) {}

// Flush implements stream.Logic.
func (Counter) Flush(stream.Tx) ([]byte, error) { return []byte("{}"), nil }

// Values joins the records' values with spaces.
func Values(records []stream.Record) (text string) {
	for i, r := range records {
		if i > 0 {
			text += " "
		}
		text += string(r.Value)
	}
	return text
}
