package kafka

import (
	"context"
	"fmt"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// SettingsTopic keeps the latest record of each key forever.
func (c *Cluster) SettingsTopic(name string) TopicSpec {
	spec := TopicSpec{Name: name, Partitions: 1}
	if !c.config.Solo { // the embedded broker can lose a partition if it is killed while compacting
		spec.Settings = map[string]string{"cleanup.policy": "compact"}
	}
	return spec
}

// WriteSetting appends a record to a SettingsTopic, which it creates if need be. A nil value deletes the key.
func (c *Cluster) WriteSetting(ctx context.Context, topic, key string, value []byte) error {
	if _, err := c.EnsureTopic(ctx, c.SettingsTopic(topic)); err != nil {
		return err
	}
	producer, err := c.NewProducer(ctx, "settings", adminTimeout)
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := producer.Write([]stream.Record{{Topic: topic, Key: []byte(key), Value: value}}); err != nil {
		return fmt.Errorf("the change may not be stored: %w", err)
	}
	return nil
}
