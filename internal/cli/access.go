package cli

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"strings"

	"google.golang.org/grpc"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/pkg/client"
)

// accessFlags say whom a server admits.
type accessFlags struct {
	ReadToken      string `placeholder:"TOKEN" help:"Bearer token for queries, status and metrics. Once any token is set, all but health needs credentials."`
	ReadTokenFile  string `placeholder:"FILE" help:"File of such tokens, one a line. A change takes effect within seconds."`
	WriteToken     string `placeholder:"TOKEN" help:"Bearer token for sending events, and nothing else."`
	WriteTokenFile string `placeholder:"FILE" help:"File of such tokens, one a line. A change takes effect within seconds."`
	AdminToken     string `placeholder:"TOKEN" help:"Bearer token for everything, including connectors."`
	AdminTokenFile string `placeholder:"FILE" help:"File of such tokens, one a line. A change takes effect within seconds."`
	TLSCert        string `placeholder:"FILE" help:"PEM certificate with which gRPC and HTTP speak TLS."`
	TLSKey         string `placeholder:"FILE" help:"Its private key."`
	TLSClientCA    string `placeholder:"FILE" help:"Admit client certificates from this authority, by their OU: rekap-read, rekap-write or rekap-admin."`

	AllowHost []string `placeholder:"NAME" help:"Host names under which HTTP answers without credentials, besides localhost and IP addresses."`
}

func (f *accessFlags) load(log *slog.Logger) (*server.Access, error) {
	access := server.NewAccess(log, f.AllowHost...)
	for _, host := range f.AllowHost {
		if host == "" || strings.ContainsAny(host, "*:/ ") {
			return nil, usagef("--allow-host: %q is not a host name; give each name in full, without a scheme or a port", host)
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
		return access, checkThat(f.TLSClientCA == "", "--tls-client-ca needs --tls-cert and --tls-key")
	}
	own, err := readKeyPair("--tls-cert", f.TLSCert, "--tls-key", f.TLSKey)
	if err != nil {
		return nil, err
	}
	clientCAs, err := readAuthorities("--tls-client-ca", f.TLSClientCA)
	access.UseTLS(own, clientCAs)
	return access, err
}

// credentialFlags are what a client shows and trusts. No name is also a server's, as the two would share a variable.
type credentialFlags struct {
	Token      string `placeholder:"TOKEN" help:"Bearer token to send."`
	TokenFile  string `placeholder:"FILE" help:"File whose first line is that token."`
	TLS        bool   `help:"Connect with TLS, trusting the system's authorities. The flags below imply it."`
	TLSCA      string `name:"tls-ca" placeholder:"FILE" help:"PEM file of the authorities to trust instead."`
	ClientCert string `placeholder:"FILE" help:"PEM certificate to show, for mutual TLS."`
	ClientKey  string `placeholder:"FILE" help:"Its private key."`
}

// dialOptions refuses before anything is sent, if the token would reach one of the addresses in clear text.
func (f *credentialFlags) dialOptions(addresses []string, insecure bool) (options []grpc.DialOption, err error) {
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
			return nil, usagef("the token would go to %s in clear text; add --tls or --tls-ca or, on a network that you trust, --insecure", address)
		}
	}
	return options, nil
}

func readKeyPair(certFlag, certPath, keyFlag, keyPath string) (pair tls.Certificate, err error) {
	if certPath == "" || keyPath == "" {
		return pair, usagef("give both %s and %s", certFlag, keyFlag)
	}
	cert, err := readSecretFile(certFlag, certPath)
	if err != nil {
		return pair, err
	}
	key, err := readSecretFile(keyFlag, keyPath)
	if err != nil {
		return pair, err
	}
	if pair, err = tls.X509KeyPair([]byte(cert), []byte(key)); err != nil {
		return pair, usagef("%s and %s: %w; give a PEM certificate and its key, without a passphrase", certFlag, keyFlag, err)
	}
	return pair, nil
}

// readAuthorities returns nil if there is no path.
func readAuthorities(flag, path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := readSecretFile(flag, path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	return pool, checkThat(pool.AppendCertsFromPEM([]byte(text)), flag+": the file has no PEM certificate; give that of the authority")
}
