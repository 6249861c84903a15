// Package client dials rekap's services from Go, whether they run in one process or apart.
package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	locateTimeout = 2 * time.Second
	// A connection that has been quiet for pingAfter is pinged, and closed if no answer comes within pingTimeout.
	pingAfter, pingTimeout = 10 * time.Second, 10 * time.Second
)

// Client sends each call to an address that serves it, a healthy one if there is one.
// It is safe for concurrent use.
type Client struct {
	Ingest    rekapv1.IngestServiceClient
	Summaries rekapv1.SummaryServiceClient
	History   rekapv1.HistoryServiceClient
	Joins     rekapv1.JoinServiceClient
	SetAside  rekapv1.SetAsideServiceClient
	Checks    rekapv1.CheckServiceClient
	Jobs      rekapv1.JobServiceClient
	Rows      rekapv1.RowServiceClient
	Import    rekapv1.ImportServiceClient

	addresses   []string
	connections []*grpc.ClientConn
	// routes maps a service's name to its connection, until a call there finds it unavailable or gone.
	routes sync.Map
	// lastServices maps an address to the names of the services that it had when it last answered.
	lastServices sync.Map
	// spooling holds the connections whose spools are known to have events.
	spooling sync.Map
}

// Dial takes HOST:PORT addresses, and connects when first needed. Connections
// are plaintext unless the options have WithTLS.
func Dial(addresses []string, options ...grpc.DialOption) (*Client, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no address to dial; give at least one HOST:PORT")
	}
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, 2*time.Second
	options = append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 10 * time.Second}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
		// gRPC would hold back a name's addresses until its TXT lookup returns, which some resolvers never let it.
		grpc.WithDisableServiceConfig(),
	}, options...)

	c := new(Client)
	for _, address := range addresses {
		connection, err := grpc.NewClient(address, options...)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("address %q: %w", address, err), c.Close())
		}
		c.addresses, c.connections = append(c.addresses, address), append(c.connections, connection)
	}
	c.Ingest = rekapv1.NewIngestServiceClient(router{c})
	c.Summaries = rekapv1.NewSummaryServiceClient(router{c})
	c.History = rekapv1.NewHistoryServiceClient(router{c})
	c.Joins = rekapv1.NewJoinServiceClient(router{c})
	c.SetAside = rekapv1.NewSetAsideServiceClient(router{c})
	c.Checks = rekapv1.NewCheckServiceClient(router{c})
	c.Jobs = rekapv1.NewJobServiceClient(router{c})
	c.Rows = rekapv1.NewRowServiceClient(router{c})
	c.Import = rekapv1.NewImportServiceClient(router{c})
	return c, nil
}

// Conn routes calls as the fields do, for generated code that wants a connection.
func (c *Client) Conn() grpc.ClientConnInterface { return router{c} }

// Close closes every connection.
func (c *Client) Close() error {
	var errs []error
	for _, connection := range c.connections {
		errs = append(errs, connection.Close())
	}
	return errors.Join(errs...)
}

// each asks every address at once.
func (c *Client) each(ask func(i int, connection *grpc.ClientConn)) {
	var calls sync.WaitGroup
	for i, connection := range c.connections {
		calls.Go(func() { ask(i, connection) })
	}
	calls.Wait()
}

// locate finds a service through gRPC health, which knows only the services of its own process.
func (c *Client) locate(ctx context.Context, service string) (*grpc.ClientConn, error) {
	if known, ok := c.routes.Load(service); ok {
		connection, _ := known.(*grpc.ClientConn)
		return connection, nil
	}
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	answers := make([]*grpc_health_v1.HealthCheckResponse, len(c.connections))
	errs := make([]error, len(c.connections))
	c.each(func(i int, connection *grpc.ClientConn) {
		answers[i], errs[i] = grpc_health_v1.NewHealthClient(connection).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
	})
	var unhealthy *grpc.ClientConn
	var silent []string
	var cause, refusal error
	for i, connection := range c.connections {
		switch {
		case answers[i].GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING:
			c.routes.Store(service, connection)
			return connection, nil
		case errs[i] == nil:
			unhealthy = connection
		case isRefusal(errs[i]): // health is open, so this is the client's own refusal to send its token
			refusal = errs[i]
		case status.Code(errs[i]) != codes.NotFound:
			silent, cause = append(silent, c.addresses[i]), errs[i]
		}
	}
	switch {
	case unhealthy != nil:
		return unhealthy, nil // it may still answer, or will say why not
	case refusal != nil:
		return nil, refusal
	case len(silent) > 0:
		return nil, noAnswer(cause, silent...)
	default:
		return nil, status.Errorf(codes.Unimplemented, "%s is not served at %s; add the address of the service that has it",
			service, strings.Join(c.addresses, " or "))
	}
}

// noAnswer relies on the text of the cause, which is all that gRPC keeps of a failed connection.
func noAnswer(cause error, addresses ...string) error {
	advice, text := "check that rekap is running, and the address", status.Convert(cause).Message()
	if _, cause, ok := strings.Cut(text, "tls: "); ok {
		advice = "TLS failed: " + strings.TrimSuffix(cause, `"`) + "; check that the server speaks TLS, and the certificates (--tls-ca, --client-cert)"
	} else if strings.Contains(text, "server preface") || strings.Contains(text, "broken pipe") || strings.Contains(text, "reset by peer") {
		advice += "; if it speaks TLS, so must the client (--tls or --tls-ca)"
	}
	return status.Errorf(codes.Unavailable, "no answer from %s; %s", strings.Join(addresses, " or "), advice)
}

// router is the connection that the generated clients see.
type router struct{ *Client }

func serviceOf(method string) string {
	service, _, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	return service
}

func (r router) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	if namesJob(method, request) {
		return r.atJob(ctx, func(at *grpc.ClientConn) error { return at.Invoke(ctx, method, request, response, options...) })
	}
	_, routed := r.routes.Load(serviceOf(method))
	err := r.invokeOnce(ctx, method, request, response, options)
	if routed && status.Code(err) == codes.Unimplemented { // another service has taken over the address, and ran nothing
		return r.invokeOnce(ctx, method, request, response, options)
	}
	return err
}

func (r router) invokeOnce(ctx context.Context, method string, request, response any, options []grpc.CallOption) error {
	connection, err := r.locate(ctx, serviceOf(method))
	if err == nil {
		err = connection.Invoke(ctx, method, request, response, options...)
		r.noteSpooled(connection, response)
	}
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Unimplemented {
		r.routes.Delete(serviceOf(method))
	}
	return err
}

// NewStream always looks afresh: a stream fails later, where the router cannot see it.
func (r router) NewStream(ctx context.Context, stream *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if method == rekapv1.JobService_WatchRows_FullMethodName {
		return r.streamAtJob(ctx, stream, method, options), nil
	}
	r.routes.Delete(serviceOf(method))
	connection, err := r.locate(ctx, serviceOf(method))
	if err != nil {
		return nil, err
	}
	return connection.NewStream(ctx, stream, method, options...)
}
