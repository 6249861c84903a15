package gateway

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// everyStatus answers GetStatus from all addresses, where the router would ask one.
type everyStatus struct {
	grpc.ClientConnInterface
	services *client.Client
}

func (e everyStatus) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	merged, ok := response.(*rekapv1.GetStatusResponse)
	if !ok {
		return e.ClientConnInterface.Invoke(ctx, method, request, response, options...)
	}
	var err error
	merged.Services, err = statusOfAll(ctx, e.services)
	return err
}

func statusOfAll(ctx context.Context, services *client.Client) (all []*rekapv1.ServiceStatus, _ error) {
	for _, process := range services.Overview(ctx) {
		if code := status.Code(process.Err); code == codes.Unauthenticated || code == codes.PermissionDenied {
			return nil, process.Err
		}
		for _, service := range process.Services {
			service.Address = process.Address
		}
		all = append(all, process.Services...)
	}
	return all, nil
}
