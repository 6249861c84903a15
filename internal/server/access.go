package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/server/api"
)

// A certificate has a kind if its subject has this and the kind's name as an organizational unit.
const unitPrefix = "rekap-"

// Access says who may call.
type Access struct {
	keyring  keyring
	tls      *tls.Config
	hosts    []string
	refusals refusalLog
}

// NewAccess admits every program, without TLS. Without credentials, HTTP answers to
// localhost, IP addresses and the given host names.
func NewAccess(log *slog.Logger, hosts ...string) *Access {
	return &Access{hosts: hosts, refusals: refusalLog{log: log}}
}

// SetTokens makes the server ask for credentials from now on. It may be called again while the
// server runs, and then ends the calls of the tokens that it withdraws.
func (a *Access) SetTokens(tokens Tokens) (added, withdrawn int) { return a.keyring.replace(tokens) }

// UseTLS encrypts both listeners. If clientCAs is not nil, the certificates that they signed are credentials.
func (a *Access) UseTLS(own tls.Certificate, clientCAs *x509.CertPool) {
	a.tls = &tls.Config{Certificates: []tls.Certificate{own}, MinVersion: tls.VersionTLS12}
	if clientCAs != nil {
		// Health and the bearers of tokens need no certificate, so the handshake cannot demand one.
		a.tls.ClientCAs, a.tls.ClientAuth = clientCAs, tls.VerifyClientCertIfGiven
	}
}

// Guarded reports whether callers need credentials.
func (a *Access) Guarded() bool { return a.keyring.inUse() || a.takesCertificates() }

// ExposesTokens reports whether tokens travel unencrypted.
func (a *Access) ExposesTokens() bool { return a.keyring.inUse() && a.tls == nil }

func (a *Access) takesCertificates() bool { return a.tls != nil && a.tls.ClientCAs != nil }

func kindsOfCertificate(certificate *x509.Certificate) (held Rights) {
	for _, kind := range kinds {
		if slices.Contains(certificate.Subject.OrganizationalUnit, unitPrefix+kind.String()) {
			held |= kind
		}
	}
	return held
}

// caller is what a server knows of a call before it runs.
type caller struct {
	address, call, authorization string
	// connection is nil without TLS.
	connection *tls.ConnectionState
}

// admit judges a caller by its Authorization header or, only if it sent none, by its certificate.
// So a proxy's certificate adds nothing to the token that it passes on. The context that it returns
// ends when the caller's credentials are withdrawn.
func (a *Access) admit(needed Rights, c caller) (valid context.Context, err error) {
	switch {
	case needed&open != 0 || !a.Guarded():
	case c.authorization != "":
		if valid, err = a.admitBearer(needed, c.authorization); err != nil {
			a.refusals.note(c.address, c.call, err)
		}
		return valid, err
	case c.connection == nil || len(c.connection.VerifiedChains) == 0:
		err = api.Error(codes.Unauthenticated, "NO_CREDENTIALS", "this call needs "+a.wanted(needed), "needs", needed.String())
	case kindsOfCertificate(c.connection.VerifiedChains[0][0])&needed == 0:
		err = api.Error(codes.PermissionDenied, "WRONG_KIND",
			"this certificate does not allow the call, which needs "+a.wanted(needed), "needs", needed.String())
	}
	return context.Background(), err
}

func (a *Access) admitBearer(needed Rights, authorization string) (valid context.Context, err error) {
	scheme, secret, _ := strings.Cut(authorization, " ")
	switch token := a.keyring.find(strings.TrimSpace(secret)); {
	case token.kind == 0 || !strings.EqualFold(scheme, "Bearer"):
		return nil, api.Error(codes.Unauthenticated, "UNKNOWN_TOKEN",
			"the token is not one of this server's; this call needs "+a.wanted(needed), "needs", needed.String())
	case token.kind&needed == 0:
		return nil, api.Error(codes.PermissionDenied, "WRONG_KIND",
			fmt.Sprintf("a %s token does not allow this call, which needs %s", token.kind, a.wanted(needed)), "needs", needed.String())
	default:
		return token.valid, nil
	}
}

// wanted tells a refused caller what would be admitted.
func (a *Access) wanted(needed Rights) string {
	var ways []string
	if a.keyring.inUse() {
		ways = append(ways, fmt.Sprintf("the %s token (--token, or the header `Authorization: Bearer TOKEN`)", needed))
	}
	if a.takesCertificates() {
		units := unitPrefix + strings.ReplaceAll(needed.String(), " or ", " or OU="+unitPrefix)
		ways = append(ways, fmt.Sprintf("a client certificate with OU=%s (--client-cert and --client-key)", units))
	}
	return strings.Join(ways, ", or ")
}
