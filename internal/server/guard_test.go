package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

const reader, writer, admin = "read-0123456789abcdef", "write-0123456789abcdef", "admin-0123456789abcdef"

func withTokens(t *testing.T) *Access {
	access, tokens := NewAccess(slog.New(slog.DiscardHandler)), Tokens{}
	for kind, secret := range map[Rights]string{Read: reader, Write: writer, Admin: admin} {
		if err := tokens.Add(kind, secret); err != nil {
			t.Fatal(err)
		}
	}
	access.SetTokens(tokens)
	return access
}

// ask takes "METHOD HOST/PATH", as it arrives at a local address, and returns the status and the body.
func ask(access *Access, local, line string, headers ...string) string {
	method, url, _ := strings.Cut(line, " ")
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(local)})
	request, answer := httptest.NewRequestWithContext(ctx, method, "http://"+url, nil), httptest.NewRecorder()
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	mux := http.NewServeMux()
	for _, pattern := range []string{"/", "/connectors", "/connectors/"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached ", pattern) })
	}
	access.guardHTTP(mux).ServeHTTP(answer, request)
	return fmt.Sprint(answer.Code, " ", answer.Body)
}

func TestWebPages(t *testing.T) {
	const loopback, container = "127.0.0.1", "192.0.2.2"
	const passes, refused, refusedAsConnect = "200 ", `403 {"code":7,`, `403 {"error_code":403,"message":`
	for _, c := range []struct{ name, local, line, headers, want string }{
		{"own page posts", loopback, "POST 127.0.0.1/v1/events", "Origin: http://127.0.0.1", passes},
		{"own page reads", loopback, "GET localhost:7080/v1/summaries", "Sec-Fetch-Site: same-origin", passes},
		{"own page on IPv6", "::1", "GET [::1]:7080/v1/summaries", "Sec-Fetch-Site: same-origin", passes},
		{"own page administers", loopback, "POST 127.0.0.1/connectors", "Origin: http://127.0.0.1", refusedAsConnect},
		{"other port posts", loopback, "POST 127.0.0.1/v1/events", "Origin: http://127.0.0.1:3000", refused},
		{"other site posts", loopback, "POST 127.0.0.1/v1/events", "Sec-Fetch-Site: cross-site", refused},
		{"other site posts a form", loopback, "POST 127.0.0.1/v1/events", "Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: document", refused},
		{"sandboxed page posts", loopback, "POST 127.0.0.1/v1/events", "Origin: null", refused},
		{"other site reads", loopback, "GET 127.0.0.1/v1/summaries", "Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: script", refused},
		{"other site administers", loopback, "POST 127.0.0.1/connectors", "Origin: https://page.example", refusedAsConnect},
		{"same site administers", loopback, "POST 127.0.0.1/connectors/a/restart", "Sec-Fetch-Site: same-site", refusedAsConnect},
		{"link to the page", loopback, "GET 127.0.0.1/", "Sec-Fetch-Site: cross-site", passes},
		{"link to metrics", loopback, "GET 127.0.0.1/metrics", "Sec-Fetch-Site: same-site|Sec-Fetch-Dest: document", passes},
		{"address bar", loopback, "GET localhost:7080/connectors", "Sec-Fetch-Site: none", passes},
		{"name pointed here posts", loopback, "POST page.example/v1/events", "Origin: http://page.example", refused},
		{"name pointed here reads", loopback, "GET page.example/v1/summaries", "", refused},
		{"name pointed here reads configs", loopback, "GET page.example:7080/connectors", "", refusedAsConnect},
		{"name pointed at a container posts", container, "POST page.example/v1/events", "Origin: http://page.example", refused},
		{"program posts by name", loopback, "POST box.example/v1/events", "", passes},
		{"probe by name", loopback, "GET box.example/healthz", "", passes},
		{"name pointed at a container reads", container, "GET page.example/v1/summaries", "", refused},
		{"name pointed at a container reads metrics", container, "GET sink.page.example/metrics", "", refused},
		{"name pointed at a container reads configs", container, "GET page.example/connectors", "", refusedAsConnect},
		{"program posts to a container by name", container, "POST box.example/v1/events", "", passes},
		{"script by an allowed name", container, "POST sink:7080/connectors", "", passes},
		{"scraper by an allowed name", container, "GET SINK.:7080/metrics", "", passes},
		{"own page under an allowed name", loopback, "POST sink/v1/events", "Origin: http://sink", passes},
	} {
		if got := ask(NewAccess(slog.Default(), "sink"), c.local, c.line, strings.Split(c.headers, "|")...); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
	bearer := "Authorization: Bearer " + admin
	if got := ask(withTokens(t), loopback, "POST rekap.example/v1/events", bearer, "Origin: https://rekap.example"); !strings.HasPrefix(got, passes) {
		t.Errorf("with tokens, any name should do: %s", got)
	}
	if got := ask(withTokens(t), loopback, "POST rekap.example/v1/events", bearer, "Origin: https://page.example"); !strings.Contains(got, "CROSS_ORIGIN") {
		t.Errorf("with tokens, another origin should not do: %s", got)
	}
}

func TestNoSpellingOfAPathLowersItsRight(t *testing.T) {
	for _, path := range []string{
		"/assets/../connectors", "/assets/%2e%2e/connectors", "/assets/..%2fconnectors", "/v1/../connectors", "/healthz/../connectors",
		"//connectors", "/%63onnectors", "/connectors/../connectors", "/connectors/assets/", "/connectors?/assets/", "/connectors/%2e%2e/assets/x",
	} {
		for _, method := range []string{"GET", "HEAD", "OPTIONS", "POST"} {
			if got := ask(withTokens(t), "127.0.0.1", method+" localhost"+path, "Authorization: Bearer "+reader); strings.Contains(got, "reached /connectors") {
				t.Errorf("%s %s: %s", method, path, got)
			}
		}
	}
}

func TestAuthorizationHeaders(t *testing.T) {
	for header, want := range map[string]string{
		"Bearer " + reader:   "200 ",
		"bearer   " + reader: "200 ",
		"":                   "needs the read or admin token",
		"Bearer":             "UNKNOWN_TOKEN",
		reader:               "UNKNOWN_TOKEN",
		"Basic " + reader:    "UNKNOWN_TOKEN",
		"Bearer " + writer:   "a write token does not allow this call",
	} {
		got := ask(withTokens(t), "127.0.0.1", "GET localhost/metrics", "Authorization: "+header)
		if !strings.Contains(got, want) || strings.Contains(got, "0123456789") {
			t.Errorf("%q: got %s, want %s", header, got, want)
		}
	}
}

func TestATokenOverridesTheCertificate(t *testing.T) {
	access := withTokens(t)
	access.UseTLS(tls.Certificate{}, x509.NewCertPool())
	certificates := []*x509.Certificate{{Subject: pkix.Name{OrganizationalUnit: []string{"rekap-admin"}}}}
	verified := &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{certificates}}
	for i, c := range []struct {
		authorization string
		connection    *tls.ConnectionState
		want          codes.Code
	}{
		{"", verified, codes.OK},
		{"Bearer " + writer, verified, codes.PermissionDenied},
		{"Bearer " + reader, new(tls.ConnectionState), codes.OK},
		{"", &tls.ConnectionState{PeerCertificates: certificates}, codes.Unauthenticated},
	} {
		if _, err := access.admit(Read|Admin, caller{authorization: c.authorization, connection: c.connection}); status.Code(err) != c.want {
			t.Errorf("case %d: got %v, want %s", i, err, c.want)
		}
	}
}

func TestEveryMethodOfTheAPIHasAPolicy(t *testing.T) {
	services := 0
	protoregistry.GlobalFiles.RangeFilesByPackage("rekap.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			services++
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				method := fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name())
				if rights := rpcPolicy[string(service.FullName())] | rpcPolicy[method]; rights == 0 || rights&open != 0 {
					t.Errorf("%s needs a right in rpcPolicy", method)
				}
			}
		}
		return true
	})
	if services == 0 {
		t.Error("no services were found")
	}
}
