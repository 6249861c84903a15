package kafka

import (
	"errors"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// NewUnbatchedProducer returns a producer that sends each record in a batch of its own, so that a refusal is that
// record's alone, whatever the topic's limits are. It is not idempotent, because each refusal would then stop it to
// renew its epoch. So it may repeat or reorder records.
func (c *Cluster) NewUnbatchedProducer(role string, timeout time.Duration) (*Producer, error) {
	settings := writerSettings(timeout)
	settings["enable.idempotence"], settings["batch.num.messages"], settings["linger.ms"] = false, 1, 0
	settings["max.in.flight.requests.per.connection"] = 100
	return c.newProducer(role, settings)
}

// IsUnanswered reports whether a write failed without an answer from a broker that settles it.
func IsUnanswered(err error) bool {
	kafkaErr, ok := errors.AsType[ck.Error](err)
	const lastClientCode = -100 // the brokers' codes start at -1
	return !ok || kafkaErr.Code() <= lastClientCode
}
