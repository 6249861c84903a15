package shuffle

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
)

func TestBundlesCarryEachOwnersRecordsInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() []byte {
		return [][]byte{nil, {}, []byte("a"), bytes.Repeat([]byte("b"), random.IntN(1+random.IntN(2)*random.IntN(2)*300))}[random.IntN(4)]
	}
	var sent, arrived [3][]stream.Record
	bundles := 0
	receive := func(bundle stream.Record) {
		before := len(arrived[bundle.Partition])
		all, hasOrigin := Unbundle(arrived[bundle.Partition], &bundle)
		if !hasOrigin || len(all) > before+1 && len(bundle.Value) > 2*bundleBytes {
			t.Fatalf("a bundle of %d records has %d bytes, and an origin: %t", len(all)-before, len(bundle.Value), hasOrigin)
		}
		arrived[bundle.Partition], bundles = all, bundles+1
	}
	b := NewBundler("shuffle")
	for offset := range int64(20_000) {
		r := stream.Record{Topic: "in", Partition: int32(offset / 15_000), Offset: offset, TimeMs: random.Int64N(1<<42) - 1, Key: some(), Value: some()}
		switch random.IntN(2000) {
		case 0:
			r.Value = make([]byte, 3*bundleBytes)
		case 1:
			b.Flush(receive)
		case 2, 3, 4:
			r.Headers = []stream.Header{{Key: "own", Value: some()}, stream.Mark(stream.HeaderHeldBack)}
		}
		owner, withCommand := random.Int32N(3), r
		withCommand.Headers = append(withCommand.Headers, stream.Mark(stream.HeaderClose))
		b.Add(owner, &withCommand, receive)
		r.Forwarded = true
		sent[owner] = append(sent[owner], r)
	}
	if b.Flush(receive); !reflect.DeepEqual(sent, arrived) || bundles > 200 {
		t.Errorf("what arrived in %d bundles differs from what was sent, or they are too many", bundles)
	}
}

// The logic then sets it aside whole.
func TestADamagedBundleCarriesItself(t *testing.T) {
	b := NewBundler("shuffle")
	b.Add(0, &stream.Record{Topic: "in", Value: []byte("value")}, nil)
	var whole stream.Record
	b.Flush(func(r stream.Record) { whole = r })
	for length := range whole.Value {
		cut := whole
		cut.Value = whole.Value[:length]
		if carried, _ := Unbundle(nil, &cut); len(carried) != 1 || !bytes.Equal(carried[0].Value, cut.Value) {
			t.Errorf("cut to %d bytes, it carries %+v", length, carried)
		}
	}
}
