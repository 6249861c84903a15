package join

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/services/joiner/internal/diagnose"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// headerSide says which side an unmatched record came from.
const headerSide = "rekap-side"

// Limits are the settings by which an output topic refuses records.
type Limits struct {
	RecordBytes int
	Compacted   bool
}

// Pair is the two values of a result, by side. An absent one is nil.
type Pair [2][]byte

// UnpackPair reads a result that was written under Settings.RawPairs.
func UnpackPair(data []byte) Pair {
	u := stream.Unpacker{Data: data}
	return Pair{u.Bytes(), u.Bytes()}
}

// Pipe returns the result as left|right.
func (p Pair) Pipe() []byte {
	result := make([]byte, 0, len(p[spec.Left])+len(p[spec.Right])+9)
	return appendPlain(append(appendPlain(result, p[spec.Left]), '|'), p[spec.Right])
}

// Decoded turns values with Schema Registry's framing into JSON. If that fails, it names the side.
func (p Pair) Decoded(schemas serde.Schemas) (Pair, spec.Side, error) {
	for _, side := range spec.Sides {
		decoded, err := serde.AsJSON(schemas, p[side])
		if stream.Abort(serde.AsOutage(err)); err != nil {
			return p, side, err
		}
		p[side] = decoded
	}
	return p, spec.Left, nil
}

// JSON returns the result as an object. It alters a value that is not UTF-8.
func (p Pair) JSON() []byte {
	result := make([]byte, 0, len(p[spec.Left])+len(p[spec.Right])+28)
	result = appendJSON(append(result, `{"left":`...), p[spec.Left])
	return append(appendJSON(append(result, `,"right":`...), p[spec.Right]), '}')
}

func appendPlain(buf, value []byte) []byte {
	if value == nil {
		return append(buf, "null"...)
	}
	return append(buf, value...)
}

// appendJSON embeds a value that is JSON, and makes a string of any other.
func appendJSON(buf, value []byte) []byte {
	if value == nil || json.Valid(value) {
		return appendPlain(buf, bytes.TrimSpace(value))
	}
	buf, _ = jsontext.AppendQuote(buf, value) // invalid UTF-8 becomes U+FFFD
	return buf
}

// Refusal is why an output cannot be written. It is zero for one that can.
type Refusal struct{ Reason, Detail string }

// Result returns a pair's record, without a timestamp. If JSON cannot hold the pair, the record has it as left|right.
func (s *Settings) Result(key []byte, pair Pair, isHeldBack bool) (stream.Record, Refusal) {
	r := stream.Record{Topic: s.OutTopic, Partition: stream.ByKey, Key: key, Headers: s.headers(isHeldBack)}
	if s.RawPairs {
		r.Value = stream.PackBytes(stream.PackBytes(nil, pair[spec.Left]), pair[spec.Right])
		return r, Refusal{}
	}
	if !s.JSON {
		r.Value = pair.Pipe()
		return r, s.refusal(&r)
	}
	decoded, side, err := pair.Decoded(s.Schemas)
	if err != nil {
		r.Value = pair.Pipe()
		return r, Refusal{stream.ReasonNotUTF8, fmt.Sprintf("a value on %s %v; out.format: pipe passes any bytes through", s.Inputs[side].Topic, err)}
	}
	for _, side := range spec.Sides {
		if !utf8.Valid(decoded[side]) {
			r.Value = pair.Pipe()
			return r, Refusal{stream.ReasonNotUTF8, fmt.Sprintf("a value on %s is not UTF-8, so JSON cannot hold it; "+
				"out.format: pipe passes any bytes through", s.Inputs[side].Topic)}
		}
	}
	r.Value = decoded.JSON()
	return r, s.refusal(&r)
}

// headers tell a summary that reads the results how to take them.
func (s *Settings) headers(isHeldBack bool) []stream.Header {
	switch {
	case s.Kind == spec.TableTable:
		return []stream.Header{stream.Mark(stream.HeaderUpdate)}
	case isHeldBack:
		return []stream.Header{stream.Mark(stream.HeaderHeldBack)}
	default:
		return nil
	}
}

// refusal foresees what would make the broker refuse every commit.
func (s *Settings) refusal(r *stream.Record) Refusal {
	switch limits := s.Limits(r.Topic); {
	case r.Key == nil && limits.Compacted:
		return Refusal{stream.ReasonKeyless, r.Topic + " is compacted, so it refuses a record without a key; give the inputs keys, or it cleanup.policy=delete"}
	case r.Size() > limits.RecordBytes:
		return Refusal{stream.ReasonTooLarge, fmt.Sprintf("the record has %d bytes, more than %s takes; raise its max.message.bytes", r.Size(), r.Topic)}
	default:
		return Refusal{}
	}
}

// emitResult writes two records as one. The partner may be nil.
func (l *Logic) emitResult(tx stream.Tx, key []byte, own, partner *timed.Item) {
	var pair Pair
	pair[own.Lane] = own.Value
	if partner != nil {
		pair[partner.Lane] = partner.Value
	}
	r, refusal := l.Result(key, pair, own.HeldBack || partner != nil && partner.HeldBack)
	r.TimeMs = outputTimeMs(tx.NowMs(), own, partner)
	l.emit(tx, r, refusal)
}

func (l *Logic) emitTombstone(tx stream.Tx, key []byte, own, partner *timed.Item) {
	r := stream.Record{Topic: l.OutTopic, Partition: stream.ByKey, Key: key, TimeMs: outputTimeMs(tx.NowMs(), own, partner), Headers: l.headers(false)}
	l.emit(tx, r, l.refusal(&r))
}

func (l *Logic) emitUnmatched(tx stream.Tx, key []byte, it *timed.Item) {
	if l.UnmatchedTopic == "" {
		return
	}
	r := stream.Record{
		Topic: l.UnmatchedTopic, Partition: stream.ByKey, Key: key, Value: it.Value, TimeMs: outputTimeMs(tx.NowMs(), it, nil),
		Headers: append(l.headers(it.HeldBack), stream.Header{Key: headerSide, Value: []byte(sideOf(it).String())}),
	}
	l.emit(tx, r, l.refusal(&r))
}

// outputTimeMs is the larger record timestamp, if the broker will take that.
func outputTimeMs(nowMs int64, own, partner *timed.Item) int64 {
	timeMs := own.Number
	if partner != nil {
		timeMs = max(timeMs, partner.Number)
	}
	if timeMs < 0 || timeMs > nowMs+stream.MaxClockLeadMs {
		return nowMs
	}
	return max(timeMs, 1) // the Kafka client would take 0 for the present
}

func (l *Logic) emit(tx stream.Tx, r stream.Record, refusal Refusal) {
	if refusal.Reason != "" {
		origin := stream.Origin{Topic: r.Topic, Partition: -1, Offset: -1, TimeMs: r.TimeMs}
		tx.Emit(stream.SetAside(&r, origin, l.SetAsideTopic, refusal.Reason, refusal.Detail))
		l.ledger.Unwritten++
		l.ledger.LastFault = refusal.Detail
		return
	}
	if r.Topic == l.OutTopic {
		l.ledger.Results++
	}
	tx.Emit(r)
}

// setAside is for an input record that cannot be used.
func (l *Logic) setAside(tx stream.Tx, e *Entry, fault error) {
	tx.Emit(stream.SetAside(e.Record, e.Record.Origin(), l.SetAsideTopic, stream.ReasonInvalid, fault.Error()))
	l.ledger.Sides[e.Side].SetAside++
	l.ledger.Evidence.Sides[e.Side].SetAside++
	l.ledger.LastFault = fault.Error()
}

// copyLate keeps a copy of an input record that may have missed partners. NeededMs is the grace or history that would have covered it.
func (l *Logic) copyLate(tx stream.Tx, side spec.Side, r *stream.Record, neededMs int64) {
	setting := "grace"
	if l.Kind != spec.StreamStream {
		setting = "versioned"
	}
	detail := fmt.Sprintf("the record came after its partners' time had passed; %s: %s would have covered it", setting, diagnose.Span(neededMs))
	tx.Emit(stream.SetAside(r, r.Origin(), l.SetAsideTopic, stream.ReasonLate, detail))
	l.ledger.Sides[side].Late++
	l.ledger.Evidence.Late(neededMs, tx.NowMs())
}
