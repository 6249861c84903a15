package client

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type named interface{ GetName() string }

var servicesByJob = []string{
	rekapv1.SetAsideService_ServiceDesc.ServiceName, rekapv1.JobService_ServiceDesc.ServiceName, rekapv1.RowService_ServiceDesc.ServiceName,
}

// namesJob reports whether a request is for a named job, which any process may run.
func namesJob(method string, request any) bool {
	job, ok := request.(named)
	return ok && job.GetName() != "" && slices.Contains(servicesByJob, serviceOf(method))
}

// lacksRow tells a job that has no such row from a process that has no such job.
func lacksRow(err error) bool {
	return slices.ContainsFunc(status.Convert(err).Details(), func(detail any) bool {
		info, ok := detail.(*errdetails.ErrorInfo)
		return ok && info.GetReason() == "NO_ROW"
	})
}

// atJob tries the addresses that answer, in turn, until one runs the job.
func (c *Client) atJob(ctx context.Context, call func(*grpc.ClientConn) error) error {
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
		switch err := call(connection); status.Code(err) {
		case codes.NotFound:
			if lacksRow(err) {
				return err
			}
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

// jobStream opens with its request, since only that says where to.
type jobStream struct {
	grpc.ClientStream
	open func(job string) (grpc.ClientStream, error)
}

func (s *jobStream) SendMsg(request any) (err error) {
	job, _ := request.(*rekapv1.WatchRowsRequest)
	if s.ClientStream, err = s.open(job.GetName()); err != nil {
		return err
	}
	return s.ClientStream.SendMsg(request)
}

func (c *Client) streamAtJob(ctx context.Context, description *grpc.StreamDesc, method string, options []grpc.CallOption) *jobStream {
	return &jobStream{open: func(job string) (opened grpc.ClientStream, err error) {
		err = c.atJob(ctx, func(at *grpc.ClientConn) (err error) {
			if _, err = rekapv1.NewJobServiceClient(at).ListJobs(ctx, &rekapv1.ListJobsRequest{Name: job}); err == nil {
				opened, err = at.NewStream(ctx, description, method, options...)
			}
			return err
		})
		return opened, err
	}}
}
