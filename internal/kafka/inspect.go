package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// StallTimeout ends a bounded read that gets nothing: it has lost its broker, or waits for a transaction that is stuck.
const StallTimeout = time.Minute

// Stalled is the error for such a read.
func (c *Cluster) Stalled(ctx context.Context, group string, extent stream.Extent) error {
	if open, _ := c.OpenTransaction(ctx, group, extent); open != nil { // an error points to the brokers
		return fmt.Errorf("gave up after %s: %s", StallTimeout, open)
	}
	return fmt.Errorf("nothing came from %s for %s; check the brokers", extent.Topic, StallTimeout)
}

// Scan is ReadTo for commands that must end: it gives up on a stall, and passes on no record beyond the extent.
func (c *Cluster) Scan(ctx context.Context, group string, extent stream.Extent, deliver func(stream.Batch) error) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stall := time.AfterFunc(StallTimeout, func() { giveUp(c.Stalled(ctx, group, extent)) })
	defer stall.Stop()
	err := c.ReadTo(ctx, group, extent, func(batch stream.Batch) error {
		stall.Stop()
		defer stall.Reset(StallTimeout)
		return deliver(batch.Before(extent.End))
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// FirstRecords returns the first batch of records in an extent, or none if it holds only markers and aborted records.
func (c *Cluster) FirstRecords(ctx context.Context, group string, extent stream.Extent) (records []stream.Record, err error) {
	errFound := errors.New("found")
	err = c.Scan(ctx, group, extent, func(batch stream.Batch) error {
		records = batch.Records
		if len(records) > 0 {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return records, nil
	}
	return nil, err
}

// StableExtents returns what can be read of each partition without waiting for a transaction.
func (c *Cluster) StableExtents(ctx context.Context, topic Topic) ([]stream.Extent, error) {
	extents, err := c.Extents(ctx, topic)
	if err != nil {
		return nil, err
	}
	ends, err := c.StableEnds(ctx, topic)
	for i := range extents {
		extents[i].End = min(extents[i].End, ends[extents[i].Partition])
	}
	return extents, err
}

// StablePart cuts an extent where the first open transaction begins.
func (c *Cluster) StablePart(ctx context.Context, extent stream.Extent) (stream.Extent, error) {
	ends, err := c.listOffsets(ctx, extent.Topic, []int32{extent.Partition}, ck.LatestOffsetSpec, ck.IsolationLevelReadCommitted)
	extent.End = min(extent.End, ends[extent.Partition])
	return extent, err
}

// ExtentsSince returns each partition from its first record with a timestamp at or after a time.
func (c *Cluster) ExtentsSince(ctx context.Context, topic Topic, since time.Time) ([]stream.Extent, error) {
	extents, err := c.StableExtents(ctx, topic)
	if err != nil {
		return nil, err
	}
	starts, err := c.listOffsets(ctx, topic.Name, topic.PartitionNumbers(), ck.NewOffsetSpecForTimestamp(since.UnixMilli()), ck.IsolationLevelReadUncommitted)
	for i := range extents {
		extents[i].Start = starts[extents[i].Partition]
		if extents[i].Start < 0 { // there is no such record
			extents[i].Start = extents[i].End
		}
	}
	return extents, err
}

// Members counts a group's members. One that has crashed counts until its session times out.
func (c *Cluster) Members(ctx context.Context, group string) (int, error) {
	description, err := c.describeGroup(ctx, group)
	return len(description.Members), err
}

// TopicNames lists, in order, the topics that this client may see.
func (c *Cluster) TopicNames(ctx context.Context) ([]string, error) {
	metadata, err := inTurn(ctx, c, func() (*ck.Metadata, error) { return c.admin.GetMetadata(nil, true, int(adminTimeout.Milliseconds())) })
	if err != nil {
		return nil, fmt.Errorf("listing the topics: %w", err)
	}
	return slices.Sorted(maps.Keys(metadata.Topics)), nil
}

// ScanRecords is Scan for each record of several extents.
func (c *Cluster) ScanRecords(ctx context.Context, group string, extents []stream.Extent, visit func(*stream.Record) error) (err error) {
	for i := 0; i < len(extents) && err == nil; i++ {
		err = c.Scan(ctx, group, extents[i], func(batch stream.Batch) (err error) {
			for j := 0; j < len(batch.Records) && err == nil; j++ {
				err = visit(&batch.Records[j])
			}
			return err
		})
	}
	return err
}
