package connect

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	registryFormat  = 1
	registryTimeout = 10 * time.Second
)

// registration is a record's value. Its key is the connector's name, and a tombstone deletes it.
type registration struct {
	Format int    `json:"format"`
	Config Config `json:"config"`
	State  State  `json:"state,omitempty"`
}

// registry keeps the remote connectors, so that they outlive the process.
type registry interface {
	// load returns them by name. The result is valid until the next call.
	load(ctx context.Context) (map[string]registration, error)
	// store deletes the connector if the registration has no config.
	store(ctx context.Context, name string, r registration) error
}

// topicRegistry keeps them on a topic, so that all instances run them. The first registration creates the topic.
type topicRegistry struct {
	kafka    *kafka.Cluster
	topic    string
	log      *slog.Logger
	position stream.Position
	configs  map[string]registration
}

func (r *topicRegistry) load(ctx context.Context) (map[string]registration, error) {
	err := r.refresh(ctx)
	return r.configs, err
}

// refresh reads what was written since the last time.
func (r *topicRegistry) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if err := r.kafka.Ping(ctx); err != nil { // a ping fails sooner than the other calls, and names the cause
		return err
	}
	topic, err := r.kafka.Describe(ctx, r.topic)
	if kafka.IsMissingTopic(err) {
		r.position, r.configs = stream.Position{}, nil
		return nil
	}
	if err != nil {
		return err
	}
	extent, err := r.kafka.Extent(ctx, topic, 0)
	if err != nil {
		return err
	}
	if r.position.TopicID != topic.ID {
		r.position, r.configs = stream.Position{TopicID: topic.ID}, map[string]registration{}
	}
	extent.Start = r.position.In(extent)
	err = r.kafka.ReadTo(ctx, r.topic, extent, func(batch stream.Batch) error {
		for i := range batch.Records {
			r.take(&batch.Records[i])
		}
		r.position.Offset = batch.Next
		return nil
	})
	return r.kafka.ExplainStall(ctx, r.topic, extent, err)
}

func (r *topicRegistry) take(record *stream.Record) {
	name := string(record.Key)
	var stored registration
	switch {
	case record.Value == nil:
		delete(r.configs, name)
	case json.Unmarshal(record.Value, &stored) != nil, stored.Format != registryFormat, stream.CheckName(name) != nil:
		delete(r.configs, name)
		r.log.Error("a registered connector cannot be read, and does not run; run the newer rekap, or register it again",
			"connector", name, "topic", r.topic, "offset", record.Offset)
	default:
		r.configs[name] = stored
	}
}

func (r *topicRegistry) store(ctx context.Context, name string, stored registration) error {
	var value []byte
	if stored.Format = registryFormat; stored.Config != nil {
		value, _ = json.Marshal(stored) // strings always marshal
	}
	return r.kafka.WriteSetting(ctx, r.topic, name, value)
}
