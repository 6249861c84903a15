package task

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestTheIndexAgreesWithAMap(t *testing.T) {
	random, x, want := rand.New(rand.NewPCG(1, 2)), newIndex(), map[string]*entry{}
	for step := range 200_000 {
		key := strconv.Itoa(random.IntN(30 + step/50))
		e, isNew := x.findOrAdd([]byte(key))
		if e.key != key || isNew != (want[key] == nil) || !isNew && e != want[key] {
			t.Fatalf("step %d: %q gave %+v, new: %t", step, key, e, isNew)
		}
		if want[key] = e; random.IntN(3) == 0 {
			x.remove(e)
			delete(want, key)
		}
		if x.count != len(want) {
			t.Fatalf("step %d: %d entries, want %d", step, x.count, len(want))
		}
	}
}
