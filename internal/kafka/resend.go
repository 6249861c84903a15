package kafka

import (
	"errors"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Unbatched is the batch size that sends each record alone, so that a refusal is that record's, whatever the limits are.
const Unbatched = 1

// NewResender returns a producer that is not idempotent, so it may repeat or reorder records. It suits those
// whose batch was refused, since each refusal would stop an idempotent one to renew its epoch.
func (c *Cluster) NewResender(role string, timeout time.Duration, batchBytes int) (*Producer, error) {
	settings := writerSettings(timeout)
	settings["enable.idempotence"], settings["batch.size"], settings["linger.ms"] = false, batchBytes, 0
	settings["max.in.flight.requests.per.connection"] = 100
	return c.newProducer(role, settings)
}

// IsUnanswered reports whether a write failed without an answer from a broker that settles it.
func IsUnanswered(err error) bool {
	kafkaErr, ok := errors.AsType[ck.Error](err)
	const lastClientCode = -100 // the brokers' codes start at -1
	return !ok || kafkaErr.Code() <= lastClientCode
}
