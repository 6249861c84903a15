package timed

import (
	"encoding/binary"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// A commit starts a new block unless the last is still small, so a trickle neither rewrites much nor leaves many blocks.
	minBlockBytes, maxBlockBytes = 1 << 10, 64 << 10
	// What a record costs in memory beside its key and value: the struct, its index entry and its place in a queue.
	recordOverhead = 200
	// The log is compacted once it is this much larger than twice its live records.
	logSlackBytes = 256 << 10
	// A query reads again whenever it lacks a block, so it asks for those that the next commits may add.
	blocksAhead = 16
)

// LogExtent is the numbers of a log's blocks, from Head up to Tail. The logic saves it with each commit.
type LogExtent struct {
	Head int64 `json:"head"`
	Tail int64 `json:"tail"`
}

// log is the append-only history of the records in memory, in blocks that are values of state.
// An entry is a whole record, or a change to the status and the mark of an earlier one:
//
//	1 SEQ STATUS MARK TIME NUMBER-TIME KEY VALUE
//	0 SEQ STATUS MARK
//
// Blocks are deleted from the head only, so a change always outlasts the record that it changes.
type log struct {
	lane   int
	extent *LogExtent
	blocks []*block
	// tail is the content of the last block while that takes more entries, and tailKey is its key.
	tail    *blockData
	tailKey []byte
	// tailIn is the commit that last changed the tail, and putBytes its size when it was last Put.
	tailIn   int64
	putBytes int
	// bytes is the cost of all entries, and liveBytes that of the records that are not gone.
	bytes, liveBytes int
}

type block struct {
	// records are those that were appended to the block. Some may be gone since.
	records   []*Record
	liveCount int
	bytes     int
}

func (b *block) live(yield func(*Record) bool) {
	for _, record := range b.records {
		if record.status != gone && !yield(record) {
			return
		}
	}
}

func (r *Record) cost() int { return len(r.Key) + len(r.Value) + recordOverhead }

type blockData struct{ bytes []byte }

func (d *blockData) Encode(buf []byte) []byte    { return append(buf, d.bytes...) }
func (d *blockData) Size() (encoded, memory int) { return len(d.bytes), 24 + cap(d.bytes) }

func decodeBlock(_ string, data []byte) (stream.Value, error) { return &blockData{data}, nil }

func (l *log) key(number int64) []byte {
	return binary.BigEndian.AppendUint64([]byte("l"+laneName(l.lane)), uint64(number))
}

func loadLog(state stream.View, lane int, extent *LogExtent) *log {
	l := &log{lane: lane, extent: extent}
	for number := extent.Head; number < extent.Tail+blocksAhead; number++ {
		state.Peek(l.key(number), decodeBlock)
	}
	bySeq := map[int64]*Record{}
	for number := extent.Head; number < extent.Tail; number++ {
		data := stream.Load[*blockData](state, l.key(number), decodeBlock)
		if data == nil {
			stream.Abort(stream.Damaged("lacks block %d of its newest records", number))
		}
		l.blocks = append(l.blocks, new(block))
		if !l.replay(data.bytes, bySeq) {
			stream.Abort(stream.Damaged("under key %q is damaged", l.key(number)))
		}
	}
	return l
}

// replay applies the entries of the last block, and reports whether they could be read.
func (l *log) replay(data []byte, bySeq map[int64]*Record) bool {
	u := stream.Unpacker{Data: data}
	for len(u.Data) > 0 {
		before := len(u.Data)
		whole, seq, status, mark := u.Int() == 1, u.Int(), status(u.Int()), u.Int()
		switch record := bySeq[seq]; {
		case status > gone:
			return false
		case whole:
			record = &Record{Item: Item{Place: Place{Lane: l.lane, TimeMs: u.Int(), Seq: seq}}, status: status}
			record.UnpackMark(mark)
			record.Number, record.Key, record.Value = u.Int()+record.TimeMs, u.Bytes(), u.Bytes()
			bySeq[seq] = record
			l.countRecord(record)
			continue
		case record == nil: // its block is deleted
		case status == gone:
			delete(bySeq, seq)
			l.countRemoval(record)
		default:
			record.status = status
			record.UnpackMark(mark)
		}
		l.countBytes(before - len(u.Data))
	}
	return u.Done() == nil
}

func (l *log) appendRecord(tx stream.Tx, r *Record) {
	l.openTail(tx)
	data := stream.PackInts(l.tail.bytes, 1, r.Seq, int64(r.status), r.PackedMark(), r.TimeMs, r.Number-r.TimeMs)
	l.tail.bytes = stream.PackBytes(stream.PackBytes(data, r.Key), r.Value)
	l.putTail(tx)
	l.countRecord(r)
}

func (l *log) appendChange(tx stream.Tx, r *Record) {
	l.openTail(tx)
	before := len(l.tail.bytes)
	l.tail.bytes = stream.PackInts(l.tail.bytes, 0, r.Seq, int64(r.status), r.PackedMark())
	l.putTail(tx)
	l.countBytes(len(l.tail.bytes) - before)
}

func (l *log) appendRemoval(tx stream.Tx, r *Record) {
	l.countRemoval(r)
	l.appendChange(tx, r)
}

func (l *log) openTail(tx stream.Tx) {
	sequence := tx.Sequence()
	full := l.tail != nil && len(l.tail.bytes) >= maxBlockBytes
	if l.tail == nil || full || sequence != l.tailIn && len(l.tail.bytes) >= minBlockBytes {
		l.tail, l.tailKey, l.blocks = new(blockData), l.key(l.extent.Tail), append(l.blocks, new(block))
		l.extent.Tail, l.putBytes = l.extent.Tail+1, 0
		if full { // the next will probably fill up too
			l.tail.bytes = make([]byte, 0, maxBlockBytes+minBlockBytes)
		}
	}
}

// putTail tells the commit of the tail's size only now and then. It saves the tail as it is by then.
func (l *log) putTail(tx stream.Tx) {
	if sequence, size := tx.Sequence(), len(l.tail.bytes); sequence != l.tailIn || l.putBytes == 0 || size >= l.putBytes+minBlockBytes {
		l.tailIn, l.putBytes = sequence, size
		tx.Put(l.tailKey, l.tail)
	}
}

func (l *log) countRecord(r *Record) {
	r.block = l.blocks[len(l.blocks)-1]
	r.block.records = append(r.block.records, r)
	r.block.liveCount++
	l.liveBytes += r.cost()
	l.countBytes(r.cost())
}

func (l *log) countRemoval(r *Record) {
	r.block.liveCount--
	l.liveBytes -= r.cost()
	r.status, r.Key, r.Value = gone, nil, nil
}

func (l *log) countBytes(n int) {
	l.blocks[len(l.blocks)-1].bytes += n
	l.bytes += n
}

// compact deletes the blocks at the head whose records are gone. If a few long-lived
// records hold up many blocks, it appends those records again.
func (l *log) compact(tx stream.Tx) {
	for len(l.blocks) > 0 && (l.blocks[0].liveCount == 0 || l.bytes > 2*l.liveBytes+logSlackBytes) {
		head := l.blocks[0]
		l.blocks[0], l.blocks = nil, l.blocks[1:]
		if len(l.blocks) == 0 {
			l.tail = nil
		}
		tx.Delete(l.key(l.extent.Head))
		l.extent.Head++
		l.bytes -= head.bytes
		for record := range head.live {
			l.liveBytes -= record.cost()
			l.appendRecord(tx, record)
		}
		tx.MayCommit()
	}
}
