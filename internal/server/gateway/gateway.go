// Package gateway serves the page, and the query APIs as HTTP/JSON.
//
// It knows no message by name: grpc-gateway reads requests and writes responses
// from the protos' descriptors, so a new field needs no change here.
package gateway

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rekap/rekap/internal/telemetry"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// An answer must come within this time, and the viewer must take each message within it.
const timeout = time.Minute

// methods are by path. Arguments go in the query, since a device's id may hold any character.
var methods = map[string]string{
	"/v1/summary":          rekapv1.SummaryService_GetSummary_FullMethodName,
	"/v1/summaries/latest": rekapv1.SummaryService_ListLatestSummaries_FullMethodName,
	"/v1/summaries/watch":  rekapv1.SummaryService_WatchSummaries_FullMethodName,
	"/v1/devices/silent":   rekapv1.SummaryService_ListSilentDevices_FullMethodName,
	"/v1/summaries":        rekapv1.HistoryService_ListSummaries_FullMethodName,
	"/v1/devices":          rekapv1.HistoryService_ListDevices_FullMethodName,
	"/v1/devices/worst":    rekapv1.HistoryService_RankDevices_FullMethodName,
	"/v1/readings":         rekapv1.SummaryService_ListReadings_FullMethodName,
	"/v1/retractions":      rekapv1.SummaryService_ListRetractions_FullMethodName,
	"/v1/jobs":             rekapv1.JobService_ListJobs_FullMethodName,
	"/v1/row":              rekapv1.JobService_GetRow_FullMethodName,
	"/v1/rows":             rekapv1.RowService_ListRows_FullMethodName,
	"/v1/rows/rank":        rekapv1.RowService_RankRows_FullMethodName,
	"/v1/rows/watch":       rekapv1.JobService_WatchRows_FullMethodName,
	"/v1/rows/retractions": rekapv1.JobService_ListRowRetractions_FullMethodName,
	"/v1/joins":            rekapv1.JoinService_ListJoins_FullMethodName,
	"/v1/joins/explain":    rekapv1.JoinService_ExplainKey_FullMethodName,
	"/v1/status":           rekapv1.StatusService_GetStatus_FullMethodName,
	"/v1/lag":              rekapv1.StatusService_GetLag_FullMethodName,
	"/v1/checks":           rekapv1.CheckService_ListChecks_FullMethodName,
	"/v1/set-aside":        rekapv1.SetAsideService_ListSetAside_FullMethodName,
}

// DialOptions are for the client that Routes is given. A window that grew by itself would keep
// megabytes of updates for each viewer who does not read.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithStaticStreamWindowSize(64 << 10), grpc.WithStaticConnWindowSize(4 << 20)}
}

// Routes returns what adds the page and the API to a server's routes.
func Routes(services *client.Client) func(*http.ServeMux) {
	return func(mux *http.ServeMux) {
		g := &gateway{services: everyStatus{services.Conn(), services}, settings: newSettings()}
		g.serving, g.stop = context.WithCancel(context.Background())
		for path, name := range methods {
			mux.Handle("GET "+path, g.handler(describe(name)))
		}
		addPage(mux)
	}
}

type gateway struct {
	services grpc.ClientConnInterface
	// settings routes nothing; it is how grpc-gateway takes its options.
	settings *runtime.ServeMux
	// serving ends when the HTTP server begins to stop.
	serving  context.Context
	stop     context.CancelFunc
	hookStop sync.Once
}

func newSettings() *runtime.ServeMux {
	return runtime.NewServeMux(
		runtime.WithOutgoingHeaderMatcher(func(string) (string, bool) { return "", false }),
		runtime.WithForwardResponseOption(func(_ context.Context, w http.ResponseWriter, _ proto.Message) error {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout)) // best effort
			return nil
		}),
	)
}

type method struct {
	name              string
	request, response protoreflect.MessageType
	streams           bool
}

// describe panics on a name that is not in the protos, which the constants in methods rule out.
func describe(name string) method {
	found := must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(name[1:], "/", "."))))
	descriptor := found.(protoreflect.MethodDescriptor)
	return method{
		name: name, streams: descriptor.IsStreamingServer(),
		request:  must(protoregistry.GlobalTypes.FindMessageByName(descriptor.Input().FullName())),
		response: must(protoregistry.GlobalTypes.FindMessageByName(descriptor.Output().FullName())),
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (g *gateway) handler(m method) http.HandlerFunc {
	call := g.answer
	if m.streams {
		call = g.stream
	}
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		ctx := runtime.NewServerMetadataContext(r.Context(), runtime.ServerMetadata{})
		request := m.request.New().Interface()
		err := readQuery(request, r.URL.RawQuery)
		if err == nil {
			err = call(w, r.WithContext(asViewer(telemetry.PassTrace(ctx), r)), m, request)
		}
		if err != nil {
			runtime.HTTPError(ctx, g.settings, marshaler, w, r, err)
		}
	}
}

// asViewer makes calls with the viewer's token, so that the services decide what may be read.
func asViewer(ctx context.Context, r *http.Request) context.Context {
	if token := r.Header.Get("Authorization"); token != "" {
		return metadata.AppendToOutgoingContext(ctx, "authorization", token)
	}
	return ctx
}

func (g *gateway) answer(w http.ResponseWriter, r *http.Request, m method, request proto.Message) error {
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	response := m.response.New().Interface()
	if err := g.services.Invoke(ctx, m.name, request, response); err != nil {
		return err
	}
	runtime.ForwardResponseMessage(ctx, g.settings, marshaler, w, r, response, g.settings.GetForwardResponseOptions()...)
	return nil
}
