package cli

import (
	"context"

	"github.com/rekap/rekap/internal/app"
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
	return app.Web(ctx, cmd.Server.options(c), cmd.Addr, (*app.Credentials)(&cmd.Credentials))
}
