package app

import (
	"fmt"
	"net"

	"github.com/rekap/rekap/internal/server/gateway"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/pkg/client"
)

const (
	defaultGRPCAddress = "127.0.0.1:7070"
	// DefaultHTTPAddress is tried before any free port.
	DefaultHTTPAddress  = "127.0.0.1:7080"
	defaultKafkaAddress = "127.0.0.1:9092"
	anyLoopbackPort     = "127.0.0.1:0"
)

// listen is for a protocol that knows nothing of rekap's credentials.
func (p *process) listen(flag, address string, defaults ...string) (net.Listener, error) {
	return p.open(flag, address, defaults, func(exposed string) error {
		return settings.Require(p.options.Insecure, exposed+" would let anyone on the network read and write, as tokens do not guard it; use 127.0.0.1, or add --insecure")
	})
}

// allowServing decides about gRPC or HTTP on an address other than loopback.
func (p *process) allowServing(exposed string) error {
	if p.access.ExposesTokens() && !p.options.Insecure {
		return settings.Usagef("%s would take tokens in clear text; add --tls-cert and --tls-key or, on a network that you trust, --insecure", exposed)
	}
	return settings.Require(p.access.Guarded() || p.options.Insecure, exposed+" would let anyone on the network read and write; "+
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
			return nil, settings.Usagef("%s: write HOST:PORT: %w", flag, resolveErr)
		}
		if !resolved.IP.IsLoopback() {
			if err := offLoopback(flag + " " + candidate); err != nil {
				return nil, err
			}
		}
		if listener, err = net.ListenTCP("tcp", resolved); err == nil {
			p.atExit(func() error { _ = listener.Close(); return nil }) // the server has usually closed the listener
			return listener, nil
		}
	}
	return nil, fmt.Errorf("%w; stop what is using that address, or choose another with %s", err, flag)
}

// openListeners comes first, so that a taken port is reported before anything else starts.
func (p *process) openListeners() (err error) {
	if p.grpc, err = p.open("--listen", p.options.Listen, []string{defaultGRPCAddress}, p.allowServing); err != nil {
		return err
	}
	p.http, err = p.open("--http", p.options.HTTP, []string{DefaultHTTPAddress, anyLoopbackPort}, p.allowServing)
	return err
}

// self returns a client of this process that may read and write, whatever guards
// the listeners. It must follow openListeners, and the process closes it.
func (p *process) self() (*client.Client, error) {
	own, err := client.Dial([]string{p.grpc.Addr().String()}, append(gateway.DialOptions(), p.pipe.DialOption())...)
	if err == nil {
		p.atExit(func() error { _ = own.Close(); return nil }) // the caller may have closed the client
	}
	return own, err
}
