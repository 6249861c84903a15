package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/api"
)

const (
	minTokenLength, maxTokenLength = 16, 1024
	// Fewer different characters than this are a placeholder, not a secret.
	minTokenAlphabet = 5
	// A certificate has a kind if its subject has this and the kind's name as an organizational unit.
	unitPrefix = "rekap-"
)

// Access says who may call. Its zero value admits every program, without TLS.
type Access struct {
	tokens []token
	tls    *tls.Config
}

// token keeps a digest, so that the time of a comparison does not depend on the length either.
type token struct {
	digest [sha256.Size]byte
	kind   Rights
}

// CheckToken says why a secret cannot be a token, without quoting it.
func CheckToken(secret string) error {
	switch {
	case strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("a token must be printable ASCII without spaces")
	case len(secret) < minTokenLength || len(secret) > maxTokenLength:
		return fmt.Errorf("a token must have %d to %d characters", minTokenLength, maxTokenLength)
	case len(slices.Compact(slices.Sorted(slices.Values([]byte(secret))))) < minTokenAlphabet:
		return errors.New("this token is too easy to guess")
	default:
		return nil
	}
}

// AddToken admits the bearer of a secret.
func (a *Access) AddToken(kind Rights, secret string) error {
	const advice = "; make one with `openssl rand -hex 32`"
	if err := CheckToken(secret); err != nil {
		return fmt.Errorf("%w"+advice, err)
	}
	if other := a.kindOf(secret); other != 0 && other != kind {
		return fmt.Errorf("this token is also the %s token; each kind needs its own"+advice, other)
	}
	a.tokens = append(a.tokens, token{sha256.Sum256([]byte(secret)), kind})
	return nil
}

// UseTLS encrypts both listeners. If clientCAs is not nil, the certificates that they signed are credentials.
func (a *Access) UseTLS(own tls.Certificate, clientCAs *x509.CertPool) {
	a.tls = &tls.Config{Certificates: []tls.Certificate{own}, MinVersion: tls.VersionTLS12}
	if clientCAs != nil {
		// Health and the bearers of tokens need no certificate, so the handshake cannot demand one.
		a.tls.ClientCAs, a.tls.ClientAuth = clientCAs, tls.VerifyClientCertIfGiven
	}
}

// Guarded reports whether callers need credentials.
func (a *Access) Guarded() bool { return len(a.tokens) > 0 || a.takesCertificates() }

// ExposesTokens reports whether tokens travel unencrypted.
func (a *Access) ExposesTokens() bool { return len(a.tokens) > 0 && a.tls == nil }

func (a *Access) takesCertificates() bool { return a.tls != nil && a.tls.ClientCAs != nil }

func (a *Access) kindOf(secret string) (kind Rights) {
	digest := sha256.Sum256([]byte(secret))
	for _, known := range a.tokens {
		kind |= known.kind * Rights(subtle.ConstantTimeCompare(digest[:], known.digest[:]))
	}
	return kind
}

func kindsOfCertificate(certificate *x509.Certificate) (held Rights) {
	for _, kind := range kinds {
		if slices.Contains(certificate.Subject.OrganizationalUnit, unitPrefix+kind.String()) {
			held |= kind
		}
	}
	return held
}

// admit judges a caller by its Authorization header or, only if it sent none, by its certificate.
// So a proxy's certificate adds nothing to the token that it passes on. The connection may be nil.
func (a *Access) admit(needed Rights, authorization string, connection *tls.ConnectionState) error {
	switch {
	case needed&open != 0 || !a.Guarded():
		return nil
	case authorization != "":
		return a.admitBearer(needed, authorization)
	case connection == nil || len(connection.VerifiedChains) == 0:
		return api.Error(codes.Unauthenticated, "NO_CREDENTIALS", "this call needs "+a.wanted(needed), "needs", needed.String())
	case kindsOfCertificate(connection.VerifiedChains[0][0])&needed == 0:
		return api.Error(codes.PermissionDenied, "WRONG_KIND",
			"this certificate does not allow the call, which needs "+a.wanted(needed), "needs", needed.String())
	default:
		return nil
	}
}

func (a *Access) admitBearer(needed Rights, authorization string) error {
	scheme, secret, _ := strings.Cut(authorization, " ")
	switch kind := a.kindOf(strings.TrimSpace(secret)); {
	case kind == 0 || !strings.EqualFold(scheme, "Bearer"):
		return api.Error(codes.Unauthenticated, "UNKNOWN_TOKEN",
			"the token is not one of this server's; this call needs "+a.wanted(needed), "needs", needed.String())
	case kind&needed == 0:
		return api.Error(codes.PermissionDenied, "WRONG_KIND",
			fmt.Sprintf("a %s token does not allow this call, which needs %s", kind, a.wanted(needed)), "needs", needed.String())
	default:
		return nil
	}
}

// wanted tells a refused caller what would be admitted.
func (a *Access) wanted(needed Rights) string {
	var ways []string
	if len(a.tokens) > 0 {
		ways = append(ways, fmt.Sprintf("the %s token (--token, or the header `Authorization: Bearer TOKEN`)", needed))
	}
	if a.takesCertificates() {
		units := unitPrefix + strings.ReplaceAll(needed.String(), " or ", " or OU="+unitPrefix)
		ways = append(ways, fmt.Sprintf("a client certificate with OU=%s (--client-cert and --client-key)", units))
	}
	return strings.Join(ways, ", or ")
}
