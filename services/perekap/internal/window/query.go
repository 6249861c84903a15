package window

import (
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/pkg/event"
)

// ListedKey is that of the state under which a key is listed.
func ListedKey(key string) string { return string(appendKey(nil, keyStatePrefix, key)) }

// KeyOfListed is the inverse of ListedKey.
func KeyOfListed(listed string) string { return listed[1:] }

// WindowKey is the key of the device's window that contains an instant.
func (s *Settings) WindowKey(device string, within time.Time) string {
	return string(appendKey(nil, windowPrefix, device, s.number(within.UnixMilli())))
}

// ListedKeyOf returns the key of the state in whose value a window may be embedded.
func ListedKeyOf(windowKey string) string { return ListedKey(groupKeyIn(windowKey)) }

// ReadWindow decodes the value under a WindowKey.
func (s *Settings) ReadWindow(key string, data []byte) (event.Summary, error) {
	w, err := decodeAs[*window](key, data, decodeWindow)
	if err != nil {
		return event.Summary{}, err
	}
	return summaryOf(w.key, s.start(w.number), &w.totals), nil
}

// RowAt returns a key's row for the last window that contains an instant. It has no events if there is none, or it is yet to be written.
func (s *Settings) RowAt(state stream.View, key string, at time.Time) summary.Row {
	l := New(s, 0)
	k := l.loadKey(state, key)
	if s.gapMs == 0 {
		return s.visibleRow(l.loadWindow(state, k, s.NumberOf(at)))
	}
	l.findSessions(state, k, at.UnixMilli())
	if len(l.targets) == 0 || l.targets[0].number > at.UnixMilli() {
		return summary.Row{}
	}
	return s.visibleRow(l.targets[0].window)
}

// LatestRows returns the newest row of each of the keys that has one.
func (s *Settings) LatestRows(state stream.View, keys []string) (rows []summary.Row) {
	l := New(s, 0)
	latest := func(k *keyState) int64 {
		switch {
		case s.totals:
			return totalNumber
		case s.final:
			return k.lastWritten
		default:
			return k.latestNumber
		}
	}
	for _, key := range keys {
		if k := stream.Peek[*keyState](state, l.keyStateKey(key), decodeKeyState); k != nil {
			l.peekWindow(state, k, latest(k))
		}
	}
	for _, key := range keys {
		k := l.loadKey(state, key)
		if row := s.visibleRow(l.loadWindow(state, k, latest(k))); row.Events > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

func (s *Settings) visibleRow(w *window) summary.Row {
	if w == nil || s.final && !w.written {
		return summary.Row{}
	}
	return s.row(w.key, w.number, &w.totals)
}
