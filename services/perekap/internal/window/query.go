package window

import (
	"time"

	"github.com/rekap/rekap/pkg/event"
)

// DeviceKey is the listed key under which a device's latest summary is kept.
func DeviceKey(device string) string { return string(appendKey(nil, devicePrefix, device)) }

// DeviceOf is the inverse of DeviceKey.
func DeviceOf(key string) string { return key[1:] }

// WindowKey is the key of the device's window that contains an instant.
func (s *Settings) WindowKey(device string, within time.Time) string {
	return string(appendKey(nil, windowPrefix, device, s.number(within.UnixMilli())))
}

// DeviceKeyOf returns the key of the device in whose value a window may be embedded.
func DeviceKeyOf(windowKey string) string {
	device, _ := splitWindowKey(windowKey)
	return DeviceKey(device)
}

// ReadWindow decodes the value under a WindowKey.
func (s *Settings) ReadWindow(key string, data []byte) (event.Summary, error) {
	value, err := decodeWindow(key, data)
	if err != nil {
		return event.Summary{}, err
	}
	w, _ := value.(*window)
	return s.summary(w.device, w.number, &w.totals), nil
}
