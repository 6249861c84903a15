package gateway

import (
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/web"
)

// ask goes to a gateway behind which nothing listens.
func ask(t *testing.T, target string, header ...string) *httptest.ResponseRecorder {
	t.Helper()
	nobody, err := client.Dial([]string{testenv.FreeAddress(t)})
	testenv.Must(t, err)
	defer nobody.Close()
	mux, request, response := http.NewServeMux(), httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	Routes(nobody)(mux)
	mux.ServeHTTP(response, request)
	return response
}

func TestEveryQueryHasARouteAndNoChangeHasOne(t *testing.T) {
	var queries []string
	protoregistry.GlobalFiles.RangeFilesByPackage("rekap.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := 0; j < service.Methods().Len() && service.Name() != "IngestService"; j++ {
				queries = append(queries, "/"+string(service.FullName())+"/"+string(service.Methods().Get(j).Name()))
			}
		}
		return true
	})
	changes := []string{
		rekapv1.SetAsideService_ClearSetAside_FullMethodName, rekapv1.SetAsideService_MarkRetried_FullMethodName, rekapv1.SummaryService_Retract_FullMethodName,
		rekapv1.SetAsideService_RetrySetAside_FullMethodName, rekapv1.JobService_RetractRows_FullMethodName, rekapv1.ImportService_ImportRows_FullMethodName,
	}
	queries = slices.DeleteFunc(queries, func(method string) bool { return slices.Contains(changes, method) })
	slices.Sort(queries)
	if routed := slices.Sorted(maps.Values(methods)); !slices.Equal(routed, queries) {
		t.Errorf("the routes are for %v, want %v", routed, queries)
	}
}

func TestAFaultyQueryIsRefusedByName(t *testing.T) {
	for target, want := range map[string]string{
		"/v1/summaries?device=a":                             `query has \"device\", which this route does not take; it takes device_ids, start_time`,
		"/v1/status?verbose":                                 "it takes nothing",
		"/v1/summaries?device_ids=100%":                      "percent-encode each value",
		"/v1/summaries?device_ids=%ff":                       "device_ids is not UTF-8",
		"/v1/summaries?start_time=2026-11-07":                "write a time such as 2026-11-07T08:00:00Z",
		"/v1/summaries?start_time=2026-11-07T08:00:00+07:00": "%2B for the +",
		"/v1/summaries?every=day":                            "write one of PERIOD_UNSPECIFIED, PERIOD_DAY",
		"/v1/summaries?above_c=warm":                         "write a number",
		"/v1/summaries?page_size=1&pageSize=2":               "page_size is given 2 times",
		"/v1/devices/silent?silent_for=15":                   "write a duration",
		"/v1/joins/explain?key=a&binary_key=YQ==":            "binary_key cannot be read",
		"/v1/summaries/watch?device_id=a":                    "it takes device_ids",
	} {
		response := ask(t, target)
		if body := response.Body.String(); response.Code != http.StatusBadRequest || !strings.Contains(body, want) || !strings.Contains(body, "INVALID_FIELD") {
			t.Errorf("%s: %d %s, want 400 with %s", target, response.Code, body, want)
		}
	}
}

func TestThePagesFilesAreTypedGuardedAndRevalidated(t *testing.T) {
	testenv.Must(t, fs.WalkDir(web.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		target := "/" + strings.TrimSuffix(name, "index.html")
		response := ask(t, target)
		header := response.Header()
		if response.Code != http.StatusOK || header.Get("Content-Type") == "" || !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: %d with %v", target, response.Code, header)
		}
		if again := ask(t, target, "If-None-Match", header.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s with its ETag: %d", target, again.Code)
		}
		return nil
	}))
	for _, target := range []string{"/assets/", "/assets/data", "/assets/absent.js", "/package.json"} {
		if response := ask(t, target); response.Code != http.StatusNotFound {
			t.Errorf("%s: %d, want 404", target, response.Code)
		}
	}
}
