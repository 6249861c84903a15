package stream

import (
	"encoding/json"
	"strings"
	"time"
)

// Span is [From, To). A side that is nil is open.
type Span struct {
	From *time.Time `json:"from,omitempty"`
	To   *time.Time `json:"to,omitempty"`
}

// Contains reports whether an instant lies in the span.
func (s Span) Contains(at time.Time) bool {
	return (s.From == nil || !at.Before(*s.From)) && (s.To == nil || at.Before(*s.To))
}

// String is an interval of ISO 8601, in which ".." is an open side.
func (s Span) String() string {
	side := func(at *time.Time) string {
		if at == nil {
			return ".."
		}
		return at.UTC().Format(time.RFC3339)
	}
	return side(s.From) + "/" + side(s.To)
}

// RetractedSpan returns the span of which a result says that all of its key's results there are removed.
func (r *Record) RetractedSpan() (span Span, ok bool) {
	text, ok := r.Header(HeaderRetracted)
	if !ok {
		return span, false
	}
	side := func(text string) *time.Time {
		if text == ".." {
			return nil
		}
		at, err := time.Parse(time.RFC3339, text)
		ok = ok && err == nil
		return &at
	}
	from, to, _ := strings.Cut(string(text), "/")
	span = Span{side(from), side(to)}
	return span, ok
}

// Retraction removes what a job has counted of one key in a span of event time. As a request, it reaches the key's
// owner through the shuffle. The owner completes it, and writes it to the job's list in the commit that ends the work.
type Retraction struct {
	// Request is the same for all keys of one call.
	Request string `json:"request"`
	Key     string `json:"key"`
	Span
	// It voids the records before these offsets, by partition, of the input with this id.
	TopicID string  `json:"topic_id"`
	Ends    []int64 `json:"ends"`

	// It is the owner's with this Number, counting from 1.
	Owner   int32     `json:"owner"`
	Number  int64     `json:"number"`
	Time    time.Time `json:"time"`
	Windows int64     `json:"windows"`
}

// Follows reports whether a record of the input came before the retraction.
func (r *Retraction) Follows(origin Origin) bool {
	return int(origin.Partition) < len(r.Ends) && origin.Offset < r.Ends[origin.Partition]
}

// Record is the retraction's form on a topic.
func (r *Retraction) Record(topic string, partition int32) Record {
	value, _ := json.Marshal(r) // it fails only for a year after 9999, which no request has
	return Record{Topic: topic, Partition: partition, Key: []byte(r.Key), Value: value, Headers: []Header{{HeaderRetraction, []byte("true")}}}
}

// Retraction returns nil if the record is none. No forwarded record can pass for one, as Forward drops the header.
func (r *Record) Retraction() *Retraction {
	if _, marked := r.Header(HeaderRetraction); !marked {
		return nil
	}
	retraction := new(Retraction)
	if json.Unmarshal(r.Value, retraction) != nil {
		return nil
	}
	return retraction
}
