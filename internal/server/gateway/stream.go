package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/rekap/rekap/internal/server/api"
)

// stream writes a line for each message. A stream that fails before its first is refused like any other call.
func (g *gateway) stream(w http.ResponseWriter, r *http.Request, m method, request proto.Message) error {
	ctx, cancel := g.untilStop(r.Context())
	defer cancel()
	call, err := g.services.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, m.name)
	if err != nil {
		return err
	}
	if err := call.SendMsg(request); err != nil && !errors.Is(err, io.EOF) { // after EOF, RecvMsg has the cause
		return err
	}
	receive := func() (proto.Message, error) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // HTTP/2 would end a quiet stream at the last deadline
		response := m.response.New().Interface()
		err := call.RecvMsg(response)
		if err != nil && g.serving.Err() != nil {
			err = api.Error(codes.Unavailable, "STOPPING", "the server is stopping; connect again")
		}
		return response, err
	}
	first, err := receive()
	if err != nil || r.Method == http.MethodHead {
		return err
	}
	runtime.ForwardResponseStream(ctx, g.settings, marshaler, w, r, func() (next proto.Message, err error) {
		next, first = first, nil
		if next != nil {
			return next, nil
		}
		return receive()
	}, g.settings.GetForwardResponseOptions()...)
	return nil
}

// untilStop ends a request's context when its server begins to stop, which would otherwise wait for the stream.
func (g *gateway) untilStop(ctx context.Context) (context.Context, context.CancelFunc) {
	if server, ok := ctx.Value(http.ServerContextKey).(*http.Server); ok {
		g.hookStop.Do(func() { server.RegisterOnShutdown(g.stop) })
	}
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(g.serving, cancel)
	return ctx, func() { unhook(); cancel() }
}
