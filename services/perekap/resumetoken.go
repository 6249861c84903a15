package perekap

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
)

const resumeTokenVersion = 1

// resumePoint is what a resume token holds. It names only places in Kafka and keys, so any instance can go on from it.
type resumePoint struct {
	// These are hashes.
	topic, selection int64
	// The client has every update before these offsets of the summary topic's partitions.
	offsets []int64
	// It has the latest values of all keys, or of those up to latestAfter.
	hasLatest   bool
	latestAfter string
}

func hashOf(parts ...string) int64 { return int64(xxh3.HashString(strings.Join(parts, "\n"))) }

func hashOfTopic(topic kafka.Topic) int64 { return hashOf(topic.Name, topic.ID) }

func (p *resumePoint) token() string {
	var hasLatest int64
	if p.hasLatest {
		hasLatest = 1
	}
	data := stream.PackString(stream.PackInts(nil, resumeTokenVersion, p.topic, p.selection, hasLatest), p.latestAfter)
	return base64.RawURLEncoding.EncodeToString(stream.PackInts(stream.PackInts(data, int64(len(p.offsets))), p.offsets...))
}

// readResumeToken returns a point without offsets for a new watch.
func readResumeToken(token, selection string) (resumePoint, error) {
	if token == "" {
		return resumePoint{selection: hashOf(selection)}, nil
	}
	data, err := base64.RawURLEncoding.DecodeString(token)
	u := stream.Unpacker{Data: data}
	version := u.Int()
	p := resumePoint{topic: u.Int(), selection: u.Int(), hasLatest: u.Int() == 1, latestAfter: string(u.Bytes())}
	for range u.Count() {
		p.offsets = append(p.offsets, u.Int())
	}
	switch {
	case err != nil || u.Done() != nil || version != resumeTokenVersion || len(p.offsets) == 0 || slices.Min(p.offsets) < 0:
		return p, api.InvalidField("resume_token", "was not given out by a watch; pass it as it came")
	case p.selection != hashOf(selection):
		return p, api.InvalidField("resume_token", "belongs to a watch of other devices or groups; name the same, or leave the token out")
	default:
		return p, nil
	}
}

// A client that is further behind than this is better served by the history.
const maxMissedOffsets = 10_000_000

// countMissed returns how many offsets lie between the point and the topic's end, and refuses if the topic has lost any.
func (p *resumePoint) countMissed(topic kafka.Topic, extents []stream.Extent) (missed int64, err error) {
	if p.topic != hashOfTopic(topic) {
		return 0, tokenExpired("it is for another topic than %s, or that was created again", topic.Name)
	}
	if len(p.offsets) != len(extents) {
		return 0, tokenExpired("%s has gone from %d to %d partitions", topic.Name, len(p.offsets), len(extents))
	}
	for i, extent := range extents {
		switch {
		case p.offsets[i] < extent.Start:
			return 0, tokenExpired("%s no longer holds the updates that follow it", topic.Name)
		case p.offsets[i] > extent.End:
			return 0, tokenExpired("%s has lost updates that came before it", topic.Name)
		}
		missed += extent.End - p.offsets[i]
	}
	if missed > maxMissedOffsets {
		return 0, tokenExpired("%d updates follow it, and the limit is %d", missed, maxMissedOffsets)
	}
	return missed, nil
}

func tokenExpired(format string, args ...any) error {
	return api.Error(codes.OutOfRange, "RESUME_TOKEN_EXPIRED",
		"the resume token is too old: "+fmt.Sprintf(format, args...)+"; watch without it, and read earlier windows from the history")
}
