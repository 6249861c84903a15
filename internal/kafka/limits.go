package kafka

import (
	"context"
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// This is under a broker's default limit even if nothing compresses.
	defaultBatchBytes = 512 << 10
	limitsTimeout     = 2 * time.Second
)

// Limits are the settings by which a topic refuses records.
type Limits struct {
	// MaxMessageBytes is the topic's max.message.bytes, which applies to a whole batch.
	MaxMessageBytes int
	// Compacted topics refuse a record without a key.
	Compacted bool
}

// RecordBytes is the size of the largest record that is sure to fit, with a batch's framing and what compression adds to noise.
func (l Limits) RecordBytes() int { return l.MaxMessageBytes - l.MaxMessageBytes/100 - 512 }

// Limits reads a topic's limits. With an error, it returns those of a topic that takes anything.
func (c *Cluster) Limits(ctx context.Context, topic string) (Limits, error) {
	settings, err := c.TopicSettings(ctx, topic)
	limits := Limits{MaxMessageBytes: math.MaxInt32, Compacted: strings.Contains(settings["cleanup.policy"], "compact")}
	if bytes, err := strconv.Atoi(settings["max.message.bytes"]); err == nil {
		limits.MaxMessageBytes = bytes
	}
	return limits, err
}

// BatchBytes is the batch size that fits the strictest topic. librdkafka does not split a batch that a topic refuses.
func (c *Cluster) BatchBytes(ctx context.Context, topics ...string) int {
	ctx, cancel := context.WithTimeout(ctx, limitsTimeout)
	defer cancel()
	bytes := defaultBatchBytes
	for _, topic := range topics {
		limits, _ := c.Limits(ctx, topic) // a topic can be written without the right to read its settings
		bytes = min(bytes, limits.RecordBytes())
	}
	return max(bytes, 1)
}

// IsRefusal reports whether a write failed because of the records themselves, so that waiting will not help.
func IsRefusal(err error) bool {
	return hasCode(err, ck.ErrMsgSizeTooLarge) || hasCode(err, ck.ErrRecordListTooLarge) || hasCode(err, ck.ErrInvalidRecord)
}

// ExplainRefusal adds to a refusal the topic setting that caused it, and the fix. Other errors pass unchanged.
func (c *Cluster) ExplainRefusal(err error, records iter.Seq[stream.Record]) error {
	if !IsRefusal(err) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), limitsTimeout)
	defer cancel()
	known := map[string]Limits{}
	for r := range records {
		limits, ok := known[r.Topic]
		if !ok {
			limits, _ = c.Limits(ctx, r.Topic) // without the limits, the broker's own message stands
			known[r.Topic] = limits
		}
		switch {
		case hasCode(err, ck.ErrInvalidRecord) && limits.Compacted && r.Key == nil:
			return refusal{err, fmt.Sprintf("topic %s is compacted, so it refuses a record without a key; run %s",
				r.Topic, AlterCommand(r.Topic, "cleanup.policy=delete"))}
		case !hasCode(err, ck.ErrInvalidRecord) && r.Size() > limits.RecordBytes():
			const mebibyte = 1 << 20
			enough := min(maxRecordBytes, (r.Size()+r.Size()/50+1024)/mebibyte*mebibyte+mebibyte)
			return refusal{err, fmt.Sprintf("topic %s refuses a record as too large for its max.message.bytes=%d; run %s",
				r.Topic, limits.MaxMessageBytes, AlterCommand(r.Topic, "max.message.bytes="+strconv.Itoa(enough)))}
		}
	}
	return err
}

// refusal hides the client's words, which differ from one attempt to the next.
type refusal struct {
	cause error
	text  string
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.cause }

// AlterCommand is the command that changes a topic's settings, for advice.
func AlterCommand(topic, settings string) string {
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server BROKER --alter --topic %s --add-config %s", topic, settings)
}
