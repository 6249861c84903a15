package shuffle

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// pair is two tasks, each with one partition of one origin. Task 0 owns every record.
type pair struct {
	t         *testing.T
	tasks     [2]*Exchange
	positions [2]int64
	logs      [2][]stream.Record
	sequence  int64
}

func newPair(t *testing.T, windowBytes int) *pair {
	p := &pair{t: t}
	for number := range p.tasks {
		p.open(number, Config{Origins: []string{"in"}, Topic: "shuffle", Tasks: 2, WindowBytes: windowBytes}, "state", nil)
	}
	return p
}

func (p *pair) open(number int, config Config, journal string, saved *State) {
	var err error
	if p.tasks[number], err = Open(config, int32(number), journal, saved, Offsets{{0}}); err != nil {
		p.t.Fatal(err)
	}
}

// send commits records with these times, while the partitions have these ends.
func (p *pair) send(sender int, ends [2]int64, times ...int64) {
	p.tasks[sender].Expect(Offsets{ends[:]})
	for _, timeMs := range times {
		p.tasks[sender].Send(0, 0, &stream.Record{Value: fmt.Append(nil, timeMs)}, timeMs, timeMs)
		p.positions[sender]++
	}
	p.commit(sender)
}

func (p *pair) commit(sender int) {
	p.sequence++
	for _, b := range p.tasks[sender].Flush(p.sequence, Offsets{{p.positions[sender]}}, false) {
		b.Offset = int64(len(p.logs[b.Partition]))
		p.logs[b.Partition] = append(p.logs[b.Partition], b)
		p.tasks[b.Partition].Receive(&b)
	}
}

func (p *pair) step(owner int) (records []stream.Record) {
	for _, e := range p.tasks[owner].Take(make([]Entry, 0, 100)) {
		if p.tasks[owner].Done(&e); !e.IsMark() {
			records = append(records, e.Record)
		}
	}
	return records
}

func (p *pair) expect(want string) {
	p.t.Helper()
	var got []string
	for _, r := range p.step(0) {
		got = append(got, r.Text())
	}
	if strings.Join(got, " ") != want {
		p.t.Fatalf("the owner steps %q, not %q", got, want)
	}
}

func TestAnOwnerWaitsOnlyForRecordsThatWereThereFirst(t *testing.T) {
	p := newPair(t, 0)
	p.send(0, [2]int64{1, 0}, 10)
	p.expect("10") // though the other task has never run
	p.send(0, [2]int64{3, 2}, 30, 50)
	p.expect("")
	if held := p.tasks[0].Held(2); held != 1 || p.tasks[0].Drained() {
		t.Errorf("the owner would read again from offset %d", held)
	}
	p.send(1, [2]int64{3, 2}, 20)
	p.expect("20")
	p.send(1, [2]int64{3, 2}, 40)
	p.expect("30 40 50")
	if x := p.tasks[0]; !x.Drained() || x.Held(4) != 4 || x.State().Stepped(0, 1) != 2 {
		t.Errorf("the owner is not done: %+v", x.State())
	}
	if p.tasks[0].Expect(Offsets{{3, 3}}); p.tasks[0].Drained() {
		t.Error("the owner is quiet while another task has a record to send")
	}
}

func TestEndsOfAnOriginThatWasCreatedAgainAreNotAwaited(t *testing.T) {
	p := newPair(t, 0)
	p.send(0, [2]int64{1, 1000}, 10)
	p.expect("")
	p.send(0, [2]int64{2, 0}, 20)
	p.expect("10 20")
}

func TestSendersWhoseWindowsAreFullDoNotWaitForEachOther(t *testing.T) {
	p := newPair(t, 1)
	p.send(0, [2]int64{9, 0}, 100, 5)
	p.send(1, [2]int64{9, 9}, 50)
	if !p.tasks[0].Full() || !p.tasks[1].Full() {
		t.Fatal("a sender may go on beyond its window")
	}
	if p.step(0); len(p.step(1)) > 0 || p.tasks[1].Full() {
		t.Error("the sender that is behind must not stay stopped")
	}
}

func TestBlocksOfAnEarlierStateAndOtherRecordsAreNotStepped(t *testing.T) {
	p := newPair(t, 0)
	p.send(0, [2]int64{1, 0}, 10)
	p.open(0, p.tasks[0].config, "another state", nil)
	if !p.tasks[0].Receive(&p.logs[0][0]) || p.tasks[0].Receive(&stream.Record{Key: []byte("k"), Value: []byte("v")}) {
		t.Error("only a record that is no block calls for a notice")
	}
	p.expect("")
}

func TestASenderWhoseBlocksWereLostGoesOn(t *testing.T) {
	p := newPair(t, 1)
	p.send(0, [2]int64{1, 0}, 10)
	p.open(0, p.tasks[0].config, "state", p.tasks[0].State())
	p.send(0, [2]int64{1, 0})
	if p.expect(""); p.tasks[0].Full() {
		t.Error("its window stays full")
	}
}

func TestRecordsArriveAsTheyWereSentInBlocksOfBoundedSize(t *testing.T) {
	p := newPair(t, 0)
	p.tasks[0].Expect(Offsets{{0, 0}})
	texts := [][]byte{nil, {}, []byte("text"), bytes.Repeat([]byte("x"), blockBytes/3)}
	var want []stream.Record
	for n := range 64 {
		r := stream.Record{Topic: "in", Forwarded: true, Partition: 2, Offset: int64(n), TimeMs: int64(n%3) - 1, Key: texts[n%3], Value: texts[n/4%4]}
		for h := range n / 16 {
			r.Headers = append(r.Headers, stream.Header{Key: fmt.Sprint("header-", h%2), Value: texts[h]})
		}
		p.tasks[0].Send(0, 0, &r, int64(n), NoClock)
		want = append(want, r)
	}
	p.commit(0)
	if got := p.step(0); !reflect.DeepEqual(got, want) {
		t.Errorf("of %d records, some differ", len(got))
	}
	for _, b := range p.logs[0] {
		if len(b.Value) > blockBytes+100 {
			t.Errorf("a block has %d bytes", len(b.Value))
		}
	}
}
