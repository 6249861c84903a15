// Package server is the shell around every service: listeners, access,
// health, reflection, status and a graceful stop.
package server

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/stats"

	"github.com/rekap/rekap/internal/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	maxConnections       = 4096
	maxCallsOnConnection = 512
	// Calls under way get this long to finish when the server stops.
	drainTimeout = 3 * time.Second
)

// Service is what the shell runs.
type Service struct {
	Name string
	// Group is a consumer group under which the service may read its inputs, if it has any.
	Group string
	// API is the service's gRPC description, and Handler implements it.
	API     *grpc.ServiceDesc
	Handler any
	// Routes, if set, adds the service's HTTP handlers.
	Routes func(*http.ServeMux)
	// Run works until ctx ends, which is after the last call has returned. It waits
	// for what it depends on; an error stops the process.
	Run func(ctx context.Context) error
	// Checks must all pass for the service to be healthy.
	Checks []Check
	// Report adds the service's own figures to its status.
	Report func(ctx context.Context, status *rekapv1.ServiceStatus)
	// OverLimit, if set, hears of each call that is refused because there are too many connections. The call is
	// a gRPC method's full name, or an HTTP method and path. Only a unary gRPC call has a request.
	OverLimit func(ctx context.Context, call string, request any)
}

// Companion is work that the services share. It lives as they do, but has no health or status of its own.
type Companion struct {
	// Each field may be unset.
	API     *grpc.ServiceDesc
	Handler any
	Routes  func(*http.ServeMux)
	Run     func(ctx context.Context) error
	// Unlisted leaves the API out of gRPC health, by which clients choose an address.
	Unlisted bool
}

// Observer sees every call, before any guard does.
type Observer struct {
	GRPC stats.Handler
	HTTP func(http.Handler) http.Handler
	// Watch reads the server's status until ctx ends, which is before the services stop.
	Watch func(ctx context.Context, s *Server) error
}

// Check is one condition of health.
type Check struct {
	Name  string
	Probe func(context.Context) error
}

// Server runs services behind one pair of listeners.
type Server struct {
	services   []Service
	companions []Companion
	observer   Observer
	access     Access
	pipe       *Pipe
	health     *monitor
	log        *slog.Logger
}

// New returns a server that is not healthy yet.
func New(log *slog.Logger, services ...Service) *Server {
	return &Server{services: services, health: newMonitor(log, services), log: log}
}

// Services returns those given to New.
func (s *Server) Services() []Service { return s.services }

// Add must come before Run.
func (s *Server) Add(companion Companion) { s.companions = append(s.companions, companion) }

// Observe must come before Run.
func (s *Server) Observe(observer Observer) { s.observer = observer }

// Guard must come before Run. The pipe, which may be nil, is the process's own way in.
func (s *Server) Guard(access Access, pipe *Pipe) { s.access, s.pipe = access, pipe }

// Ready is closed when every service has been healthy for the first time.
func (s *Server) Ready() <-chan struct{} { return s.health.ready }

// Run serves until ctx ends or a service fails. The HTTP listener may be nil.
//
// To stop, it reports NOT_SERVING, ends streams, lets calls finish, and only then
// stops the services, which make their last commits.
func (s *Server) Run(ctx context.Context, grpcListener, httpListener net.Listener) error {
	group, serving := errgroup.WithContext(ctx)
	working, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()
	for _, service := range s.services {
		group.Go(func() error {
			if err := service.Run(working); err != nil {
				return fmt.Errorf("%s: %w", service.Name, err)
			}
			return nil
		})
	}
	group.Go(func() error { s.health.run(serving); return nil })
	if s.observer.Watch != nil {
		group.Go(func() error { return s.observer.Watch(serving, s) })
	}

	rpc := s.newGRPCServer(serving)
	group.Go(func() error { return ignoreClosed(rpc.Serve(limitConnections(grpcListener))) })
	if s.pipe != nil {
		group.Go(func() error { return ignoreClosed(rpc.Serve(s.pipe.listener)) })
	}
	routes := s.health.routes()
	for _, service := range s.services {
		if service.Routes != nil {
			service.Routes(routes)
		}
	}
	for _, companion := range s.companions {
		if companion.Run != nil {
			group.Go(func() error { return companion.Run(working) })
		}
		if companion.Routes != nil {
			companion.Routes(routes)
		}
	}
	web := s.newHTTPServer(routes)
	if httpListener != nil {
		group.Go(func() error { return ignoreClosed(serveHTTP(web, limitConnections(httpListener))) })
	}

	<-serving.Done()
	s.health.grpc.Shutdown()
	draining, cutOff := context.WithTimeout(working, drainTimeout)
	defer cutOff()
	context.AfterFunc(draining, rpc.Stop)
	rpc.GracefulStop()
	_ = web.Shutdown(draining) // Close, below, ends what is left
	stopWork()
	return errors.Join(web.Close(), group.Wait())
}

func (s *Server) newHTTPServer(routes http.Handler) *http.Server {
	web := &http.Server{
		Handler: s.noteSurplusHTTP(refuseSurplusHTTP(s.access.guardHTTP(routes))), TLSConfig: s.access.tls.Clone(),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
		ErrorLog: log.New(httpLog{s.log}, "", 0),
	}
	if s.observer.HTTP != nil {
		web.Handler = s.observer.HTTP(web.Handler)
	}
	return web
}

func serveHTTP(web *http.Server, listener net.Listener) error {
	if web.TLSConfig != nil {
		return web.ServeTLS(listener, "", "")
	}
	return web.Serve(listener)
}

func (s *Server) newGRPCServer(serving context.Context) *grpc.Server {
	options := append(slices.Concat(s.noteSurplusGRPC(), refuseSurplusGRPC(), s.access.guardGRPC()),
		grpc.MaxConcurrentStreams(maxCallsOnConnection),
		grpc.WaitForHandlers(true),
		// Pings find watchers that vanished without closing their connection.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ChainStreamInterceptor(endStreamsWith(serving)),
	)
	if s.observer.GRPC != nil {
		options = append(options, grpc.StatsHandler(s.observer.GRPC))
	}
	rpc := grpc.NewServer(options...)
	for _, service := range s.services {
		if service.API != nil {
			rpc.RegisterService(service.API, service.Handler)
		}
	}
	for _, companion := range s.companions {
		if companion.API != nil {
			rpc.RegisterService(companion.API, companion.Handler)
		}
		if companion.API != nil && !companion.Unlisted {
			s.health.set(companion.API.ServiceName, true)
		}
	}
	grpc_health_v1.RegisterHealthServer(rpc, s.health.grpc)
	rekapv1.RegisterStatusServiceServer(rpc, statusHandler{server: s})
	reflection.Register(rpc)
	return rpc
}

func ignoreClosed(err error) error {
	if slices.Contains([]error{http.ErrServerClosed, grpc.ErrServerStopped}, err) {
		return nil
	}
	return err
}

// endStreamsWith ends each stream's context when serving ends; a watch would otherwise never finish.
func endStreamsWith(serving context.Context) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		ctx, cancel := context.WithCancel(stream.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		err := handle(service, streamWithContext{stream, ctx})
		if err != nil && serving.Err() != nil {
			return api.Error(codes.Unavailable, "STOPPING", "the server is stopping; connect again")
		}
		return err
	}
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }
