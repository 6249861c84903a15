package server

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// A refused request's body is waited for this long.
const refusedBodyTimeout = 5 * time.Second

// guardGRPC must come before any interceptor that does work for a call.
func (a *Access) guardGRPC() []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, call *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if err := a.admitRPC(ctx, call.FullMethod); err != nil {
				return nil, err
			}
			return handle(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if err := a.admitRPC(stream.Context(), call.FullMethod); err != nil {
				return err
			}
			return handle(service, stream)
		}),
	}
	if a.tls != nil {
		options = append(options, grpc.Creds(exceptOnPipe{credentials.NewTLS(a.tls)}))
	}
	return options
}

func (a *Access) admitRPC(ctx context.Context, fullMethod string) error {
	needed := neededForRPC(fullMethod)
	var connection *tls.ConnectionState
	if caller, ok := peer.FromContext(ctx); ok {
		if isPipe(caller.Addr) && needed&pipeRights != 0 {
			return nil
		}
		if info, ok := caller.AuthInfo.(credentials.TLSInfo); ok {
			connection = &info.State
		}
	}
	var authorization string
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		authorization = values[0]
	}
	return a.admit(needed, authorization, connection)
}

func (a *Access) guardHTTP(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		needed := neededForRoute(r)
		err := refuseWebPages(r, needed, a.Guarded())
		if err == nil {
			err = a.admit(needed, r.Header.Get("Authorization"), r.TLS)
		}
		if err != nil {
			writeRefusal(w, r, status.Convert(err))
			return
		}
		routes.ServeHTTP(w, r)
	})
}

// writeRefusal answers in the form of the other errors of the API that was called.
func writeRefusal(w http.ResponseWriter, r *http.Request, refusal *status.Status) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(refusedBodyTimeout)) // our server supports it
	code := http.StatusForbidden
	if refusal.Code() == codes.Unauthenticated {
		code = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Bearer realm="rekap"`)
	}
	if !strings.HasPrefix(r.URL.Path, "/connector") {
		WriteJSON(w, code, refusal.Proto())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(map[string]any{"error_code": code, "message": refusal.Message()}) // it fails only if the client has gone
}
