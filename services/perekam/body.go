package perekam

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func isGzip(body []byte) bool { return bytes.HasPrefix(body, []byte("\x1f\x8b")) }

// costOf reckons with the most events that a body could hold.
func costOf(body []byte) int64 {
	size := len(body)
	if isGzip(body) {
		size = server.MaxRequestBytes
	}
	return server.DecodedCost(size, size/len("0\n"))
}

// splitBody takes one envelope, an array or JSON Lines. The content decides, whatever the headers say.
// The events that come with an error serve only to tell whose request it was.
func splitBody(body []byte) ([]*rekapv1.Event, error) {
	text, err := unpack(body)
	text, size := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))), len(text)
	if size > server.MaxRequestBytes {
		return asOneEvent(text), server.ErrTooLarge
	}
	if err != nil {
		return asOneEvent(text), api.InvalidField("body", "is damaged or cut short (%v); send it again", err)
	}
	if len(text) == 0 {
		return nil, api.InvalidField("body", "is empty; send an envelope, an array of them or JSON Lines")
	}
	var events []*rekapv1.Event
	if text[0] == '[' {
		if events, err = splitArray(text); err != nil {
			return asOneEvent(text), api.InvalidField("body", "is not one JSON array: %q", err)
		}
	} else if events, err = splitValues(newDecoder(text), 0); err != nil {
		events = splitLines(text) // so that a broken line is refused alone
	}
	if len(events) > server.MaxRequestItems {
		return asOneEvent(text), server.ErrTooLarge
	}
	return events, nil
}

// asOneEvent returns the start of a body, in which event.Parse finds the first event's device.
func asOneEvent(text []byte) []*rekapv1.Event {
	return []*rekapv1.Event{{Envelope: string(bytes.TrimPrefix(text[:min(len(text), event.MaxBytes)], []byte("[")))}}
}

func unpack(body []byte) ([]byte, error) {
	if !isGzip(body) {
		return body, nil
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(unpacked, server.MaxRequestBytes+1))
}

// newDecoder only finds where values end. Their errors are for each event's own result.
func newDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func splitArray(text []byte) ([]*rekapv1.Event, error) {
	decoder := newDecoder(text)
	_, _ = decoder.ReadToken() // the bracket that the caller saw
	events, err := splitValues(decoder, ']')
	if err != nil || len(events) > server.MaxRequestItems {
		return events, err
	}
	if _, err := decoder.ReadToken(); err != nil {
		return nil, err
	}
	if decoder.InputOffset() < int64(len(text)) {
		return nil, errors.New("text follows the closing bracket")
	}
	return events, nil
}

// splitValues reads up to a closing token or the end, and stops one past the most that a batch may have.
func splitValues(decoder *jsontext.Decoder, closing jsontext.Kind) (events []*rekapv1.Event, _ error) {
	for len(events) <= server.MaxRequestItems && (closing == 0 || decoder.PeekKind() != closing) {
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		events = append(events, &rekapv1.Event{Envelope: string(value)})
	}
	return events, nil
}

func splitLines(text []byte) (events []*rekapv1.Event) {
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		if len(line) > 0 && len(events) <= server.MaxRequestItems {
			events = append(events, &rekapv1.Event{Envelope: string(line)})
		}
	}
	return events
}
