package state

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	redisReadTimeout = 10 * time.Second
	// Callers retry, and say so.
	redisDialAttempts = 1
)

// errUnreadableURL stands for the parsers' messages, which can quote the password.
var errUnreadableURL = errors.New("write redis://[USER:PASSWORD@]HOST:PORT[/DB], redis+sentinel://…HOST:PORT,…/MASTER[/DB] or " +
	"redis+cluster://…HOST:PORT,…, with rediss for TLS; check the options, and percent-encode the password")

// urlParts finds what net/url cannot read: the topology in the scheme, and a list of hosts.
var urlParts = regexp.MustCompile(`^((?i:rediss?))(?:\+(sentinel|cluster))?://([^/?#]*@)?([^/?#]*)([^?#@]*(?:\?[^#]*)?)$`)

// redisURL is a URL taken apart, so that it can be put together as go-redis wants it for each topology.
type redisURL struct {
	url.URL
	topology string
	hosts    []string
	options  url.Values
	tls      *tls.Config
}

// newRedisClient also returns where the client connects to, for messages.
func newRedisClient(text string) (client redis.UniversalClient, where string, err error) {
	if strings.HasPrefix(text, "unix:") {
		return newSingleClient(text, nil)
	}
	u, err := parseRedisURL(text)
	if err != nil {
		return nil, "", err
	}
	switch u.topology {
	case "sentinel":
		return u.newSentinelClient()
	case "cluster":
		return u.newClusterClient()
	default:
		if len(u.hosts) > 1 {
			return nil, "", errors.New("several hosts need redis+sentinel:// or redis+cluster://")
		}
		return newSingleClient(u.forParser(), u.tls)
	}
}

func parseRedisURL(text string) (*redisURL, error) {
	parts := urlParts.FindStringSubmatch(text)
	if parts == nil {
		return nil, errUnreadableURL
	}
	scheme, topology, user, hosts, rest := parts[1], parts[2], parts[3], strings.Split(parts[4], ","), parts[5]
	parsed, err := url.Parse(scheme + "://" + user + hosts[0] + rest)
	if err != nil {
		return nil, errUnreadableURL
	}
	u := &redisURL{URL: *parsed, topology: topology}
	if u.options, err = url.ParseQuery(parsed.RawQuery); err != nil {
		return nil, errUnreadableURL
	}
	defaultPort := "6379"
	if topology == "sentinel" {
		defaultPort = "26379"
	}
	for _, host := range hosts {
		one, err := url.Parse("//" + host)
		if err != nil || host == "" && topology != "" {
			return nil, errUnreadableURL
		}
		u.hosts = append(u.hosts, net.JoinHostPort(one.Hostname(), cmp.Or(one.Port(), defaultPort)))
	}
	for _, option := range []string{"read_only", "replica_only", "route_by_latency", "route_randomly"} {
		if u.options.Has(option) {
			return nil, fmt.Errorf("%s would read replicas, whose lag looks like lost state; remove it", option)
		}
	}
	return u, u.readTLSOptions()
}

// take removes an option that go-redis does not know.
func (u *redisURL) take(option string) string {
	defer u.options.Del(option)
	return u.options.Get(option)
}

func (u *redisURL) readTLSOptions() error {
	ca, cert, key, name := u.take("tls_ca"), u.take("tls_cert"), u.take("tls_key"), u.take("tls_server_name")
	if u.Scheme != "rediss" {
		if ca+cert+key+name != "" {
			return errors.New("the tls_ options need a URL that starts with rediss")
		}
		return nil
	}
	// Without a name, each server must have a certificate for the host at which it is dialled.
	u.tls = &tls.Config{ServerName: name, MinVersion: tls.VersionTLS12}
	if ca != "" {
		authorities, err := os.ReadFile(ca)
		if err != nil {
			return fmt.Errorf("tls_ca: %w; give the path of a PEM file", errors.Unwrap(err))
		}
		if u.tls.RootCAs = x509.NewCertPool(); !u.tls.RootCAs.AppendCertsFromPEM(authorities) {
			return errors.New("tls_ca: the file has no PEM certificate; give that of the authority")
		}
	}
	if cert != "" || key != "" {
		own, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("tls_cert and tls_key: %w; give the paths of a PEM certificate and its key", cmp.Or(errors.Unwrap(err), err))
		}
		u.tls.Certificates = []tls.Certificate{own}
	}
	return nil
}

func (u *redisURL) forParser() string {
	plain := u.URL
	plain.RawQuery = u.options.Encode()
	return plain.String()
}

// preferOurs keeps the one thing that go-redis reads about TLS. Both are nil without TLS.
func preferOurs(ours, parsed *tls.Config) *tls.Config {
	if ours != nil {
		ours.InsecureSkipVerify = parsed.InsecureSkipVerify
	}
	return ours
}

func newSingleClient(text string, ours *tls.Config) (redis.UniversalClient, string, error) {
	o, err := redis.ParseURL(text)
	if err != nil {
		return nil, "", errUnreadableURL
	}
	o.TLSConfig = preferOurs(ours, o.TLSConfig)
	o.ContextTimeoutEnabled, o.DialerRetries, o.ReadTimeout = true, redisDialAttempts, cmp.Or(o.ReadTimeout, redisReadTimeout)
	return redis.NewClient(o), o.Addr, nil
}

func (u *redisURL) newSentinelClient() (redis.UniversalClient, string, error) {
	master, db, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	user, sentinelUser, sentinelPassword := u.User, u.take("sentinel_username"), u.take("sentinel_password")
	u.Path, u.RawPath = "/"+db, ""
	o, err := redis.ParseFailoverURL(u.forParser())
	if err != nil || master == "" || len(o.SentinelAddrs) > 1 {
		return nil, "", errUnreadableURL
	}
	// go-redis gives the login before the hosts to the sentinels. In our URLs it is always that of the data.
	o.MasterName, o.SentinelAddrs, o.SentinelUsername, o.SentinelPassword = master, u.hosts, sentinelUser, sentinelPassword
	if user != nil {
		o.Username = user.Username()
		o.Password, _ = user.Password()
	}
	o.TLSConfig = preferOurs(u.tls, o.TLSConfig)
	o.ContextTimeoutEnabled, o.DialerRetries, o.ReadTimeout = true, redisDialAttempts, cmp.Or(o.ReadTimeout, redisReadTimeout)
	where := fmt.Sprintf("%s (sentinels of %s)", strings.Join(u.hosts, ","), master)
	return redis.NewFailoverClient(o), where, nil
}

func (u *redisURL) newClusterClient() (redis.UniversalClient, string, error) {
	o, err := redis.ParseClusterURL(u.forParser())
	if err != nil || len(o.Addrs) > 1 {
		return nil, "", errUnreadableURL
	}
	if db := strings.Trim(u.Path, "/"); db != "" && db != "0" {
		return nil, "", errors.New("a cluster has only database 0; remove the path")
	}
	o.Addrs, o.TLSConfig = u.hosts, preferOurs(u.tls, o.TLSConfig)
	o.ContextTimeoutEnabled, o.DialerRetries, o.ReadTimeout = true, redisDialAttempts, cmp.Or(o.ReadTimeout, redisReadTimeout)
	where := strings.Join(u.hosts, ",") + " (a cluster)"
	return redis.NewClusterClient(o), where, nil
}
