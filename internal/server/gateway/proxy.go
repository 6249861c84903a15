package gateway

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/telemetry"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// A silent address must cost less than the 5 s that the caller itself waits for a status.
const statusTimeout = 4 * time.Second

var forwarded = []*grpc.ServiceDesc{
	&rekapv1.IngestService_ServiceDesc, &rekapv1.SummaryService_ServiceDesc, &rekapv1.HistoryService_ServiceDesc,
	&rekapv1.JoinService_ServiceDesc, &rekapv1.SetAsideService_ServiceDesc, &rekapv1.CheckService_ServiceDesc,
	&rekapv1.JobService_ServiceDesc, &rekapv1.RowService_ServiceDesc, &rekapv1.ImportService_ServiceDesc,
}

// Proxy offers all services at one gRPC address.
type Proxy struct {
	Services *client.Client
	// QueriesOnly is for a process that has credentials of its own, and admits anybody: it lends them only for reading.
	QueriesOnly bool
}

// Companions pass each call on to the address that has its service.
func (p Proxy) Companions() (companions []server.Companion) {
	for _, service := range forwarded {
		proxied := &grpc.ServiceDesc{ServiceName: service.ServiceName, Metadata: service.Metadata}
		for _, unary := range service.Methods {
			m := describe("/" + service.ServiceName + "/" + unary.MethodName)
			handler := func(_ any, call grpc.ServerStream) error { return p.forwardUnary(m, call) }
			proxied.Streams = append(proxied.Streams, grpc.StreamDesc{StreamName: unary.MethodName, Handler: handler})
		}
		for _, streaming := range service.Streams {
			m := describe("/" + service.ServiceName + "/" + streaming.StreamName)
			streaming.Handler = func(_ any, call grpc.ServerStream) error { return p.forwardStream(m, &streaming, call) }
			proxied.Streams = append(proxied.Streams, streaming)
		}
		companions = append(companions, server.Companion{API: proxied})
	}
	return companions
}

// Status returns that of every address, as the caller.
func (p Proxy) Status(ctx context.Context) ([]*rekapv1.ServiceStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	return statusOfAll(asCaller(ctx), p.Services)
}

// asCaller makes calls with the caller's token, so that the services decide what it may do.
func asCaller(ctx context.Context) context.Context {
	for _, token := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", token)
	}
	return telemetry.PassTrace(ctx)
}

func (p Proxy) admit(m method) error {
	if p.QueriesOnly && !server.IsQuery(m.name) {
		return api.Error(codes.PermissionDenied, "WRONG_KIND", "this `rekap web` has credentials of its own and admits anybody, so it passes on only queries; "+
			"give it tokens for its callers (--write-token, --admin-token), or call the service's own address")
	}
	return nil
}

func (p Proxy) forwardUnary(m method, call grpc.ServerStream) error {
	request, response := m.request.New().Interface(), m.response.New().Interface()
	if err := p.admit(m); err != nil {
		return err
	}
	if err := call.RecvMsg(request); err != nil {
		return err
	}
	if err := p.Services.Conn().Invoke(asCaller(call.Context()), m.name, request, response); err != nil {
		return err
	}
	return call.SendMsg(response)
}

func (p Proxy) forwardStream(m method, kind *grpc.StreamDesc, call grpc.ServerStream) error {
	if err := p.admit(m); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(asCaller(call.Context()))
	defer cancel(nil)
	upstream, err := p.Services.Conn().NewStream(ctx, kind, m.name)
	if err != nil {
		return err
	}
	go func() {
		if err := forwardRequests(m, kind, call, upstream); err != nil {
			cancel(refusedRequest{err})
		}
	}()
	for err == nil {
		response := m.response.New().Interface()
		if err = upstream.RecvMsg(response); err == nil {
			err = call.SendMsg(response)
		}
	}
	if refused, ok := errors.AsType[refusedRequest](context.Cause(ctx)); ok {
		return refused.error
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// refusedRequest is an error of reading from the caller, which goes before what it causes upstream.
type refusedRequest struct{ error }

func forwardRequests(m method, kind *grpc.StreamDesc, call grpc.ServerStream, upstream grpc.ClientStream) error {
	for more := true; more; more = kind.ClientStreams {
		request := m.request.New().Interface()
		if err := call.RecvMsg(request); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if upstream.SendMsg(request) != nil {
			break // RecvMsg has the cause
		}
	}
	return upstream.CloseSend()
}
