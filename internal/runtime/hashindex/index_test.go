package hashindex

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestAnIndexEqualsAMapWhileItGrowsAndShrinks(t *testing.T) {
	random, index, model := rand.New(rand.NewPCG(1, 2)), New[string](), map[string]bool{}
	for step := range 400_000 {
		key, growing := fmt.Sprint(random.IntN(3000)), step/50_000%2 == 0
		hash := index.Hash([]byte(key))
		if step >= 300_000 { // by now the index is empty, and from here on many keys share a hash
			hash = hash%500 + 1
		}
		slot := index.Find(hash, func(held string) bool { return held == key })
		if slot >= 0 != model[key] || slot >= 0 && *index.At(slot) != key || index.Len() != len(model) {
			t.Fatalf("step %d: %s is in slot %d, among %d values of %d", step, key, slot, index.Len(), len(model))
		}
		switch {
		case slot < 0 && growing:
			index.Add(hash, key)
			model[key] = true
		case slot >= 0 && (!growing || random.IntN(3) == 0):
			index.Remove(slot)
			delete(model, key)
		}
	}
	if len(index.hashes) != leastSlots {
		t.Errorf("%d values have %d slots", index.Len(), len(index.hashes))
	}
}
