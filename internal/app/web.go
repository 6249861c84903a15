package app

import (
	"context"
	"errors"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/gateway"
)

// Web serves the page, the HTTP gateway and one gRPC address for the services at the addresses.
func Web(ctx context.Context, options *Options, addresses []string, credentials *Credentials) error {
	return runProcess(ctx, options, func(ctx context.Context, p *process) error {
		services, err := credentials.Dial(addresses, options.Insecure, gateway.DialOptions()...)
		if err != nil {
			return err
		}
		p.atExit(services.Close)
		if err := p.openListeners(); err != nil {
			return err
		}
		p.announcePage()
		hasCredentials := credentials.Token+credentials.TokenFile+credentials.ClientCert != ""
		proxy := gateway.Proxy{Services: services, QueriesOnly: hasCredentials && !p.access.Guarded()}
		p.companions, p.behind = append(p.companions, proxy.Companions()...), proxy.Status
		// One answer is enough: showing which services are down is part of the page's work.
		reach := func(ctx context.Context) error {
			if err := services.Ping(ctx); err != nil {
				return errors.New(remote.Message(err))
			}
			return nil
		}
		return p.serve(ctx, p.logReady, server.Service{
			Name: "web", Routes: gateway.Routes(services), Checks: []jobstatus.Check{{Name: "services", Probe: reach}},
			Run: func(ctx context.Context) error { <-ctx.Done(); return nil },
		})
	})
}

// hostPage adds the page and the gateway of `rekap up` to p.companions.
func (p *process) hostPage() error {
	own, err := p.self()
	if err != nil {
		return err
	}
	p.companions = append(p.companions, server.Companion{Routes: gateway.Routes(own)})
	p.announcePage()
	return nil
}

func (p *process) announcePage() {
	scheme := "http"
	if p.options.Access.TLSCert != "" {
		scheme = "https"
	}
	if !p.private {
		p.log.Info("serving the page", "url", scheme+"://"+p.http.Addr().String()+"/")
	}
}
