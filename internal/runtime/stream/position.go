package stream

import "fmt"

// Extent is what a partition holds: the offsets from Start up to End, its high watermark.
type Extent struct {
	Topic      string
	TopicID    string
	Partition  int32
	Start, End int64
}

// Position is how far a partition has been processed. The topic's id tells a
// topic that was deleted and created again from the one that was read.
type Position struct {
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id"`
	Offset  int64  `json:"offset"`
}

// In returns the offset from which reading goes on in the partition as it is now.
func (p Position) In(e Extent) int64 {
	if p.TopicID != e.TopicID || p.Offset < e.Start || p.Offset > e.End {
		return e.Start
	}
	return p.Offset
}

// Progress is how far a job has read a partition, for status.
type Progress struct {
	Topic, TopicID string
	Partition      int32
	Position, End  int64
}

// ProgressIn needs an extent that was read after the position, which could otherwise seem to be past the end.
func (p Position) ProgressIn(e Extent) Progress {
	return Progress{Topic: e.Topic, TopicID: e.TopicID, Partition: e.Partition, Position: p.In(e), End: e.End}
}

// Resume returns where to go on reading. If records may have been lost since p,
// it also says so in words. The zero Position starts at the beginning.
func (p Position) Resume(e Extent) (next Position, loss string) {
	next = Position{Topic: e.Topic, TopicID: e.TopicID, Offset: p.In(e)}
	switch {
	case p == Position{}:
	case p.TopicID != e.TopicID:
		loss = fmt.Sprintf("%s was deleted and created again, so partition %d is read from its start; "+
			"whatever the old topic held from offset %d on is lost, and must be sent again", e.Topic, e.Partition, p.Offset)
	case p.Offset < e.Start:
		loss = fmt.Sprintf("offsets %d to %d of %s partition %d were deleted before they were read; "+
			"send those records again, and keep the topic longer than the longest outage", p.Offset, e.Start-1, e.Topic, e.Partition)
	case p.Offset > e.End:
		loss = fmt.Sprintf("%s partition %d ends at offset %d though it was read up to %d, so it is read again from its start; "+
			"check the broker for lost data", e.Topic, e.Partition, e.End, p.Offset)
	}
	return next, loss
}
