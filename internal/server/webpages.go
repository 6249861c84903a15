package server

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/server/api"
)

// refuseWebPages keeps other sites' pages from acting through the user's browser,
// which can reach loopback and sends its client certificate unasked.
func (a *Access) refuseWebPages(r *http.Request, needed Rights) error {
	refuse := func(message string) error { return api.Error(codes.PermissionDenied, "CROSS_ORIGIN", message) }
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	followsLink := needed&Read != 0 && r.Header.Get("Sec-Fetch-Dest") == "document"
	switch {
	case needed&open != 0:
		return nil
	case needed == Admin && (origin != "" || site != "" && site != "none"):
		return refuse("web pages may not use this API; call it from a script")
	case isCrossOrigin(r) && !followsLink:
		return refuse("web pages from another origin may not use this API; call it from a program")
	}
	// A page's owner can point its name at this server, and then shares our origin, but has no credentials.
	// Its posts have an Origin. Its reads look like a program's, so those are refused under any such name.
	host := (&url.URL{Host: r.Host}).Hostname()
	if a.Guarded() || a.answersTo(host) || origin == "" && needed&Write != 0 {
		return nil
	}
	return refuse(fmt.Sprintf("without tokens this API does not answer to the name %.200q; "+
		"call it as localhost or by its IP address, give the service that name with --allow-host, or set tokens", host))
}

func (a *Access) answersTo(host string) bool {
	is := func(name string) bool {
		return strings.EqualFold(strings.TrimSuffix(host, "."), strings.TrimSuffix(name, "."))
	}
	return host == "" || net.ParseIP(host) != nil || is("localhost") || slices.ContainsFunc(a.hosts, is)
}

var crossOriginProtection http.CrossOriginProtection

func isCrossOrigin(r *http.Request) bool {
	// The standard check passes every GET.
	return crossOriginProtection.Check(&http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}) != nil
}
