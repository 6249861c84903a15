// Package linger batches what a channel delivers, as a Kafka producer's linger.ms does.
package linger

import "time"

// Gather passes an item to add, and then those that follow it, until add reports a full batch, the channel
// is closed, or the time has passed since the first.
func Gather[T any](first T, more <-chan T, atMost time.Duration, add func(T) (full bool)) {
	timeout := time.After(atMost)
	for item, open := first, true; open && !add(item); {
		select {
		case item, open = <-more:
		case <-timeout:
			return
		}
	}
}
