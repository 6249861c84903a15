package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/server/api"
)

var errStopping = api.Error(codes.Unavailable, "STOPPING", "the server is stopping; connect again")

// endStreamsWith ends each stream's context when serving ends; a watch would otherwise never finish.
func endStreamsWith(serving context.Context) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		if !call.IsClientStream && !call.IsServerStream { // it finishes by itself
			return handle(service, stream)
		}
		return handleUntil(serving, errStopping, service, stream, handle)
	}
}

// handleUntil ends a stream's context with limit, and then fails the stream with cause.
func handleUntil(limit context.Context, cause error, service any, stream grpc.ServerStream, handle grpc.StreamHandler) error {
	ctx, release := endWith(stream.Context(), limit)
	defer release()
	err := handle(service, streamWithContext{stream, ctx})
	if err != nil && limit.Err() != nil {
		return cause
	}
	return err
}

// endWith returns a child of ctx that also ends with limit.
func endWith(ctx, limit context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(limit, cancel)
	return ctx, func() { unhook(); cancel() }
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }
