package stream

import (
	"strconv"
	"strings"
)

// The headers that rekap reads and writes. Their values are text.
const (
	HeaderHeldBack        = "rekap-held-back"
	HeaderOriginTopic     = "rekap-origin-topic"
	HeaderOriginPartition = "rekap-origin-partition"
	HeaderOriginOffset    = "rekap-origin-offset"
	HeaderOriginTimestamp = "rekap-origin-timestamp"
	HeaderReason          = "rekap-reason"
	HeaderDetail          = "rekap-detail"
	HeaderDevice          = "rekap-device"
	HeaderTruncated       = "rekap-truncated"
	HeaderReplay          = "rekap-replay"
	HeaderRetraction      = "rekap-retraction"
	HeaderRetracted       = "rekap-retracted"
	HeaderCommit          = "rekap-commit"

	// HeaderUpdate marks a result that replaces earlier ones.
	HeaderUpdate = "rekap-update"
	// HeaderEvents is the number of events behind a summary's result. HeaderEventsField is the path of a field with that number.
	HeaderEvents      = "rekap-events"
	HeaderEventsField = "rekap-events-field"
	// HeaderRow identifies an imported row, and HeaderFile the file in which it stood.
	HeaderRow  = "rekap-row"
	HeaderFile = "rekap-file"

	// These stay on the topic of a shuffle.
	HeaderBundle   = "rekap-bundle"
	HeaderState    = "rekap-state"
	HeaderFrontier = "rekap-frontier"
	HeaderClose    = "rekap-close"
)

// The reasons for which a record is set aside. They are the values of HeaderReason.
const (
	ReasonInvalid  = "invalid"
	ReasonLate     = "late"
	ReasonRetired  = "retired"
	ReasonConflict = "conflict"

	// These are for a result that its topic would refuse, or that its format would alter.
	ReasonTooLarge = "too-large"
	ReasonKeyless  = "keyless"
	ReasonNotUTF8  = "not-utf8"
)

// MaxSetAsideBytes is the size of the largest record that is set aside whole.
const MaxSetAsideBytes = 8<<20 - 128<<10

// IsMarked reports whether a record has a header that says neither false nor 0.
func (r *Record) IsMarked(header string) bool {
	mark, marked := r.Header(header)
	return marked && string(mark) != "false" && string(mark) != "0"
}

var markValue = []byte("true")

// Mark returns the header that IsMarked looks for.
func Mark(header string) Header { return Header{header, markValue} }

// ResultHeaders are those of a summary's result. Field may be "".
func ResultHeaders(events int64, field string, isUpdate bool) []Header {
	headers := append(make([]Header, 0, 3), Header{HeaderEvents, strconv.AppendInt(nil, events, 10)})
	if field != "" {
		headers = append(headers, Header{HeaderEventsField, []byte(field)})
	}
	if isUpdate {
		headers = append(headers, Mark(HeaderUpdate))
	}
	return headers
}

// Origin is where a record was first read.
type Origin struct {
	Topic     string
	Partition int32
	Offset    int64
	TimeMs    int64
}

// Origin returns the record's own place.
func (r *Record) Origin() Origin {
	return Origin{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, TimeMs: r.TimeMs}
}

// ForwardedOrigin returns the origin that Forward put in the headers.
func (r *Record) ForwardedOrigin() (Origin, bool) {
	topic, ok := r.Header(HeaderOriginTopic)
	number := func(key string, bits int) int64 {
		text, _ := r.Header(key)
		n, err := strconv.ParseInt(string(text), 10, bits)
		ok = ok && err == nil
		return n
	}
	origin := Origin{
		Topic:     string(topic),
		Partition: int32(number(HeaderOriginPartition, 32)),
		Offset:    number(HeaderOriginOffset, 64),
		TimeMs:    number(HeaderOriginTimestamp, 64),
	}
	return origin, ok
}

// Forward copies a record to another topic, with its origin in headers. The copy
// is stamped with the present, because retention follows record timestamps and
// could delete an old one before it is read.
func Forward(r *Record, topic string, partition int32) Record {
	return withOrigin(r, r.Origin(), topic, partition)
}

func withOrigin(r *Record, origin Origin, topic string, partition int32) Record {
	headers := origin.AppendHeaders(ForwardedHeaders(make([]Header, 0, len(r.Headers)+8), r))
	return Record{Topic: topic, Partition: partition, Key: r.Key, Value: r.Value, Headers: headers}
}

// ForwardedHeaders appends those that a copy of the record keeps. Of rekap's own, they are the ones that an import sets.
func ForwardedHeaders(headers []Header, r *Record) []Header {
	for _, h := range r.Headers {
		if !strings.HasPrefix(h.Key, "rekap-") || h.Key == HeaderHeldBack || h.Key == HeaderRow || h.Key == HeaderFile {
			headers = append(headers, h)
		}
	}
	return headers
}

// AppendHeaders appends those that ForwardedOrigin reads.
func (o Origin) AppendHeaders(headers []Header) []Header {
	return append(headers,
		Header{HeaderOriginTopic, []byte(o.Topic)},
		Header{HeaderOriginPartition, strconv.AppendInt(nil, int64(o.Partition), 10)},
		Header{HeaderOriginOffset, strconv.AppendInt(nil, o.Offset, 10)},
		Header{HeaderOriginTimestamp, strconv.AppendInt(nil, o.TimeMs, 10)},
	)
}

// SetAside copies a record to a set-aside topic, with the reason in headers.
// Of one too large for that topic it keeps the start, and says so.
func SetAside(r *Record, origin Origin, topic, reason, detail string) Record {
	if size := r.Size(); size > MaxSetAsideBytes {
		const kept = MaxSetAsideBytes / 2
		cut := Record{Key: r.Key[:min(len(r.Key), kept)], Value: r.Value[:min(len(r.Value), kept)]}
		out := SetAside(&cut, origin, topic, reason, detail)
		out.Headers = append(out.Headers, Header{HeaderTruncated, strconv.AppendInt(nil, int64(size), 10)})
		return out
	}
	out := withOrigin(r, origin, topic, ByKey)
	out.Headers = append(out.Headers, Header{HeaderReason, []byte(reason)}, Header{HeaderDetail, []byte(detail)})
	return out
}
