package cli

import (
	"context"
	"log/slog"
	"regexp"

	"github.com/rekap/rekap/internal/app"
)

// deployedFlags are those of a service that runs on its own.
type deployedFlags struct {
	Folder   folderFlag    `embed:""`
	Kafka    string        `default:"127.0.0.1:9092" help:"Kafka brokers, as HOST:PORT,…"`
	Server   serverFlags   `embed:"" group:"Serving"`
	Pipeline pipelineFlags `embed:"" group:"Topics and events"`
}

func (f *deployedFlags) serve(ctx context.Context, c *console, services app.Services) error {
	services.Pipeline = f.Pipeline.settings(f.Kafka)
	options := f.Server.options(c)
	options.FolderConnectors = services.Jobs.Connectors
	return app.Serve(ctx, options, &services)
}

type serverFlags struct {
	Listen      string       `placeholder:"127.0.0.1:7070" help:"Address for gRPC."`
	HTTP        string       `placeholder:"127.0.0.1:7080" help:"Address for HTTP (default: that one, or any port if it is taken)."`
	Connector   []string     `placeholder:"FILE" sep:"none" help:"Run a Kafka Connect connector from its JSON or .properties file; may be repeated."`
	ConfigDir   string       `placeholder:"DIR" help:"Folder whose files the config provider file may read for connectors that are registered over REST."`
	ConfigEnv   wholePattern `placeholder:"REGEX" help:"Variables that the config provider env may read for them, such as 'CONNECT_.*'."`
	Insecure    bool         `help:"Allow addresses other than loopback without credentials, and tokens there without TLS."`
	LogFormat   string       `default:"text" enum:"text,json" help:"text or json."`
	LogLevel    string       `default:"info" enum:"debug,info,warn,error" help:"debug, info, warn or error."`
	StopTimeout duration     `default:"9s" help:"How long a stop may take. What is uncommitted by then is done again at the next start."`

	Access accessFlags `embed:"" group:"Access"`
}

func (f *serverFlags) options(c *console) *app.Options {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.LogLevel)) // the flag's enum has checked it
	var handler slog.Handler = slog.NewTextHandler(c.err, &slog.HandlerOptions{Level: level})
	if f.LogFormat == "json" {
		handler = slog.NewJSONHandler(c.err, &slog.HandlerOptions{Level: level})
	}
	return &app.Options{
		Name: c.command, Version: versionName(), Listen: f.Listen, HTTP: f.HTTP, ConnectorFiles: f.Connector,
		ConfigDir: f.ConfigDir, ConfigEnv: f.ConfigEnv.compiled,
		Insecure: f.Insecure, Access: app.Access(f.Access), StopTimeout: f.StopTimeout.Duration, Log: slog.New(handler),
	}
}

// wholePattern matches all of a name or none of it.
type wholePattern struct{ compiled *regexp.Regexp }

func (p *wholePattern) UnmarshalText(text []byte) (err error) {
	p.compiled, err = regexp.Compile("^(?:" + string(text) + ")$")
	return err
}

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
