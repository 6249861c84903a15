package api

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Progress describes a position for status. Read the extent after the position,
// or the position may seem to be past the partition's end.
func Progress(position stream.Position, extent stream.Extent) *rekapv1.InputProgress {
	return &rekapv1.InputProgress{Topic: extent.Topic, Partition: extent.Partition, Position: position.In(extent), EndOffset: extent.End}
}
