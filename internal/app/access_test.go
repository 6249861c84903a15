package app

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/joiner"
)

const (
	readToken, writeToken, adminToken = "read-0123456789abcdef", "write-0123456789abcdef", "admin-0123456789abcdef"

	admitted, unknown, denied = "admitted", "unknown", "denied"
)

// promises says who may make a call besides an admin, as docs/guides/security.md does. It is not the server's table, on purpose.
var promises = map[string]*regexp.Regexp{
	"anyone": regexp.MustCompile(`^(/grpc\.(health|reflection)\..*|GET /(healthz|livez|assets/.*)?)$`),
	"write":  regexp.MustCompile(`^(/rekap\.v1\.IngestService/|/rekap\.v1\.SetAsideService/MarkRetried$|POST /v1/events$)`),
	"read":   regexp.MustCompile(`^(/rekap\.v1\.(History|Join|Row|Status|Check)Service/|/rekap\.v1\.JobService/(Get|List|Watch|Rank)|/rekap\.v1\.SummaryService/(Get|List|Watch)|/rekap\.v1\.SetAsideService/ListSetAside$|GET /v1/|GET /metrics$)`),
}

type caller struct {
	token       string
	certificate *testenv.Certificate
	// kinds is nil if the server should not know the caller.
	kinds []string
}

func (c caller) deserves(call string) string {
	allows := func(kind string) bool { return kind == "admin" || promises[kind].MatchString(call) }
	switch {
	case allows("anyone") || slices.ContainsFunc(c.kinds, allows):
		return admitted
	case c.kinds == nil:
		return unknown
	default:
		return denied
	}
}

func TestEveryCallIsGuardedByTokens(t *testing.T) {
	t.Parallel()
	// Tokens hold on loopback, and with --insecure.
	up := startUp(t, nil, Options{Insecure: true, Access: Access{ReadToken: readToken, WriteToken: writeToken, AdminToken: adminToken}})
	up.tryEveryCall(t, map[string]caller{
		"no token":      {},
		"unknown token": {token: readToken + "x"},
		"part of one":   {token: adminToken[:len(adminToken)-1]},
		"read token":    {token: readToken, kinds: []string{"read"}},
		"write token":   {token: writeToken, kinds: []string{"write"}},
		"admin token":   {token: adminToken, kinds: []string{"admin"}},
	})
}

func TestEveryCallIsGuardedByMutualTLS(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	authority := testenv.NewAuthority(t)
	own := authority.Issue()
	access := Access{TLSCert: own.CertFile, TLSKey: own.KeyFile, TLSClientCA: authority.CertFile}
	callers := map[string]caller{
		"no certificate":      {},
		"another authority":   {certificate: new(testenv.NewAuthority(t).Issue("rekap-admin"))},
		"no kind":             {certificate: new(authority.Issue("admin", "rekap-admins")), kinds: []string{}},
		"read":                {certificate: new(authority.Issue("rekap-read")), kinds: []string{"read"}},
		"write":               {certificate: new(authority.Issue("sensors", "rekap-write")), kinds: []string{"write"}},
		"read and write":      {certificate: new(authority.Issue("rekap-read", "rekap-write")), kinds: []string{"read", "write"}},
		"admin":               {certificate: new(authority.Issue("rekap-admin")), kinds: []string{"admin"}},
		"admin, as a proxy":   {certificate: new(authority.Issue("rekap-admin")), token: writeToken},
		"a token nobody gave": {token: writeToken},
	}
	startUp(t, &authority, Options{Access: access}).tryEveryCall(t, callers)
}

// runningUp is `rekap up` in the test's process, since only there can its routes be listed.
type runningUp struct {
	grpc, http string
	authority  *testenv.Certificate
	// rpcs are full method names, and routes are "METHOD PATH".
	rpcs, routes []string
}

func startUp(t *testing.T, authority *testenv.Certificate, options Options) *runningUp {
	up, everything := &runningUp{authority: authority}, &Up{Data: t.TempDir(), Services: Services{
		Pipeline: Pipeline{
			Kafka:  kafka.Config{SessionTimeout: 10 * time.Second},
			Events: kafka.TopicSpec{Name: "events", Partitions: 1}, Summaries: kafka.TopicSpec{Name: "summaries", Partitions: 1}, Valid: event.DefaultRange(),
		},
		State:   State{CommitInterval: 100 * time.Millisecond, CacheBytes: 1 << 20},
		Perekam: &Perekam{QueueBytes: 1 << 20, SpoolBytes: 1 << 20, DeliveryTimeout: testenv.Timeout},
		Perekap: &Perekap{Group: "group", Store: "store", Window: time.Hour, Horizon: time.Hour, SilentAfter: time.Hour},
		Sink:    &Sink{Name: "sink"},
		Jobs:    Jobs{Joins: []joiner.File{{Path: testenv.Path("examples/join/orders.yaml")}}},
	}}
	options.StopTimeout, options.Log = testenv.Timeout, testenv.Log(t)
	ready, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		stopped <- runProcess(t.Context(), &options, func(ctx context.Context, p *process) error {
			p.private = true
			a := &assembly{process: p, Services: &everything.Services}
			if _, err := everything.open(ctx, a); err != nil {
				return err
			}
			services, err := everything.services(ctx, a)
			if err != nil {
				return err
			}
			var mux *http.ServeMux
			p.companions = append(p.companions, server.Companion{API: unlistedAPI(), Routes: func(all *http.ServeMux) {
				all.HandleFunc("GET /unlisted", func(http.ResponseWriter, *http.Request) {})
				all.HandleFunc("POST /v1/unlisted", func(http.ResponseWriter, *http.Request) {})
				mux = all
			}})
			return p.serve(ctx, func(ctx context.Context) error {
				defer close(ready)
				err := up.survey(ctx, p)
				up.routes = routesOf(mux)
				return err
			}, services...)
		})
	}()
	select {
	case err := <-stopped:
		t.Fatal(err)
	case <-ready:
		t.Cleanup(func() { testenv.Must(t, <-stopped) })
	}
	for _, known := range []string{rekapv1.IngestService_StreamEvents_FullMethodName, "/test.Unlisted/Call", "POST /v1/events", "DELETE /connectors/x", "GET /"} {
		if !slices.Contains(slices.Concat(up.rpcs, up.routes), known) {
			t.Fatalf("%s is not among %q and %q", known, up.rpcs, up.routes)
		}
	}
	return up
}

// unlistedAPI stands for one that somebody adds without a thought for access.
func unlistedAPI() *grpc.ServiceDesc {
	return &grpc.ServiceDesc{ServiceName: "test.Unlisted", Streams: []grpc.StreamDesc{{
		StreamName: "Call", ServerStreams: true, Handler: func(any, grpc.ServerStream) error { return nil },
	}}}
}

// survey lists the RPCs by reflection, and records an event, so that a watch answers at once.
func (up *runningUp) survey(ctx context.Context, p *process) error {
	up.grpc, up.http = p.grpc.Addr().String(), p.http.Addr().String()
	own, err := p.self()
	if err != nil {
		return err
	}
	const envelope = `{"event_id":"e","occurred_at":"2020-01-01T08:05:00Z","data":{"id_perangkat":"x","suhu_c":24.5}}`
	_, err = own.Ingest.RecordEvents(ctx, &rekapv1.RecordEventsRequest{Events: []*rekapv1.Event{{Envelope: envelope}}})
	if err = errors.Join(err, own.Drain(ctx, testenv.Timeout)); err != nil {
		return err
	}
	connection, err := grpc.NewClient(up.grpc, p.pipe.DialOption(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer connection.Close()
	reflection, err := grpc_reflection_v1.NewServerReflectionClient(connection).ServerReflectionInfo(ctx)
	if err != nil {
		return err
	}
	_ = reflection.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: new(grpc_reflection_v1.ServerReflectionRequest_ListServices)})
	answer, err := reflection.Recv()
	for _, service := range answer.GetListServicesResponse().GetService() {
		descriptor, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.GetName()))
		if descriptor == nil {
			up.rpcs = append(up.rpcs, "/"+service.GetName()+"/Call")
			continue
		}
		methods := descriptor.(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			up.rpcs = append(up.rpcs, "/"+service.GetName()+"/"+string(methods.Get(i).Name()))
		}
	}
	return err
}

// routesOf returns a request for each pattern. A ServeMux has no way to list them but its private index.
func routesOf(mux *http.ServeMux) []string {
	index := reflect.ValueOf(mux).Elem().FieldByName("index")
	lists := []reflect.Value{index.FieldByName("multis")}
	for _, list := range index.FieldByName("segments").Seq2() {
		lists = append(lists, list)
	}
	routes, wildcard := map[string]bool{}, regexp.MustCompile(`\{[^$]*?\}`)
	for _, list := range lists {
		for _, pattern := range list.Seq2() {
			field := func(name string) string { return pattern.Elem().FieldByName(name).String() }
			path := wildcard.ReplaceAllString(strings.TrimSpace(strings.TrimPrefix(field("str"), field("method"))), "x")
			if strings.HasSuffix(path, "/") {
				path += "x"
			}
			for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
				if field("method") == "" || field("method") == method {
					routes[method+" "+strings.TrimSuffix(path, "{$}")] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(routes))
}

func (up *runningUp) tryEveryCall(t *testing.T, callers map[string]caller) {
	t.Logf("%d RPCs and %d routes", len(up.rpcs), len(up.routes))
	for name, c := range callers {
		options, transport, scheme := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, new(http.Transport), "http://"
		if up.authority != nil {
			config := &tls.Config{RootCAs: up.authority.Pool()}
			if c.certificate != nil {
				config.Certificates = []tls.Certificate{c.certificate.Certificate}
			}
			options, transport.TLSClientConfig, scheme = append(options, client.WithTLS(config)), config, "https://"
		}
		if c.token != "" {
			options = append(options, client.WithToken(c.token))
		}
		connection, err := grpc.NewClient(up.grpc, options...)
		testenv.Must(t, err)
		for _, rpc := range up.rpcs {
			if got, want := tryRPC(t, connection, rpc), c.deserves(rpc); got != want {
				t.Errorf("%s, %s: %s, want %s", name, rpc, got, want)
			}
		}
		for _, route := range up.routes {
			if got, want := tryRoute(t, transport, scheme+up.http, route, c.token), c.deserves(route); got != want {
				t.Errorf("%s, %s: %s, want %s", name, route, got, want)
			}
		}
		transport.CloseIdleConnections()
		testenv.Must(t, connection.Close())
	}
}

func tryRPC(t *testing.T, connection *grpc.ClientConn, rpc string) string {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
	defer cancel()
	stream, err := connection.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, rpc)
	testenv.Must(t, err)
	_, _ = stream.SendMsg(new(emptypb.Empty)), stream.CloseSend() // a refusal shows in the answer
	switch err := stream.RecvMsg(new(emptypb.Empty)); status.Code(err) {
	case codes.Unauthenticated:
		return unknown
	case codes.PermissionDenied:
		return denied
	case codes.OK, codes.InvalidArgument, codes.NotFound:
		return admitted
	default:
		if errors.Is(err, io.EOF) || len(status.Convert(err).Details()) > 0 { // only the services add details
			return admitted
		}
		return err.Error()
	}
}

func tryRoute(t *testing.T, transport *http.Transport, base, route, token string) string {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, base+path, nil)
	testenv.Must(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusUnauthorized && strings.HasPrefix(response.Header.Get("WWW-Authenticate"), "Bearer"):
		return unknown
	case response.StatusCode == http.StatusForbidden:
		return denied
	case response.StatusCode == http.StatusUnauthorized:
		return "401 without a challenge"
	default:
		return admitted
	}
}
