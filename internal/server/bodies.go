package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// Of a body that was refused, this much is read and dropped, as long as each MiB comes in time.
const maxDrainedMiB, drainedMiBTimeout = 256, 5 * time.Second

// ReadBody reads a request's body within the server's budget, and holds the room that cost asks for
// until Release. With an error, it returns the start that has arrived.
func ReadBody(w http.ResponseWriter, r *http.Request, cost func(body []byte) int64) ([]byte, error) {
	own, ok := r.Context().Value(shareKey{}).(*share)
	if !ok {
		return nil, errors.New("the request did not come through a Server")
	}
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(uploadTimeout)) // our server supports it
	data, err := own.receive(r.Context(), r.Body, r.ContentLength, func(body []byte) (int64, error) { return cost(body), nil })
	if err == nil { // a deadline that passed while the handler works would end the request's context
		_ = controller.SetReadDeadline(time.Time{})
	}
	return data, asStatus(err)
}

// handleBodies gives each request its share of the budget, and drains a body that its handler has left. Closing
// the connection instead would give a reset, and not the answer, to a client that sends all before it reads.
func (s *Server) handleBodies(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		own, body := &share{budget: s.budget}, &watchedBody{ReadCloser: r.Body, left: r.ContentLength}
		inner := r.WithContext(context.WithValue(r.Context(), shareKey{}, own))
		inner.Body = body
		controller := http.NewResponseController(w)
		if r.ContentLength != 0 {
			_ = controller.EnableFullDuplex() // otherwise the answer would wait for the body; HTTP/2 needs no full duplex
		}
		serveCopy(next, w, inner, r)
		own.hold(nil)
		if body.isRead() || controller.Flush() != nil {
			return
		}
		for range maxDrainedMiB {
			_ = controller.SetReadDeadline(time.Now().Add(drainedMiBTimeout))
			if _, err := io.CopyN(io.Discard, body.ReadCloser, 1<<20); err != nil {
				return
			}
		}
	})
}

// serveCopy passes the matched route back to the original request, from which telemetry takes it.
func serveCopy(next http.Handler, w http.ResponseWriter, copied, original *http.Request) {
	next.ServeHTTP(w, copied)
	original.Pattern = copied.Pattern
}

// watchedBody knows whether it was read to its end.
type watchedBody struct {
	io.ReadCloser
	mu sync.Mutex
	// left is negative while it is not known.
	left int64
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.left -= int64(n)
	switch {
	case errors.Is(err, io.EOF):
		b.left = 0
	case errors.Is(err, io.ErrUnexpectedEOF): // a reader of chunks would take that for the end
		err = errors.New("the connection ended within the body")
	}
	return n, err
}

func (b *watchedBody) isRead() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.left == 0
}
