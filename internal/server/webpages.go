package server

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/api"
)

// refuseWebPages keeps other sites' pages from acting through the user's browser,
// which can reach loopback and sends its client certificate unasked.
func refuseWebPages(r *http.Request, needed Rights, guarded bool) error {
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
	// Its posts have an Origin. Its reads look like a program's, so on loopback those are refused under any such name.
	host := (&url.URL{Host: r.Host}).Hostname()
	if guarded || host == "" || strings.EqualFold(host, "localhost") || net.ParseIP(host) != nil {
		return nil
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if origin != "" || needed&Write == 0 && local != nil && local.IP.IsLoopback() {
		return refuse(fmt.Sprintf("without tokens this API does not answer to the name %.200q; call it as localhost or by its IP address, or set tokens", host))
	}
	return nil
}

var crossOriginProtection http.CrossOriginProtection

func isCrossOrigin(r *http.Request) bool {
	// The standard check passes every GET.
	return crossOriginProtection.Check(&http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}) != nil
}
