package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/api"
)

const (
	// Past the limit, this many more connections are let in to be told so. Any further one is closed at once.
	maxSurplus = 128
	// A surplus connection is closed after this time, so that its client tries for a place again.
	surplusLife = 2 * time.Second
)

var errTooManyConnections = api.Error(codes.ResourceExhausted, "TOO_MANY_CONNECTIONS", fmt.Sprintf(
	"this instance has its limit of %d connections; share connections, or use another instance", maxConnections))

// limitedListener never leaves a client waiting. The refusal itself is left to the
// server, because only that can speak TLS and the client's protocol.
type limitedListener struct {
	net.Listener
	places, surplus chan struct{}
}

func limitConnections(listener net.Listener) net.Listener {
	return &limitedListener{listener, make(chan struct{}, maxConnections), make(chan struct{}, maxSurplus)}
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if admitted := takePlace(conn, l.places); admitted != nil {
			return admitted, nil
		}
		if admitted := takePlace(conn, l.surplus); admitted != nil {
			time.AfterFunc(surplusLife, func() { _ = admitted.Close() })
			return surplusConn{admitted}, nil
		}
		_ = conn.Close()
	}
}

// takePlace returns nil if none is free.
func takePlace(conn net.Conn, places chan struct{}) net.Conn {
	select {
	case places <- struct{}{}:
		return admittedConn{conn, sync.OnceFunc(func() { <-places })}
	default:
		return nil
	}
}

type admittedConn struct {
	net.Conn
	leave func()
}

func (c admittedConn) Close() error {
	defer c.leave()
	return c.Conn.Close()
}

// surplusConn is known by the type of its address, which both servers pass on to their handlers.
type surplusConn struct{ net.Conn }

type surplusAddr struct{ net.Addr }

func (c surplusConn) LocalAddr() net.Addr { return surplusAddr{c.Conn.LocalAddr()} }

func isSurplusCall(ctx context.Context) (surplus bool) {
	if caller, ok := peer.FromContext(ctx); ok {
		_, surplus = caller.LocalAddr.(surplusAddr)
	}
	return surplus
}

func refuseSurplusGRPC() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if isSurplusCall(ctx) {
				return nil, errTooManyConnections
			}
			return handle(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if isSurplusCall(stream.Context()) {
				return errTooManyConnections
			}
			return handle(service, stream)
		}),
	}
}

func refuseSurplusHTTP(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, surplus := r.Context().Value(http.LocalAddrContextKey).(surplusAddr); !surplus {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close")
		w.Header().Set("Retry-After", "1")
		WriteJSON(w, http.StatusServiceUnavailable, status.Convert(errTooManyConnections).Proto())
	})
}
