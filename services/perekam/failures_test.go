package perekam

import (
	"errors"
	"log/slog"
	"testing"
	"time"
)

func TestFailingWritesShowInHealthForAsLongAsTheirCauseIsKnownToLast(t *testing.T) {
	denied := errors.New("denied")
	for name, c := range map[string]struct {
		cause error
		lasts bool
	}{"a broker's error": {denied, false}, "a topic's limit": {overLimitError{denied}, true}} {
		f, now := failures{log: slog.New(slog.DiscardHandler)}, time.Now()
		expect := func(when string, at time.Time, unhealthy bool) {
			t.Helper()
			if err := f.lasting(at); (err != nil) != unhealthy {
				t.Errorf("%s, %s: health says %v", name, when, err)
			}
		}
		f.note(false, c.cause, now)
		expect("after one failure", now.Add(lastingFailure), false)
		now = now.Add(lastingFailure)
		f.note(false, c.cause, now)
		expect("after a second", now, true)
		expect("after an hour without events", now.Add(time.Hour), c.lasts)
		f.note(true, nil, now)
		expect("after a success", now, false)
	}
}
