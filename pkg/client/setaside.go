package client

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// namesJob reports whether a request is for the set-aside records of a named job, which any process may run.
func namesJob(method string, request any) bool {
	named, ok := request.(interface{ GetName() string })
	return ok && named.GetName() != "" && serviceOf(method) == rekapv1.SetAsideService_ServiceDesc.ServiceName
}

// invokeAtJob tries the addresses that answer, in turn, until one runs the job.
func (c *Client) invokeAtJob(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	probe, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	errs := make([]error, len(c.connections))
	c.each(func(i int, connection *grpc.ClientConn) {
		_, errs[i] = grpc_health_v1.NewHealthClient(connection).Check(probe, new(grpc_health_v1.HealthCheckRequest))
	})
	var unavailable error
	var absences []string
	for i, connection := range c.connections {
		if errs[i] != nil {
			unavailable = cmp.Or(unavailable, noAnswer(errs[i], c.addresses[i]))
			continue
		}
		switch err := connection.Invoke(ctx, method, request, response, options...); status.Code(err) {
		case codes.NotFound:
			absences = append(absences, c.addresses[i]+": "+status.Convert(err).Message())
		case codes.Unimplemented:
			absences = append(absences, c.addresses[i]+": no job runs here")
		case codes.Unavailable:
			unavailable = err
		default:
			return err
		}
	}
	return cmp.Or(unavailable, status.Error(codes.NotFound, strings.Join(absences, ". ")+". Check the name, or add the address of the job's process"))
}
