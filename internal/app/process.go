// Package app assembles a process from services and stores: one service, all of them in `rekap up`, or the stores alone for a check.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/metrics"
	"github.com/rekap/rekap/internal/telemetry"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Options are those of any process that may serve.
type Options struct {
	// Name is the command's.
	Name, Version string
	// Listen and HTTP are addresses, or empty for the defaults.
	Listen, HTTP   string
	ConnectorFiles []string
	// FolderConnectors are those of --jobs.
	FolderConnectors []connect.Connector
	// ConfigDir and ConfigEnv are what config providers may read for a connector that is registered over REST.
	ConfigDir   string
	ConfigEnv   *regexp.Regexp
	Insecure    bool
	Access      Access
	StopTimeout time.Duration
	Log         *slog.Logger
}

// process owns what a serving command opens.
type process struct {
	options *Options
	log     *slog.Logger
	// private means that nobody else needs to find the process, so any free ports will do.
	private bool
	// folder is set if `rekap up` has any embedded store.
	folder     *embedded.Folder
	grpc, http net.Listener
	closers    []func() error
	access     *server.Access
	pipe       *server.Pipe
	// connectors are those of --connector. worker is set once a service has brought a plugin.
	connectors []connect.Connector
	worker     *connect.Worker
	// wrongFiles are those of --jobs that are left out.
	wrongFiles []WrongFile
	// companions and observer are given to the server.
	companions []server.Companion
	observer   server.Observer
	// lag is set if the process reaches Kafka.
	lag *check.CommittedLag
	// behind is set if it passes calls on to other processes.
	behind func(context.Context) ([]*rekapv1.ServiceStatus, error)
	// stop ends the context of runProcess's body.
	stop context.CancelFunc
}

// runProcess calls body, closes what body opened, and gives up on both if they outlast a stop.
func runProcess(ctx context.Context, options *Options, body func(context.Context, *process) error) error {
	access, err := options.Access.load(options.Log)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p := &process{options: options, log: options.Log, access: access, pipe: server.NewPipe(), stop: stop}
	if err := p.readConnectors(); err != nil {
		return err
	}
	paceCollector()
	go options.Access.reloadTokens(ctx, access, options.Log)
	done := make(chan error, 1)
	go func() {
		err := p.startTelemetry(ctx)
		if err == nil {
			err = body(ctx, p)
		}
		stop()
		done <- p.closeAfter(err)
	}()
	<-ctx.Done()
	select {
	case err := <-done:
		return err
	case <-time.After(options.StopTimeout):
		return fmt.Errorf("gave up stopping after %s; nothing is lost, as the next start resumes from the last commit", options.StopTimeout)
	}
}

func (p *process) atExit(closer func() error) { p.closers = append(p.closers, closer) }

// closeAfter closes what was opened, last first, and adds any failures to the work's own outcome.
func (p *process) closeAfter(outcome error) error {
	for _, closer := range slices.Backward(p.closers) {
		outcome = errors.Join(outcome, closer())
	}
	return outcome
}

func (p *process) connect(config kafka.Config) (*kafka.Cluster, error) {
	config.Log = p.log
	cluster, err := kafka.Connect(config)
	if err == nil {
		p.atExit(func() error { cluster.Close(); return nil })
	}
	return cluster, err
}

// serve runs services until ctx ends or one fails, and calls ready when they are first healthy.
func (p *process) serve(ctx context.Context, ready func(context.Context) error, services ...server.Service) error {
	setAside := p.hostSetAside(services)
	services[len(services)-1] = p.withWrongFiles(services[len(services)-1])
	shell := server.New(p.log, services...)
	shell.Describe(p.about(services))
	shell.Observe(p.observer)
	shell.Guard(p.access, p.pipe)
	for _, companion := range p.companions {
		shell.Add(companion)
	}
	if err := p.hostConnectors(shell); err != nil {
		return err
	}
	if !p.private {
		p.log.Info("listening", "grpc", p.grpc.Addr().String(), "http", p.http.Addr().String())
	}
	outcome := make(chan error, 1)
	go func() {
		select {
		case <-shell.Ready():
			if setAside != nil {
				setAside.MigrateRetention(ctx) // before the embedded broker's retention starts
			}
			outcome <- ready(ctx)
		case <-ctx.Done():
			outcome <- nil
		}
	}()
	err := shell.Run(ctx, p.grpc, p.http)
	p.stop()
	return cmp.Or(err, <-outcome)
}

// startTelemetry comes before anything else is opened, so that it is closed last and exports the last commit.
func (p *process) startTelemetry(ctx context.Context) error {
	providers, err := telemetry.Start(ctx, "rekap-"+p.options.Name, p.log)
	if err != nil {
		return fmt.Errorf("starting telemetry: %w", err)
	}
	p.atExit(func() error { providers.Close(); return nil })
	p.log, p.observer = telemetry.WithTraceIDs(p.log), metrics.Observer()
	p.companions = append(p.companions, server.Companion{Routes: providers.Routes})
	return nil
}

// logReady is the ready function of a process that only serves.
func (p *process) logReady(context.Context) error {
	p.log.Info("ready")
	return nil
}

func (p *process) about(services []server.Service) server.About {
	about := server.About{Version: p.options.Version, Behind: p.behind}
	if p.lag == nil {
		return about
	}
	p.lag.Group = cmp.Or(services[len(services)-1].Group, p.lag.Events)
	p.lag.Stated = map[string][]jobstatus.Subscription{}
	for _, service := range services {
		p.lag.Stated[service.Name] = service.Inputs
	}
	about.Lag = p.lag.Of
	return about
}
