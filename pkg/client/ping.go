package client

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// Ping fails unless some address answers, healthy or not. It needs no token.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	errs := make([]error, len(c.connections))
	c.each(func(i int, connection *grpc.ClientConn) {
		_, errs[i] = grpc_health_v1.NewHealthClient(connection).Check(ctx, new(grpc_health_v1.HealthCheckRequest))
	})
	if slices.Contains(errs, nil) {
		return nil
	}
	return noAnswer(errs[0], c.addresses...)
}
