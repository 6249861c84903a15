package server

import (
	"context"
	"net/http"

	"google.golang.org/grpc"
)

// These tell the services of the calls on surplus connections, which are about to be refused.

func (s *Server) noteOverLimit(ctx context.Context, call string, request any) {
	for i := range s.services {
		if hear := s.services[i].OverLimit; hear != nil {
			hear(ctx, call, request)
		}
	}
}

func (s *Server) noteSurplusGRPC() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if isSurplusCall(ctx) {
				s.noteOverLimit(ctx, info.FullMethod, request)
			}
			return handle(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if isSurplusCall(stream.Context()) {
				s.noteOverLimit(stream.Context(), info.FullMethod, nil)
			}
			return handle(service, stream)
		}),
	}
}

func (s *Server) noteSurplusHTTP(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, surplus := r.Context().Value(http.LocalAddrContextKey).(surplusAddr); surplus {
			s.noteOverLimit(r.Context(), r.Method+" "+r.URL.Path, nil)
		}
		next.ServeHTTP(w, r)
	})
}
