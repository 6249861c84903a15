package app

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"strings"

	"google.golang.org/grpc"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/pkg/client"
)

// Access says whom a server admits. Its fields are the flags of the same names.
type Access struct {
	ReadToken, ReadTokenFile     string
	WriteToken, WriteTokenFile   string
	AdminToken, AdminTokenFile   string
	TLSCert, TLSKey, TLSClientCA string
	AllowHost                    []string
}

func (f *Access) load(log *slog.Logger) (*server.Access, error) {
	access := server.NewAccess(log, f.AllowHost...)
	for _, host := range f.AllowHost {
		if host == "" || strings.ContainsAny(host, "*:/ ") {
			return nil, settings.Usagef("--allow-host: %q is not a host name; give each name in full, without a scheme or a port", host)
		}
	}
	tokens, err := f.readTokens()
	if err != nil {
		return nil, err
	}
	if len(tokens) > 0 {
		access.SetTokens(tokens)
	}
	if f.TLSCert == "" && f.TLSKey == "" {
		return access, settings.Require(f.TLSClientCA == "", "--tls-client-ca needs --tls-cert and --tls-key")
	}
	own, err := readKeyPair("--tls-cert", f.TLSCert, "--tls-key", f.TLSKey)
	if err != nil {
		return nil, err
	}
	clientCAs, err := readAuthorities("--tls-client-ca", f.TLSClientCA)
	access.UseTLS(own, clientCAs)
	return access, err
}

// Credentials are what a client shows and trusts. Its fields are the flags of the same names.
type Credentials struct {
	Token, TokenFile             string
	TLS                          bool
	TLSCA, ClientCert, ClientKey string
}

// Dial does not connect yet.
func (f *Credentials) Dial(addresses []string, insecure bool, more ...grpc.DialOption) (*client.Client, error) {
	options, err := f.dialOptions(addresses, insecure)
	if err != nil {
		return nil, err
	}
	connection, err := client.Dial(addresses, append(options, more...)...)
	if err != nil {
		return nil, settings.Usagef("--addr: %w", err)
	}
	return connection, nil
}

// dialOptions refuses before anything is sent, if the token would reach one of the addresses in clear text.
func (f *Credentials) dialOptions(addresses []string, insecure bool) (options []grpc.DialOption, err error) {
	token, err := f.tokenSource()
	if err != nil {
		return nil, err
	}
	options = append(options, client.WithBearer(client.Bearer{Token: token, Insecure: insecure}))
	config := new(tls.Config)
	if config.RootCAs, err = readAuthorities("--tls-ca", f.TLSCA); err != nil {
		return nil, err
	}
	if f.ClientCert != "" || f.ClientKey != "" {
		own, err := readKeyPair("--client-cert", f.ClientCert, "--client-key", f.ClientKey)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{own}
	}
	if f.TLS || config.RootCAs != nil || config.Certificates != nil {
		return append(options, client.WithTLS(config)), nil
	}
	for _, address := range addresses {
		if token() != "" && !insecure && !client.IsLoopback(address) {
			return nil, settings.Usagef("the token would go to %s in clear text; add --tls or --tls-ca or, on a network that you trust, --insecure", address)
		}
	}
	return options, nil
}

func readKeyPair(certFlag, certPath, keyFlag, keyPath string) (pair tls.Certificate, err error) {
	if certPath == "" || keyPath == "" {
		return pair, settings.Usagef("give both %s and %s", certFlag, keyFlag)
	}
	cert, err := ReadSecretFile(certFlag, certPath)
	if err != nil {
		return pair, err
	}
	key, err := ReadSecretFile(keyFlag, keyPath)
	if err != nil {
		return pair, err
	}
	if pair, err = tls.X509KeyPair([]byte(cert), []byte(key)); err != nil {
		return pair, settings.Usagef("%s and %s: %w; give a PEM certificate and its key, without a passphrase", certFlag, keyFlag, err)
	}
	return pair, nil
}

// readAuthorities returns nil if there is no path.
func readAuthorities(flag, path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := ReadSecretFile(flag, path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	return pool, settings.Require(pool.AppendCertsFromPEM([]byte(text)), flag+": the file has no PEM certificate; give that of the authority")
}
