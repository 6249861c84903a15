package server

import (
	"net/http"
	"strings"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Rights is a set of things that a caller may do. A call needs any one of those that the policy names for it.
type Rights uint8

// A token has one of these kinds. A certificate may have several.
const (
	Read Rights = 1 << iota
	Write
	// Admin may do everything.
	Admin

	// open marks what needs no credentials.
	open Rights = 1 << 7
)

var kinds = []Rights{Read, Write, Admin}

func (r Rights) String() string {
	var names []string
	for i, name := range []string{"read", "write", "admin"} {
		if r&kinds[i] != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// rpcPolicy is by service, or by method where they differ. One that is not listed needs Admin.
var rpcPolicy = map[string]Rights{
	"grpc.health.v1.Health": open,
	// grpcurl asks for the schema before each call, also that of health. The schema is no secret.
	"grpc.reflection.v1.ServerReflection":      open,
	"grpc.reflection.v1alpha.ServerReflection": open,

	"rekap.v1.IngestService":  Write,
	"rekap.v1.CheckService":   Read,
	"rekap.v1.HistoryService": Read,
	"rekap.v1.JoinService":    Read,
	"rekap.v1.RowService":     Read,
	"rekap.v1.StatusService":  Read,
	"rekap.v1.ImportService":  Admin,

	rekapv1.JobService_ListJobs_FullMethodName:           Read,
	rekapv1.JobService_GetRow_FullMethodName:             Read,
	rekapv1.JobService_WatchRows_FullMethodName:          Read,
	rekapv1.JobService_ListRowRetractions_FullMethodName: Read,
	rekapv1.JobService_RetractRows_FullMethodName:        Admin,

	rekapv1.SummaryService_GetSummary_FullMethodName:          Read,
	rekapv1.SummaryService_ListLatestSummaries_FullMethodName: Read,
	rekapv1.SummaryService_ListSilentDevices_FullMethodName:   Read,
	rekapv1.SummaryService_WatchSummaries_FullMethodName:      Read,
	rekapv1.SummaryService_ListReadings_FullMethodName:        Read,
	rekapv1.SummaryService_ListRetractions_FullMethodName:     Read,
	rekapv1.SummaryService_Retract_FullMethodName:             Admin,

	rekapv1.SetAsideService_ListSetAside_FullMethodName:  Read,
	rekapv1.SetAsideService_MarkRetried_FullMethodName:   Write,
	rekapv1.SetAsideService_ClearSetAside_FullMethodName: Admin,
	rekapv1.SetAsideService_RetrySetAside_FullMethodName: Admin,
}

// routePolicy is by ServeMux pattern. A request that matches none needs Admin.
var routePolicy = map[string]Rights{
	"GET /healthz": open,
	"GET /livez":   open,
	// The page's files hold no data.
	"GET /{$}":     open,
	"GET /assets/": open,

	"POST /v1/events": Write,
	"GET /v1/":        Read,
	"GET /metrics":    Read,
}

// policyMatcher reads a path exactly as the mux of the routes will, however it is escaped.
var policyMatcher = func() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern := range routePolicy {
		mux.Handle(pattern, http.NotFoundHandler())
	}
	return mux
}()

func neededForRPC(fullMethod string) Rights {
	service, _, _ := strings.Cut(strings.TrimPrefix(fullMethod, "/"), "/")
	return rpcPolicy[service] | rpcPolicy[fullMethod] | Admin
}

// IsQuery reports whether the read token allows a call.
func IsQuery(fullMethod string) bool { return neededForRPC(fullMethod)&Read != 0 }

func neededForRoute(r *http.Request) Rights {
	_, pattern := policyMatcher.Handler(r)
	return routePolicy[pattern] | Admin
}
