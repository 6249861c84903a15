package setaside

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// tokenOf names a topic and where each of its partitions ends, briefly enough to be typed: 3f2a9c1d-17.
func tokenOf(extents []stream.Extent) string {
	if len(extents) == 0 {
		return ""
	}
	parts := []string{fmt.Sprintf("%08x", uint32(xxh3.HashString(extents[0].Topic+"/"+extents[0].TopicID)))}
	for _, extent := range extents {
		parts = append(parts, strconv.FormatInt(extent.End, 10))
	}
	return strings.Join(parts, "-")
}

// cutAtToken ends the extents where they ended when the token was made. It fails for the token of another topic.
func cutAtToken(extents []stream.Extent, token string) (cut []stream.Extent, ok bool) {
	ends := strings.Split(token, "-")[1:]
	if len(ends) == 0 || len(ends) > len(extents) {
		return nil, false
	}
	cut = slices.Clone(extents[:len(ends)])
	for i := range cut {
		end, _ := strconv.ParseInt(ends[i], 10, 64) // the comparison below refuses what is no number
		cut[i].End = min(end, cut[i].End)
	}
	return cut, tokenOf(cut) == token
}
