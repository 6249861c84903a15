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
	"google.golang.org/grpc/metadata"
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

// jobStream opens with its request, since only that says where to. Its other methods wait for that.
type jobStream struct {
	ctx    context.Context
	open   func(job string) (grpc.ClientStream, error)
	opened chan struct{}
	stream grpc.ClientStream
	err    error
}

func (s *jobStream) SendMsg(request any) error {
	var name string
	if job, ok := request.(named); ok {
		name = job.GetName()
	}
	s.stream, s.err = s.open(name)
	close(s.opened)
	return s.whenOpen(func() error { return s.stream.SendMsg(request) })
}

func (s *jobStream) whenOpen(call func() error) error {
	select {
	case <-s.opened:
	case <-s.ctx.Done():
		return status.FromContextError(s.ctx.Err()).Err()
	}
	if s.err != nil {
		return s.err
	}
	return call()
}

func (s *jobStream) Context() context.Context { return s.ctx }

func (s *jobStream) CloseSend() error {
	return s.whenOpen(func() error { return s.stream.CloseSend() })
}

func (s *jobStream) RecvMsg(response any) error {
	return s.whenOpen(func() error { return s.stream.RecvMsg(response) })
}

func (s *jobStream) Header() (header metadata.MD, err error) {
	err = s.whenOpen(func() (err error) {
		header, err = s.stream.Header()
		return err
	})
	return header, err
}

func (s *jobStream) Trailer() (trailer metadata.MD) {
	_ = s.whenOpen(func() error { // a stream that never opened has no trailer
		trailer = s.stream.Trailer()
		return nil
	})
	return trailer
}

func (c *Client) streamAtJob(ctx context.Context, description *grpc.StreamDesc, method string, options []grpc.CallOption) *jobStream {
	return &jobStream{ctx: ctx, opened: make(chan struct{}), open: func(job string) (opened grpc.ClientStream, err error) {
		err = c.atJob(ctx, func(at *grpc.ClientConn) (err error) {
			if _, err = rekapv1.NewJobServiceClient(at).ListJobs(ctx, &rekapv1.ListJobsRequest{Name: job}); err == nil {
				opened, err = at.NewStream(ctx, description, method, options...)
			}
			return err
		})
		return opened, err
	}}
}
