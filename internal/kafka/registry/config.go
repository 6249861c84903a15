package registry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/rekap/rekap/internal/serde"
)

// Config says how to reach a registry.
type Config struct {
	// URLs are those of its instances, with commas between. They may have a user and a password.
	URLs string
	// UserInfo is USER:PASSWORD. Token is a bearer token.
	UserInfo, Token string
	// These are in PEM. Without an Authority, the system's are trusted.
	Authority, Certificate, Key string
}

// HasCredentials reports whether the config names more than addresses.
func (c Config) HasCredentials() bool {
	return c != Config{URLs: c.URLs} || strings.Contains(c.URLs, "@")
}

// New does not connect yet. Its errors quote nothing of the config.
func New(config Config) (*Registry, error) {
	var addresses []string
	for text := range strings.SplitSeq(config.URLs, ",") {
		address, err := url.Parse(strings.TrimSpace(text))
		// Those signs show where a password with a slash, a hash or a question mark was cut in two.
		if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" || strings.Contains(address.Path, "@") || address.Fragment+address.RawQuery != "" {
			return nil, errors.New("write http://HOST:PORT or https://USER:PASSWORD@HOST, and percent-encode any of / ? # , % in the password")
		}
		if password, _ := address.User.Password(); address.User != nil && config.UserInfo == "" {
			config.UserInfo = address.User.Username() + ":" + password
		}
		address.User = nil
		addresses = append(addresses, strings.TrimSuffix(address.String(), "/"))
	}
	client, err := config.client(addresses)
	if err != nil {
		return nil, err
	}
	return &Registry{Name: strings.Join(addresses, ","), client: client, cache: serde.NewCache[uint32, *entry](cacheBytes)}, nil
}

func (c Config) client(addresses []string) (*sr.Client, error) {
	secure, err := c.tls()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, IdleConnTimeout: 30 * time.Second}
	// An instance that is silent must leave time for the next.
	client := &http.Client{Transport: boundedTransport{transport}, Timeout: fetchTimeout / time.Duration(len(addresses))}
	options := []sr.ClientOpt{sr.URLs(addresses...), sr.HTTPClient(client), sr.UserAgent("rekap")}
	switch user, password, hasPassword := strings.Cut(c.UserInfo, ":"); {
	case c.Token != "" && c.UserInfo != "":
		return nil, errors.New("give a user and a password, or a token, not both")
	case c.Token != "":
		options = append(options, sr.BearerToken(strings.TrimSpace(c.Token)))
	case hasPassword:
		options = append(options, sr.BasicAuth(user, password))
	case c.UserInfo != "":
		return nil, errors.New("write the credentials as USER:PASSWORD")
	}
	return sr.NewClient(options...)
}

func (c Config) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.Authority != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(c.Authority)) {
			return nil, errors.New("the authority is no certificate in PEM; export one with `keytool -exportcert -rfc`")
		}
	}
	if c.Certificate+c.Key != "" {
		pair, err := tls.X509KeyPair([]byte(c.Certificate), []byte(c.Key))
		if err != nil {
			return nil, errors.New("the client's certificate and key must both be PEM, belong together, and have no password")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// boundedTransport limits an answer, which the client reads whole.
type boundedTransport struct{ http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, 4*maxSchemaBytes)
	}
	return response, err
}

// cause takes off the layers that repeat the URL.
func cause(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}
