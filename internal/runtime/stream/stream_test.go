package stream

import (
	"bytes"
	"strings"
	"testing"
)

// The hashes are those that Apache Kafka's own tests expect.
func TestMurmur2MatchesJava(t *testing.T) {
	for key, want := range map[string]int32{
		"21": -973932308, "foobar": -790332482, "abc": 479470107,
		"a-little-bit-long-string": -985981536, "a-little-bit-longer-string": -1486304829,
	} {
		if got := int32(murmur2(key)); got != want || PartitionFor([]byte(key), 12) != want&0x7fffffff%12 {
			t.Errorf("%s: got %d, want %d", key, got, want)
		}
	}
}

func TestResumeTellsOfLoss(t *testing.T) {
	extent := Extent{Topic: "t", TopicID: "new", Start: 10, End: 20}
	for _, c := range []struct {
		from Position
		want int64
		loss string
	}{
		{Position{}, 10, ""},
		{Position{"t", "new", 10}, 10, ""},
		{Position{"t", "new", 20}, 20, ""},
		{Position{"t", "new", 4}, 10, "offsets 4 to 9 of t partition 0 were deleted"},
		{Position{"t", "new", 21}, 10, "ends at offset 20"},
		{Position{"t", "old", 15}, 10, "deleted and created again"},
	} {
		next, loss := c.from.Resume(extent)
		if next != (Position{"t", "new", c.want}) || !strings.Contains(loss, c.loss) || (loss == "") != (c.loss == "") {
			t.Errorf("from %v: got %v, %q", c.from, next, loss)
		}
	}
}

func TestSetAsideReplacesOurHeadersAndKeepsOthers(t *testing.T) {
	r := Record{Topic: "in", Offset: 7, TimeMs: 5, Value: []byte("v"), Headers: []Header{
		{"trace", []byte("x")}, {HeaderHeldBack, nil}, {HeaderReason, []byte("late")}, {HeaderOriginOffset, []byte("1")},
	}}
	out := SetAside(&r, r.Origin(), "aside", "invalid", "why")
	var got []string
	for _, h := range out.Headers {
		got = append(got, strings.TrimPrefix(h.Key, "rekap-")+"="+string(h.Value))
	}
	const want = "trace=x held-back= origin-topic=in origin-partition=0 origin-offset=7 origin-timestamp=5 reason=invalid detail=why"
	if strings.Join(got, " ") != want {
		t.Errorf("got %s", got)
	}
}

func TestSetAsideCutsWhatItsTopicCannotTake(t *testing.T) {
	r := Record{Key: make([]byte, MaxSetAsideBytes), Value: make([]byte, MaxSetAsideBytes)}
	out := SetAside(&r, r.Origin(), "aside", "invalid", "why")
	if size, _ := out.Header(HeaderTruncated); string(size) != "16515072" || out.Size() > MaxSetAsideBytes+1000 {
		t.Errorf("%d bytes, marked %q", out.Size(), size)
	}
}

func TestUnpackerNoticesEveryCut(t *testing.T) {
	data := PackBytes(PackBytes(PackString(PackInts(nil, -1<<63), "text"), nil), []byte{})
	for end := range len(data) + 1 {
		u := Unpacker{Data: data[:end]}
		number, text, absent, empty := u.Int(), u.Bytes(), u.Bytes(), u.Bytes()
		whole := number == -1<<63 && bytes.Equal(text, []byte("text")) && absent == nil && empty != nil
		if (u.Done() == nil) != (end == len(data)) || whole != (end == len(data)) {
			t.Errorf("%d of %d bytes: %v", end, len(data), u.Done())
		}
	}
}
