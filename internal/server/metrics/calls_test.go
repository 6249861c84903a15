package metrics

import (
	"testing"

	"google.golang.org/grpc/stats"
)

func TestWhichRPCsAreObserved(t *testing.T) {
	for method, want := range map[string]bool{
		"/rekap.v1.IngestService/RecordEvents": true,
		"/rekap.v1.IngestService/StreamEvents": false,
		"/rekap.v1.IngestService/MadeUp":       false,
		"/rekap.v1.StatusService/GetStatus":    false,
		"/grpc.health.v1.Health/Check":         false,
		"/rekap/v1.IngestService.RecordEvents": false,
		"":                                     false,
	} {
		if got := isObservedRPC(&stats.RPCTagInfo{FullMethodName: method}); got != want {
			t.Errorf("%q: %v", method, got)
		}
	}
}
