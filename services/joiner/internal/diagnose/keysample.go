package diagnose

import (
	"cmp"
	"slices"

	"github.com/zeebo/xxh3"
)

// Every commit saves the sample, so it is small.
const sampledKeys, sampledKeyBytes = 10, 20

// KeySample holds the keys with the lowest hashes, in that order. So two sides that have the same keys sample
// the same ones, whichever tasks read them.
type KeySample []SampledKey

// SampledKey is a key, and a partition on which it was seen.
type SampledKey struct {
	Hash      int64  `json:"h"`
	Partition int32  `json:"p"`
	Start     []byte `json:"k"`
}

func (s *KeySample) add(key []byte, partition int32) {
	hash := int64(xxh3.Hash(key) >> 16)
	if len(*s) == sampledKeys && hash >= (*s)[sampledKeys-1].Hash {
		return
	}
	i, known := slices.BinarySearchFunc(*s, hash, func(k SampledKey, hash int64) int { return cmp.Compare(k.Hash, hash) })
	if !known {
		*s = slices.Insert(*s, i, SampledKey{hash, partition, slices.Clone(key[:min(len(key), sampledKeyBytes)])})
		*s = (*s)[:min(len(*s), sampledKeys)]
	}
}

// compareKeys takes the samples of all tasks. It counts the keys that both sides have, and those of them that share no partition.
func compareKeys(left, right KeySample) (common, split int64, example [2]SampledKey) {
	rightByHash := map[int64][]SampledKey{}
	for _, k := range right {
		rightByHash[k.Hash] = append(rightByHash[k.Hash], k)
	}
	meets := map[int64]bool{}
	for _, k := range left {
		for _, partner := range rightByHash[k.Hash] {
			meets[k.Hash] = meets[k.Hash] || partner.Partition == k.Partition
		}
	}
	common = int64(len(meets))
	for _, k := range left {
		if met, shared := meets[k.Hash]; shared && !met {
			split, example = split+1, [2]SampledKey{k, rightByHash[k.Hash][0]}
			delete(meets, k.Hash)
		}
	}
	return common, split, example
}
