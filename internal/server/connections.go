package server

import (
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/server/api"
)

const (
	// Past the limit, this many more connections are let in to be told so. Any further one is closed at once.
	maxSurplus = 128
	// A surplus connection is closed after this time, so that its client tries for a place again.
	surplusLife = 2 * time.Second
)

// ReasonTooManyConnections is that of the refusal on a surplus connection.
const ReasonTooManyConnections = "TOO_MANY_CONNECTIONS"

// connectionLimit leaves over a quarter of the file descriptors to the services, with both listeners full.
func connectionLimit() int { return min(maxConnections, openFilesLimit()/3) }

func tooManyConnections() error {
	limit, advice := connectionLimit(), "share connections, or use another instance"
	if limit < maxConnections {
		advice = "it has too few file descriptors for more, so " + raiseFilesAdvice
	}
	return api.Error(codes.ResourceExhausted, ReasonTooManyConnections, fmt.Sprintf("this instance has its limit of %d connections; %s", limit, advice))
}

// limitedListener never leaves a client waiting. The refusal itself is left to the
// server, because only that can speak TLS and the client's protocol.
type limitedListener struct {
	net.Listener
	places, surplus chan struct{}
	// open has each *admittedConn as a key.
	open sync.Map
}

func limitConnections(listener net.Listener) *limitedListener {
	limit := connectionLimit()
	return &limitedListener{Listener: listener, places: make(chan struct{}, limit), surplus: make(chan struct{}, min(maxSurplus, limit/8+1))}
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if admitted := l.takePlace(conn, l.places); admitted != nil {
			return admitted, nil
		}
		if admitted := l.takePlace(conn, l.surplus); admitted != nil {
			time.AfterFunc(surplusLife, func() { _ = admitted.Close() })
			return surplusConn{admitted}, nil
		}
		_ = conn.Close()
	}
}

// takePlace returns nil if none is free.
func (l *limitedListener) takePlace(conn net.Conn, places chan struct{}) *admittedConn {
	select {
	case places <- struct{}{}:
	default:
		return nil
	}
	admitted := &admittedConn{Conn: conn}
	admitted.leave = sync.OnceFunc(func() { l.open.Delete(admitted); <-places })
	l.open.Store(admitted, nil)
	return admitted
}

// closeSilent closes the connections that have sent nothing, and so have no call to finish.
func (l *limitedListener) closeSilent() {
	l.closeEach(func(c *admittedConn) bool { return !c.spoke.Load() })
}

func (l *limitedListener) closeAll() { l.closeEach(func(*admittedConn) bool { return true }) }

func (l *limitedListener) closeEach(selected func(*admittedConn) bool) {
	for key := range l.open.Range {
		if conn := key.(*admittedConn); selected(conn) {
			_ = conn.Close()
		}
	}
}

type admittedConn struct {
	net.Conn
	leave func()
	spoke atomic.Bool
}

func (c *admittedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if n > 0 {
		c.spoke.Store(true)
	}
	return n, err
}

func (c *admittedConn) Close() error {
	defer c.leave()
	return c.Conn.Close()
}

// surplusConn is known by the type of its address, which both servers pass on to their handlers.
type surplusConn struct{ net.Conn }

type surplusAddr struct{ net.Addr }

func (c surplusConn) LocalAddr() net.Addr { return surplusAddr{c.Conn.LocalAddr()} }

func (s *Server) refuseSurplusGRPC(service any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	caller, _ := peer.FromContext(stream.Context())
	if _, surplus := caller.LocalAddr.(surplusAddr); !surplus {
		return handle(service, stream)
	}
	refusal := Refusal{Call: call.FullMethod, Cause: tooManyConnections()}
	s.noteRefusal(stream.Context(), refusal)
	return refusal.Cause
}

func (s *Server) refuseSurplusHTTP(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, surplus := r.Context().Value(http.LocalAddrContextKey).(surplusAddr); !surplus {
			next.ServeHTTP(w, r)
			return
		}
		refusal := Refusal{Call: r.Method + " " + r.URL.Path, Cause: tooManyConnections()}
		s.noteRefusal(r.Context(), refusal)
		w.Header().Set("Connection", "close")
		w.Header().Set("Retry-After", "1")
		WriteJSON(w, http.StatusServiceUnavailable, status.Convert(refusal.Cause).Proto())
	})
}
