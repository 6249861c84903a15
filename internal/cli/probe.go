package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/settings"
)

const probeTimeout = 3 * time.Second

// probeCommand is for health checks in an image that has no curl.
type probeCommand struct {
	HTTP string `placeholder:"127.0.0.1:7080" help:"The service's HTTP address, as it was given to the service."`
	Live bool   `help:"Ask only whether the process runs, not whether it is serving."`
}

func (cmd *probeCommand) Run(ctx context.Context, c *console) error {
	host, port, err := net.SplitHostPort(cmp.Or(cmd.HTTP, app.DefaultHTTPAddress))
	if err != nil {
		return settings.Usagef("--http: write HOST:PORT: %w", err)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	address, path := net.JoinHostPort(host, port), "/healthz"
	if cmd.Live {
		path = "/livez"
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	code, err := statusOf(ctx, "https://"+address+path)
	if errors.Is(err, http.ErrSchemeMismatch) {
		code, err = statusOf(ctx, "http://"+address+path)
	}
	switch {
	case err != nil:
		return fmt.Errorf("no answer from %s: %w; check that rekap is running, and --http", address, cmp.Or(errors.Unwrap(err), err))
	case code != http.StatusOK:
		return fmt.Errorf("%s%s answered %d; `rekap status` says why", address, path, code)
	}
	_, err = fmt.Fprintln(c.out, "ok")
	return err
}

func statusOf(ctx context.Context, url string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	// A probe sends no secret, and a certificate seldom names the loopback address.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}
