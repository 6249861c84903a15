package perekam

import (
	"context"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/importer/follow"
)

func (s *fileSource) offsets(ctx context.Context) ([]connect.Offset, error) {
	c := &copier{fileSource: s}
	if err := c.loadPosition(ctx); err != nil || c.stored == (follow.Position{}) {
		return nil, err
	}
	return []connect.Offset{{Partition: map[string]any{"filename": s.file()}, Offset: map[string]int64{"position": c.stored.Offset}}}, nil
}

// setOffsets can only reset. A position also has a digest of the lines before it, by which a rotated file is told from a grown one.
func (s *fileSource) setOffsets(ctx context.Context, offsets []connect.Offset) error {
	for _, offset := range offsets {
		if offset.Offset["position"] != 0 {
			return connect.BadRequestf("a file source can only start over; send null as its offset, or DELETE the offsets")
		}
	}
	c := &copier{fileSource: s}
	if err := c.loadPosition(ctx); err != nil {
		return err
	}
	return s.Kafka.WriteSetting(ctx, c.positionRecord.Topic, c.positionRecord.KeyText(), nil)
}
