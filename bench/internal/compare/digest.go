package main

import (
	"fmt"

	"github.com/zeebo/xxh3"
)

// A digest stands for millions of results, whatever their order. One that is there twice counts twice.
type digest struct {
	count int
	sum   uint64
}

func (d *digest) add(result []byte) { d.addHash(xxh3.Hash(result)) }

func (d *digest) addHash(hash uint64) {
	d.count++
	d.sum += hash
}

func (d digest) String() string { return fmt.Sprintf("%d results with digest %016x", d.count, d.sum) }

// settle takes the first run's results, and fails if a later run's differ.
func (d *digest) settle(results digest) error {
	if *d == (digest{}) {
		*d = results
	}
	if results != *d {
		return fmt.Errorf("the results differ: these are %s, but rekap's first run had %s", results, *d)
	}
	return nil
}
