package cli

import (
	"context"
	"errors"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/gateway"
)

type webCommand struct {
	Addr        []string        `default:"127.0.0.1:7070" help:"Where the other services listen, as a list."`
	Credentials credentialFlags `embed:"" group:"Credentials, for viewers who bring no token"`
	Server      serverFlags     `embed:"" group:"Serving"`
}

func (cmd *webCommand) Help() string {
	return `Example:

    rekap web --addr perekam:7070,perekap:7070,sink:7070 --listen 127.0.0.1:7075 --http 127.0.0.1:7085`
}

func (cmd *webCommand) Run(ctx context.Context, c *console) error {
	return runProcess(ctx, c, &cmd.Server, func(ctx context.Context, p *process) error {
		services, err := (&clientFlags{Addr: cmd.Addr, Credentials: cmd.Credentials, Insecure: cmd.Server.Insecure}).dial(c, gateway.DialOptions()...)
		if err != nil {
			return err
		}
		p.atExit(services.Close)
		if err := p.openListeners(); err != nil {
			return err
		}
		p.announcePage()
		// One answer is enough: showing which services are down is part of the page's work.
		reach := func(ctx context.Context) error {
			if err := services.Ping(ctx); err != nil {
				return errors.New(plainMessage(err))
			}
			return nil
		}
		return p.serve(ctx, func(context.Context) error {
			p.log.Info("ready")
			return nil
		}, server.Service{
			Name: "web", Routes: gateway.Routes(services.Client), Checks: []jobstatus.Check{{Name: "services", Probe: reach}},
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
	if p.flags.Access.TLSCert != "" {
		scheme = "https"
	}
	if !p.private {
		p.log.Info("serving the page", "url", scheme+"://"+p.http.Addr().String()+"/")
	}
}
