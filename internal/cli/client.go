package cli

import (
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/remote"
)

const defaultAddress = "127.0.0.1:7070"

type clientFlags struct {
	Addr    []string `default:"127.0.0.1:7070" help:"Where rekap listens; a list, if the services run apart."`
	Timeout duration `default:"1m" help:"How long to wait through an outage."`

	Credentials credentialFlags `embed:"" group:"Credentials"`
	Insecure    bool            `group:"Credentials" help:"Send the token without TLS to addresses other than loopback."`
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

func (f *clientFlags) dial(c *console) (*remote.Client, error) {
	connection, err := (*app.Credentials)(&f.Credentials).Dial(f.Addr, f.Insecure)
	if err != nil {
		return nil, err
	}
	return &remote.Client{Client: connection, Timeout: max(f.Timeout.Duration, time.Second), Say: c.say}, nil
}
