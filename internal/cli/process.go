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

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/gateway"
	"github.com/rekap/rekap/pkg/client"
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
	Insecure    bool     `help:"Allow addresses other than loopback without credentials, and tokens there without TLS."`
	LogFormat   string   `default:"text" enum:"text,json" help:"text or json."`
	LogLevel    string   `default:"info" enum:"debug,info,warn,error" help:"debug, info, warn or error."`
	StopTimeout duration `default:"9s" help:"How long a stop may take. What is uncommitted by then is done again at the next start."`

	Access accessFlags `embed:"" group:"Access"`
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
	access     *server.Access
	pipe       *server.Pipe
	// connectors are those of --connector. worker is set once a service has brought a plugin.
	connectors []connect.Connector
	worker     *connect.Worker
	// companions and observer are given to the server.
	companions []server.Companion
	observer   server.Observer
	// lag is set if the process reaches Kafka.
	lag *check.CommittedLag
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
	log := slog.New(handler)
	access, err := flags.Access.load(log)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p := &process{name: c.command, flags: flags, log: log, access: access, pipe: server.NewPipe(), stop: stop}
	if err := p.readConnectors(); err != nil {
		return err
	}
	paceCollector()
	go flags.Access.reloadTokens(ctx, access, log)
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
	case <-time.After(flags.StopTimeout.Duration):
		return fmt.Errorf("gave up stopping after %s; nothing is lost, as the next start resumes from the last commit", flags.StopTimeout)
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

// listen is for a protocol that knows nothing of rekap's credentials.
func (p *process) listen(flag, address string, defaults ...string) (net.Listener, error) {
	return p.open(flag, address, defaults, func(exposed string) error {
		return checkThat(p.flags.Insecure, exposed+" would let anyone on the network read and write, as tokens do not guard it; use 127.0.0.1, or add --insecure")
	})
}

// allowServing decides about gRPC or HTTP on an address other than loopback.
func (p *process) allowServing(exposed string) error {
	if p.access.ExposesTokens() && !p.flags.Insecure {
		return usagef("%s would take tokens in clear text; add --tls-cert and --tls-key or, on a network that you trust, --insecure", exposed)
	}
	return checkThat(p.access.Guarded() || p.flags.Insecure, exposed+" would let anyone on the network read and write; "+
		"use 127.0.0.1, set up TLS with --read-token and --write-token or --tls-client-ca, or add --insecure")
}

// open listens on a flag's address or, if it is empty, on the first of the defaults that is free.
func (p *process) open(flag, address string, defaults []string, offLoopback func(exposed string) error) (listener net.Listener, err error) {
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
		if !resolved.IP.IsLoopback() {
			if err := offLoopback(flag + " " + candidate); err != nil {
				return nil, err
			}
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
	if p.grpc, err = p.open("--listen", p.flags.Listen, []string{defaultGRPCAddress}, p.allowServing); err != nil {
		return err
	}
	p.http, err = p.open("--http", p.flags.HTTP, []string{defaultHTTPAddress, anyLoopbackPort}, p.allowServing)
	return err
}

// self returns a client of this process that may read and write, whatever guards
// the listeners. It must follow openListeners, and the process closes it.
func (p *process) self() (*client.Client, error) {
	own, err := client.Dial([]string{p.grpc.Addr().String()}, append(gateway.DialOptions(), p.pipe.DialOption())...)
	if err == nil {
		p.atExit(func() error { _ = own.Close(); return nil }) // its user may have closed it
	}
	return own, err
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
	setAside := p.hostSetAside(services)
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
