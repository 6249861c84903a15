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
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/stats"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	maxConnections = 4096
	// The page's gateway has one connection, for up to 1,000 watches and its queries.
	maxCallsOnConnection = 1200
	// A window that grew by itself would let each call's request into memory before the budget has room for it.
	callWindowBytes, connectionWindowBytes = 64 << 10, 4 << 20
	// Calls under way get this long to finish when the server stops.
	drainTimeout = 3 * time.Second
	// A connection that has not finished its handshake or sent its headers by then loses its place.
	handshakeTimeout = 10 * time.Second
)

// Service is what the shell runs.
type Service struct {
	Name string
	// Group is a consumer group under which the service may read its inputs, if it has any.
	Group string
	// Inputs are the topics that its jobs read, if no other process can find those out.
	Inputs []jobstatus.Subscription
	APIs   []API
	// Routes, if set, adds the service's HTTP handlers.
	Routes func(*http.ServeMux)
	// Run works until ctx ends, which is after the last call has returned. It waits
	// for what it depends on; an error stops the process.
	Run func(ctx context.Context) error
	// Checks must all pass for the service to be healthy.
	Checks []jobstatus.Check
	// Report adds the service's own stats to its status.
	Report func(ctx context.Context, status *rekapv1.ServiceStatus)
	// Refused, if set, is notified of each call to the process that is refused for its size, or for want of room.
	Refused func(context.Context, Refusal)
	// Rules has, for each of the service's consumer groups, the settings on which its instances must agree.
	Rules map[string]string
}

// API is a gRPC service. Its health is that of the Service that has it.
type API struct {
	Description *grpc.ServiceDesc
	Handler     any
}

// HandlerAs returns the first of a service's handlers that has an interface.
func HandlerAs[I any](service Service) (handler I, found bool) {
	for i := 0; i < len(service.APIs) && !found; i++ {
		handler, found = service.APIs[i].Handler.(I)
	}
	return handler, found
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

// Server runs services behind one pair of listeners.
type Server struct {
	services   []Service
	companions []Companion
	observer   Observer
	access     *Access
	pipe       *Pipe
	health     *monitor
	budget     *budget
	about      About
	log        *slog.Logger
}

// New returns a server that is not healthy yet.
func New(log *slog.Logger, services ...Service) *Server {
	services = slices.Clone(services)
	for i := range services {
		services[i].Checks = append(slices.Clip(services[i].Checks), jobstatus.Check{Name: "open files", Probe: checkOpenFiles})
	}
	return &Server{services: services, budget: newBudget(), access: NewAccess(log), health: newMonitor(log, services), log: log}
}

// Services returns those given to New.
func (s *Server) Services() []Service { return s.services }

// Add must come before Run.
func (s *Server) Add(companion Companion) { s.companions = append(s.companions, companion) }

// Observe must come before Run.
func (s *Server) Observe(observer Observer) { s.observer = observer }

// Describe must come before Run.
func (s *Server) Describe(about About) { s.about = about }

// Guard must come before Run. The pipe, which may be nil, is the process's own way in.
func (s *Server) Guard(access *Access, pipe *Pipe) { s.access, s.pipe = access, pipe }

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
	listeners := []*limitedListener{limitConnections(grpcListener)}
	grpcListener = listeners[0]
	group.Go(func() error { return ignoreClosed(rpc.Serve(grpcListener)) })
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
		limited := limitConnections(httpListener)
		listeners = append(listeners, limited)
		group.Go(func() error { return ignoreClosed(serveHTTP(web, limited)) })
	}

	<-serving.Done()
	s.health.grpc.Shutdown()
	drain(working, rpc, web, listeners)
	stopWork()
	return errors.Join(web.Close(), group.Wait())
}

// drain closes connections itself, because both servers would wait for one that has not finished its handshake.
func drain(ctx context.Context, rpc *grpc.Server, web *http.Server, listeners []*limitedListener) {
	ctx, cutOff := context.WithTimeout(ctx, drainTimeout)
	defer cutOff()
	for _, listener := range listeners {
		listener.closeSilent()
		context.AfterFunc(ctx, listener.closeAll)
	}
	context.AfterFunc(ctx, rpc.Stop)
	var servers sync.WaitGroup
	servers.Go(rpc.GracefulStop)
	servers.Go(func() { _ = web.Shutdown(ctx) }) // the caller closes what is left
	servers.Wait()
}

func (s *Server) newHTTPServer(routes http.Handler) *http.Server {
	web := &http.Server{
		Handler: s.handleBodies(s.refuseSurplusHTTP(s.access.guardHTTP(routes))), TLSConfig: s.access.tls.Clone(),
		ReadHeaderTimeout: handshakeTimeout, IdleTimeout: time.Minute,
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
	options := []grpc.ServerOption{
		grpc.StaticStreamWindowSize(callWindowBytes), grpc.StaticConnWindowSize(connectionWindowBytes),
		grpc.MaxConcurrentStreams(maxCallsOnConnection),
		grpc.WaitForHandlers(true),
		grpc.ConnectionTimeout(handshakeTimeout),
		// Pings find watchers that vanished without closing their connection.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if s.access.tls != nil {
		options = append(options, grpc.Creds(exceptOnPipe{credentials.NewTLS(s.access.tls)}))
	}
	if s.observer.GRPC != nil {
		options = append(options, grpc.StatsHandler(s.observer.GRPC))
	}
	rpc := registrar{grpc.NewServer(options...), []grpc.StreamServerInterceptor{
		s.refuseSurplusGRPC, s.access.guardGRPC, endStreamsWith(serving), s.receiveWithinBudget,
	}}
	for _, service := range s.services {
		for _, api := range service.APIs {
			rpc.RegisterService(api.Description, api.Handler)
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
	grpc_health_v1.RegisterHealthServer(rpc, healthHandler{s.health.grpc, serving})
	rekapv1.RegisterStatusServiceServer(rpc, statusHandler{server: s})
	registerReflection(rpc)
	return rpc.Server
}

func ignoreClosed(err error) error {
	if slices.Contains([]error{http.ErrServerClosed, grpc.ErrServerStopped}, err) {
		return nil
	}
	return err
}
