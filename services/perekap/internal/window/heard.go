package window

import (
	"time"

	"github.com/rekap/rekap/pkg/event"
)

// Heard is a device's last sign of life.
type Heard struct {
	Latest event.Summary
	At     time.Time
	// Temperature is that of the newest event, or nil if it is not known.
	Temperature *event.Temperature
	// Ahead means that the device dated its events in the future, so At is too late. ReadArrival knows better.
	Ahead bool
}

// ReadHeard decodes the value under a ListedKey.
func (s *Settings) ReadHeard(key string, data []byte) (Heard, error) {
	k, err := decodeAs[*keyState](key, data, decodeKeyState)
	if err != nil {
		return Heard{}, err
	}
	heard := Heard{Latest: summaryOf(k.key, s.start(k.latestNumber), &k.latest), At: k.latest.lastEventAt, Ahead: k.latestAhead}
	if f, ok := k.latest.figures.(*temperatures); ok && f.hasLast {
		heard.Temperature = &f.last
	}
	return heard, nil
}

// ReadArrival returns when the last event of the window under a WindowKey arrived.
func ReadArrival(key string, data []byte) (time.Time, error) {
	value, err := decodeWindow(key, data)
	if err != nil {
		return time.Time{}, err
	}
	w, _ := value.(*window)
	return time.UnixMilli(w.arrivalMs).UTC(), nil
}
