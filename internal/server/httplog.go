package server

import (
	"log/slog"
	"strings"
)

// httpLog takes what net/http has to say.
type httpLog struct{ log *slog.Logger }

func (h httpLog) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	// Anyone can cause a failed handshake, and a load balancer's port check does so every few seconds.
	if strings.HasPrefix(text, "http: TLS handshake error") {
		h.log.Debug("HTTP", "cause", text)
	} else {
		h.log.Warn("HTTP", "cause", text)
	}
	return len(line), nil
}
