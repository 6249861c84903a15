package stream

// PartitionFor returns the partition on which Java's producer puts a key.
func PartitionFor[K string | []byte](key K, partitions int32) int32 {
	return int32(murmur2(key)&0x7fffffff) % partitions
}

// murmur2 is the 32-bit MurmurHash2 with Kafka's seed.
func murmur2[K string | []byte](key K) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := uint32(key[0]) | uint32(key[1])<<8 | uint32(key[2])<<16 | uint32(key[3])<<24
		word *= multiplier
		word ^= word >> 24
		hash = hash*multiplier ^ word*multiplier
	}
	if len(key) > 0 {
		for i := range len(key) {
			hash ^= uint32(key[i]) << (8 * i)
		}
		hash *= multiplier
	}
	hash ^= hash >> 13
	hash *= multiplier
	return hash ^ hash>>15
}
