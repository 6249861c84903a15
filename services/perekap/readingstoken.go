package perekap

import (
	"bytes"
	"compress/flate"
	"io"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

const (
	// That is a bit for each of 32 million events.
	maxClaimBytes        = 4 << 20
	maxPartitionsInToken = 1 << 16
)

// readingsCursor is how far a list of readings has got. The first page fixes where it ends, so it never chases new records.
type readingsCursor struct {
	topic int64
	// unread is by partition.
	unread []stream.Extent
	claims window.Claims
}

// pack compresses the claims, which are long runs of ones.
func (c *readingsCursor) pack() string {
	data := stream.PackInts(nil, c.topic, int64(len(c.unread)))
	for _, extent := range c.unread {
		data = stream.PackInts(data, extent.Start, extent.End)
	}
	data = stream.PackInts(data, int64(len(c.claims)))
	for number, bits := range c.claims {
		data = stream.PackBytes(stream.PackInts(data, number), bits)
	}
	var packed bytes.Buffer
	writer, _ := flate.NewWriter(&packed, flate.BestSpeed) // the level is valid, and a buffer takes everything
	_, _ = writer.Write(data)
	_ = writer.Close()
	return packed.String()
}

func unpackReadingsCursor(packed string) (c readingsCursor, ok bool) {
	data, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader([]byte(packed))), maxClaimBytes))
	u := stream.Unpacker{Data: data}
	c = readingsCursor{topic: u.Int(), claims: window.Claims{}}
	for range min(u.Count(), maxPartitionsInToken) {
		c.unread = append(c.unread, stream.Extent{Start: u.Int(), End: u.Int()})
	}
	for range min(u.Count(), maxWindowsOfReadings) {
		number := u.Int()
		c.claims[number] = u.Bytes()
	}
	return c, err == nil && u.Done() == nil
}
