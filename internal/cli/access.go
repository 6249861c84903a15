package cli

import (
	"crypto/tls"
	"crypto/x509"
	"strings"

	"google.golang.org/grpc"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/pkg/client"
)

// accessFlags say whom a server admits.
type accessFlags struct {
	ReadToken      string `placeholder:"TOKEN" help:"Bearer token for queries, status and metrics. Once any token is set, all but health needs credentials."`
	ReadTokenFile  string `placeholder:"FILE" help:"File of such tokens, one a line."`
	WriteToken     string `placeholder:"TOKEN" help:"Bearer token for sending events, and nothing else."`
	WriteTokenFile string `placeholder:"FILE" help:"File of such tokens, one a line."`
	AdminToken     string `placeholder:"TOKEN" help:"Bearer token for everything, including connectors."`
	AdminTokenFile string `placeholder:"FILE" help:"File of such tokens, one a line."`
	TLSCert        string `placeholder:"FILE" help:"PEM certificate with which gRPC and HTTP speak TLS."`
	TLSKey         string `placeholder:"FILE" help:"Its private key."`
	TLSClientCA    string `placeholder:"FILE" help:"Admit client certificates from this authority, by their OU: rekap-read, rekap-write or rekap-admin."`
}

func (f *accessFlags) load() (access server.Access, err error) {
	for _, given := range []struct {
		kind        server.Rights
		token, path string
	}{
		{server.Read, f.ReadToken, f.ReadTokenFile},
		{server.Write, f.WriteToken, f.WriteTokenFile},
		{server.Admin, f.AdminToken, f.AdminTokenFile},
	} {
		if err := addTokens(&access, given.kind, given.token, given.path); err != nil {
			return access, err
		}
	}
	if f.TLSCert == "" && f.TLSKey == "" {
		return access, checkThat(f.TLSClientCA == "", "--tls-client-ca needs --tls-cert and --tls-key")
	}
	own, err := readKeyPair("--tls-cert", f.TLSCert, "--tls-key", f.TLSKey)
	if err != nil {
		return access, err
	}
	clientCAs, err := readAuthorities("--tls-client-ca", f.TLSClientCA)
	access.UseTLS(own, clientCAs)
	return access, err
}

func addTokens(access *server.Access, kind server.Rights, token, path string) error {
	flag := "--" + kind.String() + "-token"
	if token != "" {
		if err := access.AddToken(kind, strings.TrimSpace(token)); err != nil {
			return usagef("%s: %w", flag, err)
		}
	}
	if path == "" {
		return nil
	}
	tokens, err := readSecretLines(flag+"-file", path)
	for i, token := range tokens {
		if err := access.AddToken(kind, token); err != nil {
			return usagef("%s-file: token %d: %w", flag, i+1, err)
		}
	}
	return err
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

func (f *credentialFlags) dialOptions() (options []grpc.DialOption, err error) {
	token, err := secretOf("--token", strings.TrimSpace(f.Token), f.TokenFile)
	if err != nil {
		return nil, err
	}
	if token != "" {
		if err := server.CheckToken(token); err != nil {
			return nil, usagef("--token: %w; give one of the server's", err)
		}
		options = append(options, client.WithToken(token))
	}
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
		options = append(options, client.WithTLS(config))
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
