package cli

import (
	"errors"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/kafka/registry"
	"github.com/rekap/rekap/internal/settings"
)

// registryFlags are for every command that reads the fields of records.
type registryFlags struct {
	SchemaRegistry          string `placeholder:"URL,…" help:"Schema Registry, for Avro, Protobuf and JSON Schema: http://HOST:8081, or https://USER:PASSWORD@HOST."`
	SchemaRegistryFile      string `placeholder:"FILE" help:"File whose first line is that URL."`
	SchemaRegistryToken     string `placeholder:"TOKEN" help:"Bearer token for it."`
	SchemaRegistryTokenFile string `placeholder:"FILE" help:"File whose first line is that token."`
	SchemaRegistryCA        string `placeholder:"FILE" help:"PEM authority of its certificate (default: the system's)."`
	SchemaRegistryCert      string `placeholder:"FILE" help:"PEM certificate to show it."`
	SchemaRegistryKey       string `placeholder:"FILE" help:"That certificate's private key."`

	registry *registry.Registry
}

func (f *registryFlags) Validate() (err error) {
	var config registry.Config
	var errs [5]error
	readPEM := func(flag, path string) (string, error) {
		if path == "" {
			return "", nil
		}
		return app.ReadSecretFile(flag, path)
	}
	config.URLs, errs[0] = app.Secret("--schema-registry", f.SchemaRegistry, f.SchemaRegistryFile)
	config.Token, errs[1] = app.Secret("--schema-registry-token", f.SchemaRegistryToken, f.SchemaRegistryTokenFile)
	config.Authority, errs[2] = readPEM("--schema-registry-ca", f.SchemaRegistryCA)
	config.Certificate, errs[3] = readPEM("--schema-registry-cert", f.SchemaRegistryCert)
	config.Key, errs[4] = readPEM("--schema-registry-key", f.SchemaRegistryKey)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if config.URLs == "" {
		return settings.Require(!config.HasCredentials(), "a token or a certificate for the Schema Registry needs its URL in --schema-registry")
	}
	if f.registry, err = registry.New(config); err != nil {
		return settings.Usagef("--schema-registry: %w", err)
	}
	return nil
}
