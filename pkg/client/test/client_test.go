// These tests stand apart, or what they import would enter the go.sum of every program that uses the client.
package test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// history is a server that may stop having the service, as when another process takes its address.
type history struct {
	rekapv1.UnimplementedHistoryServiceServer
	name, address string
	health        *health.Server
	gone          atomic.Bool
	// tokens counts the calls that carried one.
	tokens atomic.Int64
}

func serveHistory(t *testing.T, name string, options ...grpc.ServerOption) *history {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	h := &history{name: name, address: listener.Addr().String(), health: health.NewServer()}
	server := grpc.NewServer(append(options, grpc.UnaryInterceptor(h.intercept))...)
	rekapv1.RegisterHistoryServiceServer(server, h)
	grpc_health_v1.RegisterHealthServer(server, h.health)
	h.health.SetServingStatus(rekapv1.HistoryService_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return h
}

func (h *history) intercept(ctx context.Context, request any, call *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	h.tokens.Add(int64(len(metadata.ValueFromIncomingContext(ctx, "authorization"))))
	switch {
	case !h.gone.Load():
		return handle(ctx, request)
	case call.FullMethod == grpc_health_v1.Health_Check_FullMethodName:
		return nil, status.Error(codes.NotFound, "unknown service")
	default:
		return nil, status.Error(codes.Unimplemented, "unknown service")
	}
}

func (h *history) ListDevices(context.Context, *rekapv1.ListDevicesRequest) (*rekapv1.ListDevicesResponse, error) {
	return &rekapv1.ListDevicesResponse{NextPageToken: h.name}, nil
}

func dial(t *testing.T, addresses []string, options ...grpc.DialOption) *client.Client {
	c, err := client.Dial(addresses, options...)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func whoAnswers(ctx context.Context, c *client.Client) (string, error) {
	response, err := c.History.ListDevices(ctx, new(rekapv1.ListDevicesRequest))
	return response.GetNextPageToken(), err
}

func TestACallFollowsAServiceToAnotherAddress(t *testing.T) {
	first, second := serveHistory(t, "first"), serveHistory(t, "second")
	c := dial(t, []string{first.address, second.address})
	for _, want := range []string{"first", "second"} {
		if got, err := whoAnswers(t.Context(), c); got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
		first.gone.Store(true)
	}
}

// serveDNS gives every name the address 127.0.0.1, and never answers a question for TXT.
func serveDNS(t *testing.T) (address string) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			var message dnsmessage.Message
			if message.Unpack(packet[:n]) != nil || message.Questions[0].Type == dnsmessage.TypeTXT {
				continue
			}
			message.Response, message.Authoritative = true, true
			if question := message.Questions[0]; question.Type == dnsmessage.TypeA {
				header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
				message.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}}}
			}
			answer, _ := message.Pack()
			_, _ = socket.WriteTo(answer, from)
		}
	}()
	return socket.LocalAddr().String()
}

// byName is the server's address under a name that is not known to be loopback.
func (h *history) byName(t *testing.T) []string {
	return []string{fmt.Sprintf("dns://%s/%s", serveDNS(t), strings.Replace(h.address, "127.0.0.1", "sink.test.", 1))}
}

func TestANameResolvesWithoutItsTXTRecord(t *testing.T) {
	if got, err := whoAnswers(t.Context(), dial(t, serveHistory(t, "named").byName(t))); got != "named" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestATokenLeavesTheHostOnlyWithTLSOrOnPurpose(t *testing.T) {
	authority := testenv.NewAuthority(t)
	withToken, none := client.WithToken("secret"), client.WithToken("")
	onPurpose := client.WithBearer(client.Bearer{Token: func() string { return "secret" }, Insecure: true})
	passedOn := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer viewer")
	for name, c := range map[string]struct {
		option                grpc.DialOption
		local, tls, passingOn bool
		want                  codes.Code
		sendsToken            bool
	}{
		"plaintext":             {option: withToken, want: codes.Unauthenticated},
		"plaintext, passed on":  {option: none, passingOn: true, want: codes.Unauthenticated},
		"plaintext, no token":   {option: none},
		"plaintext, on purpose": {option: onPurpose, sendsToken: true},
		"loopback":              {option: withToken, local: true, sendsToken: true},
		"TLS":                   {option: withToken, tls: true, sendsToken: true},
	} {
		var serving []grpc.ServerOption
		dialing, ctx := []grpc.DialOption{c.option}, t.Context()
		if c.tls {
			serving = append(serving, grpc.Creds(credentials.NewServerTLSFromCert(new(authority.Issue().Certificate))))
			dialing = append(dialing, client.WithTLS(&tls.Config{InsecureSkipVerify: true})) // the certificate names only loopback
		}
		if c.passingOn {
			ctx = passedOn
		}
		h := serveHistory(t, name, serving...)
		addresses := h.byName(t)
		if c.local {
			addresses = []string{h.address}
		}
		if _, err := whoAnswers(ctx, dial(t, addresses, dialing...)); status.Code(err) != c.want || (h.tokens.Load() > 0) != c.sendsToken {
			t.Errorf("%s: got %v, and the server saw %d tokens", name, err, h.tokens.Load())
		}
	}
}
