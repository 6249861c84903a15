package database

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// JDBC is a database as a Kafka Connect connector names it.
type JDBC struct {
	// URL is jdbc:postgresql://HOST:PORT/NAME?OPTIONS or jdbc:sqlite:PATH. The "jdbc:" may be left out.
	URL string
	// User and Password yield to those in the URL, as they do with the JDBC driver.
	User, Password string
	// Untrusted keeps a PostgreSQL URL from naming local files, and from using the password in this process's environment.
	Untrusted bool
}

var (
	// jdbcOptions gives the JDBC driver's options the names that ours knows. Those without one only tune that driver.
	jdbcOptions = map[string]string{
		"user": "user", "password": "password", "ssl": "ssl", "sslmode": "sslmode",
		"sslrootcert": "sslrootcert", "sslcert": "sslcert", "sslkey": "sslkey", "sslpassword": "sslpassword",
		"currentSchema": "search_path", "ApplicationName": "application_name", "connectTimeout": "connect_timeout",
		"stringtype": "", "reWriteBatchedInserts": "", "prepareThreshold": "", "tcpKeepAlive": "", "socketTimeout": "", "loginTimeout": "",
	}
	fileOptions = []string{"sslrootcert", "sslcert", "sslkey"}
)

// Locate opens and creates nothing. Its errors never quote a password.
func (j JDBC) Locate() (Location, error) {
	address, query, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(j.URL), "jdbc:"), "?")
	switch scheme, rest, _ := strings.Cut(address, ":"); {
	case scheme == "postgresql" || scheme == "postgres":
		return j.locatePostgres(rest, query)
	case scheme != "sqlite":
		return Location{}, errors.New("write jdbc:postgresql://HOST:PORT/NAME or jdbc:sqlite:PATH; other databases are not supported")
	case query != "" || rest == "" || strings.HasPrefix(rest, ":") || strings.HasPrefix(rest, "file:"):
		return Location{}, errors.New("write jdbc:sqlite:PATH, with a file's plain path and no options")
	default:
		return locate(address)
	}
}

func (j JDBC) locatePostgres(place, query string) (Location, error) {
	if !strings.HasPrefix(place, "//") {
		place = "///" + strings.TrimPrefix(place, "/")
	}
	address, err := url.Parse("postgres:" + place)
	// Those signs show where a password with a slash or a hash was cut in two.
	if err != nil || strings.Contains(address.Path, "@") || address.Fragment != "" {
		return Location{}, errUnreadableURL
	}
	options, err := j.readOptions(query)
	if err != nil {
		return Location{}, err
	}
	inURL, _ := address.User.Password()
	user, password := cmp.Or(options.Get("user"), address.User.Username(), j.User), cmp.Or(options.Get("password"), inURL, j.Password)
	options.Del("user")
	options.Del("password")
	address.User = nil
	if user != "" {
		address.User = url.User(user)
	}
	address.Host, address.RawQuery = cmp.Or(address.Host, "localhost"), strings.ReplaceAll(options.Encode(), "+", "%20")
	location, err := locate(address.String())
	if err != nil {
		return Location{}, err
	}
	location.namesUser = user != ""
	if password != "" || j.Untrusted {
		location.postgres.Password = password
	}
	return location, nil
}

func (j JDBC) readOptions(query string) (url.Values, error) {
	options := url.Values{}
	for option := range strings.SplitSeq(query, "&") {
		name, escaped, hasValue := strings.Cut(option, "=")
		ours, known := jdbcOptions[name]
		value, err := url.QueryUnescape(escaped)
		switch {
		case option == "":
		case err != nil, !known && (!hasValue || strings.Contains(name, "@")): // the name may be the rest of a password
			return nil, errUnreadableURL
		case !known:
			return nil, fmt.Errorf("the option %.50q is not supported; remove it", name)
		case j.Untrusted && slices.Contains(fileOptions, name):
			return nil, fmt.Errorf("the option %s names a local file, which only a --connector file may do", name)
		case ours != "":
			options.Set(ours, value)
		}
	}
	if options.Has("ssl") && !strings.EqualFold(options.Get("ssl"), "false") && !options.Has("sslmode") {
		options.Set("sslmode", "verify-full")
	}
	options.Del("ssl")
	return options, nil
}

// DatabaseName is PostgreSQL's.
func (l Location) DatabaseName() string { return cmp.Or(l.postgres.Database, l.postgres.User) }

// NamesUser reports whether the JDBC settings said whom to log in as.
func (l Location) NamesUser() bool { return l.namesUser }
