package client

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// WithToken sends a bearer token with each call, unless the call's own metadata has an authorization.
// Without WithTLS, a call that would carry a token off loopback fails as UNAUTHENTICATED.
func WithToken(token string) grpc.DialOption {
	return WithBearer(Bearer{Token: func() string { return token }})
}

// WithBearer is WithToken for a token that changes, or for a network that is trusted.
func WithBearer(bearer Bearer) grpc.DialOption {
	return grpc.WithPerRPCCredentials(bearerCredentials(bearer))
}

// Bearer says which token to send, and where.
type Bearer struct {
	// Token is asked before each call, from any goroutine. It may return none.
	Token func() string
	// Insecure lets tokens leave this host without TLS, so that anyone on the path can read them.
	Insecure bool
}

// WithTLS encrypts the connections. A nil config trusts the system's
// authorities; one with Certificates makes it mutual TLS.
func WithTLS(config *tls.Config) grpc.DialOption {
	return grpc.WithTransportCredentials(credentials.NewTLS(config))
}

// IsLoopback reports whether HOST:PORT names this host, so that a token needs no TLS. It resolves no names.
func IsLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	return host == "" || strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

type bearerCredentials Bearer

func (b bearerCredentials) GetRequestMetadata(ctx context.Context, uri ...string) (added map[string]string, err error) {
	if own, _ := metadata.FromOutgoingContext(ctx); len(own.Get("authorization")) == 0 {
		token := b.Token()
		if token == "" {
			return nil, nil
		}
		added = map[string]string{"authorization": "Bearer " + token}
	}
	call, _ := credentials.RequestInfoFromContext(ctx)
	address, _, _ := strings.Cut(strings.TrimPrefix(uri[0], "https://"), "/")
	if !b.Insecure && !IsLoopback(address) && credentials.CheckSecurityLevel(call.AuthInfo, credentials.PrivacyAndIntegrity) != nil {
		return nil, status.Errorf(codes.Unauthenticated,
			"the token would go to %s in clear text; connect with TLS (--tls or --tls-ca), or allow that with --insecure", address)
	}
	return added, nil
}

func (bearerCredentials) RequireTransportSecurity() bool { return false }
