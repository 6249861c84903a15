package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server"
)

const (
	defaultGRPCAddress  = "127.0.0.1:7070"
	defaultHTTPAddress  = "127.0.0.1:7080"
	defaultKafkaAddress = "127.0.0.1:9092"
	anyLoopbackPort     = "127.0.0.1:0"
)

type serverFlags struct {
	Listen      string   `placeholder:"127.0.0.1:7070" help:"Address for gRPC."`
	HTTP        string   `placeholder:"127.0.0.1:7080" help:"Address for HTTP (default: that one, or any port if it is taken)."`
	Connector   []string `placeholder:"FILE" sep:"none" help:"Run a Kafka Connect connector from its JSON file; may be repeated."`
	Insecure    bool     `help:"Allow addresses other than loopback, though nothing guards them."`
	LogFormat   string   `default:"text" enum:"text,json" help:"text or json."`
	LogLevel    string   `default:"info" enum:"debug,info,warn,error" help:"debug, info, warn or error."`
	StopTimeout duration `default:"9s" help:"How long a stop may take. What is uncommitted by then is done again at the next start."`
}

// process owns what a serving command opens.
type process struct {
	// name is the command's.
	name  string
	flags *serverFlags
	log   *slog.Logger
	// private means that nobody else needs to find the process, so any free ports will do.
	private bool
	// folder is set if `rekap up` has any embedded store.
	folder     *embedded.Folder
	grpc, http net.Listener
	closers    []func() error
	// connectors are those of --connector. worker is set once a service has brought a plugin.
	connectors []connect.Connector
	worker     *connect.Worker
	// companions and observer are given to the server.
	companions []server.Companion
	observer   server.Observer
	// stop ends the context of runProcess's body.
	stop context.CancelFunc
}

// runProcess calls body, closes what body opened, and gives up on both if they outlast a stop.
func runProcess(ctx context.Context, c *console, flags *serverFlags, body func(context.Context, *process) error) error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(flags.LogLevel)); err != nil {
		return err
	}
	var handler slog.Handler = slog.NewTextHandler(c.err, &slog.HandlerOptions{Level: level})
	if flags.LogFormat == "json" {
		handler = slog.NewJSONHandler(c.err, &slog.HandlerOptions{Level: level})
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p := &process{name: c.command, flags: flags, log: slog.New(handler), stop: stop}
	if err := p.readConnectors(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		err := p.startTelemetry(ctx)
		if err == nil {
			err = body(ctx, p)
		}
		stop()
		for _, closer := range slices.Backward(p.closers) {
			err = errors.Join(err, closer())
		}
		done <- err
	}()
	<-ctx.Done()
	select {
	case err := <-done:
		return err
	case <-time.After(flags.StopTimeout.Duration):
		return fmt.Errorf("gave up stopping after %s; nothing is lost, as the next start resumes from the last commit", flags.StopTimeout)
	}
}

func (p *process) atExit(closer func() error) { p.closers = append(p.closers, closer) }

// listen opens a flag's address or, if it is empty, the first of the defaults that is free.
func (p *process) listen(flag, address string, defaults ...string) (listener net.Listener, err error) {
	candidates := defaults
	if address != "" {
		candidates = []string{address}
	} else if p.private {
		candidates = []string{anyLoopbackPort}
	}
	for _, candidate := range candidates {
		resolved, resolveErr := net.ResolveTCPAddr("tcp", candidate)
		if resolveErr != nil {
			return nil, usagef("%s: write HOST:PORT: %w", flag, resolveErr)
		}
		if !resolved.IP.IsLoopback() && !p.flags.Insecure {
			return nil, usagef("%s %s would let anyone on the network read and write; use 127.0.0.1, or add --insecure", flag, candidate)
		}
		if listener, err = net.ListenTCP("tcp", resolved); err == nil {
			p.atExit(func() error { _ = listener.Close(); return nil }) // its server has usually closed it
			return listener, nil
		}
	}
	return nil, fmt.Errorf("%w; stop what is using that address, or choose another with %s", err, flag)
}

// openListeners comes first, so that a taken port is reported before anything else starts.
func (p *process) openListeners() (err error) {
	if p.grpc, err = p.listen("--listen", p.flags.Listen, defaultGRPCAddress); err != nil {
		return err
	}
	p.http, err = p.listen("--http", p.flags.HTTP, defaultHTTPAddress, anyLoopbackPort)
	return err
}

func (p *process) connect(config kafka.Config) (*kafka.Cluster, error) {
	cluster, err := kafka.Connect(config)
	if err == nil {
		p.atExit(func() error { cluster.Close(); return nil })
	}
	return cluster, err
}

// serve runs services until ctx ends or one fails, and calls ready when they are first healthy.
func (p *process) serve(ctx context.Context, ready func(context.Context) error, services ...server.Service) error {
	shell := server.New(p.log, services...)
	shell.Observe(p.observer)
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
			outcome <- ready(ctx)
		case <-ctx.Done():
			outcome <- nil
		}
	}()
	err := shell.Run(ctx, p.grpc, p.http)
	p.stop()
	return cmp.Or(err, <-outcome)
}
