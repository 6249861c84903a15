package kafka

import (
	"log/slog"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const closeTimeout = 5 * time.Second

// endsWithin runs call, and leaves it behind if it takes too long. The client's calls cannot be
// cancelled, and some wait forever if a broker goes at the wrong moment.
func endsWithin(timeout time.Duration, call func()) (ended <-chan struct{}, inTime bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	select {
	case <-done:
		return done, true
	case <-time.After(timeout):
		return done, false
	}
}

// release keeps a client that does not close from holding up its successor.
func release(log *slog.Logger, closeClient func()) {
	if _, inTime := endsWithin(closeTimeout, closeClient); !inTime {
		log.Warn("a Kafka client does not close, and is left behind")
	}
}

func (c *Cluster) closeConsumer(consumer *ck.Consumer) {
	release(c.config.Log, func() { _ = consumer.Close() }) // the client has no offsets to lose
}
