package server

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/server/api"
)

var errTokenWithdrawn = api.Error(codes.Unauthenticated, "UNKNOWN_TOKEN", "the token was withdrawn; connect again with one of this server's")

// guardGRPC must come before any interceptor that does work for a call.
func (a *Access) guardGRPC(service any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	valid, err := a.admitRPC(stream.Context(), call.FullMethod)
	if err != nil {
		return err
	}
	return handleUntil(valid, errTokenWithdrawn, service, stream, handle)
}

func (a *Access) admitRPC(ctx context.Context, fullMethod string) (valid context.Context, err error) {
	needed, c := neededForRPC(fullMethod), caller{call: fullMethod}
	if remote, ok := peer.FromContext(ctx); ok {
		if isPipe(remote.Addr) && needed&pipeRights != 0 {
			return context.Background(), nil
		}
		c.address = remote.Addr.String()
		if info, ok := remote.AuthInfo.(credentials.TLSInfo); ok {
			c.connection = &info.State
		}
	}
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		c.authorization = values[0]
	}
	return a.admit(needed, c)
}

func (a *Access) guardHTTP(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		needed := neededForRoute(r)
		if err := a.refuseWebPages(r, needed); err != nil {
			writeRefusal(w, r, status.Convert(err))
			return
		}
		valid, err := a.admit(needed, caller{r.RemoteAddr, r.Method + " " + r.URL.Path, r.Header.Get("Authorization"), r.TLS})
		if err != nil {
			writeRefusal(w, r, status.Convert(err))
			return
		}
		ctx, release := endWith(r.Context(), valid)
		defer release()
		serveCopy(routes, w, r.WithContext(ctx), r)
	})
}

// writeRefusal answers in the form of the other errors of the API that was called.
func writeRefusal(w http.ResponseWriter, r *http.Request, refusal *status.Status) {
	code := http.StatusForbidden
	if refusal.Code() == codes.Unauthenticated {
		code = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Bearer realm="rekap"`)
	}
	if !strings.HasPrefix(r.URL.Path, "/connector") {
		WriteJSON(w, code, refusal.Proto())
		return
	}
	body, _ := json.Marshal(map[string]any{"error_code": code, "message": refusal.Message()}) // a number and a string always marshal
	writeLine(w, code, body)
}
