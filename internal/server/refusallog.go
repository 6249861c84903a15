package server

import (
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/status"
)

const refusalsLoggedPerMinute = 10

// refusalLog reports refused credentials at a bounded rate, since anyone can cause them.
type refusalLog struct {
	log *slog.Logger

	mu               sync.Mutex
	minuteEnds       time.Time
	logged, unlogged int
}

func (r *refusalLog) note(caller, call string, refusal error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := time.Now(); now.After(r.minuteEnds) {
		r.minuteEnds, r.logged = now.Add(time.Minute), 0
	}
	if r.logged < refusalsLoggedPerMinute {
		r.logged++
		const maxCallBytes = 200
		r.log.Warn("rejected a token", "caller", caller, "call", call[:min(len(call), maxCallBytes)], "cause", status.Convert(refusal).Message())
		return
	}
	r.unlogged++
	if r.unlogged == 1 {
		time.AfterFunc(time.Until(r.minuteEnds), r.logTheRest)
	}
}

func (r *refusalLog) logTheRest() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log.Warn("rejected more tokens in the last minute", "count", r.unlogged)
	r.unlogged = 0
}
