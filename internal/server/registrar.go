package server

import (
	"slices"

	"google.golang.org/grpc"
)

// registrar puts one chain of stream interceptors before every method. gRPC's own unary interceptors
// run only once the whole request is received and decoded, and its stream interceptors skip unary methods.
type registrar struct {
	*grpc.Server
	chain []grpc.StreamServerInterceptor
}

func (r registrar) RegisterService(service *grpc.ServiceDesc, handler any) {
	intercepted := *service
	intercepted.Methods, intercepted.Streams = nil, slices.Clone(service.Streams)
	for _, method := range service.Methods {
		intercepted.Streams = append(intercepted.Streams, asStream(method))
	}
	for i, method := range intercepted.Streams {
		call := &grpc.StreamServerInfo{
			FullMethod: "/" + service.ServiceName + "/" + method.StreamName, IsClientStream: method.ClientStreams, IsServerStream: method.ServerStreams,
		}
		for _, interceptor := range slices.Backward(r.chain) {
			next := intercepted.Streams[i].Handler
			intercepted.Streams[i].Handler = func(handler any, stream grpc.ServerStream) error { return interceptor(handler, stream, call, next) }
		}
	}
	r.Server.RegisterService(&intercepted, handler)
}

// asStream returns a stream of one message each way, which is the same on the wire.
func asStream(method grpc.MethodDesc) grpc.StreamDesc {
	return grpc.StreamDesc{
		StreamName: method.MethodName,
		Handler: func(handler any, stream grpc.ServerStream) error {
			response, err := method.Handler(handler, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(response)
		},
	}
}
