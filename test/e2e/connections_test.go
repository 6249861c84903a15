package e2e

import (
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rekap/rekap/internal/testing/linktest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestClientsGetOverALinkThatWentSilent(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	link := linktest.NewLink(t, "grpc://"+s.addressOf("up"))
	link.Set(true)
	s.run("import", exampleFile, "--wait")
	watch := spawn(t, "", "watch", "--addr", link.Address)
	awaitWatched := func(device string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			return testenv.Unless(strings.Contains(watch.Stdout.String(), device), "the watch lacks %s", device)
		})
	}
	awaitWatched("sensor-01")
	web := spawn(t, "", "web", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--addr", link.Address).awaitReady()

	link.Silence()
	s.run("import", writeFile(t, "more.jsonl", `{"event_id":"x","occurred_at":"2026-11-07T09:10:00Z","data":{"id_perangkat":"meanwhile","suhu_c":1}}`), "--wait")
	awaitWatched("meanwhile")
	expectContains(t, watch.Stderr.String(), "the watch was cut")
	web.AwaitLog("serving again")
	expectContains(t, statusWithToken(t, web.url()+"/v1/summaries", ""), "200")
}

func TestAStopIsCleanBesideConnectionsThatNeverFinishAHandshake(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	up := s.processes["up"]
	for _, address := range []string{s.addressOf("up"), strings.TrimPrefix(up.url(), "http://")} {
		for _, start := range []string{"", "PRI"} {
			connection, err := net.Dial("tcp", address)
			testenv.Must(t, err)
			t.Cleanup(func() { _ = connection.Close() })
			_, err = connection.Write([]byte(start))
			testenv.Must(t, err)
		}
	}
	s.run("status") // connections are accepted in order, so the server has the others now
	up.stop()
}

func TestEveryHealthWatcherHearsOfAStop(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	connection, err := grpc.NewClient(s.addressOf("up"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(t, err)
	defer connection.Close()
	watches := make([]grpc_health_v1.Health_WatchClient, 300)
	for i := range watches {
		service := []string{"", "rekap.v1.IngestService", "rekap.v1.StatusService"}[i%3]
		watches[i], err = grpc_health_v1.NewHealthClient(connection).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})
		testenv.Must(t, err)
	}
	expectAll := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
		t.Helper()
		for i, watch := range watches {
			if response, err := watch.Recv(); response.GetStatus() != want {
				t.Fatalf("watcher %d got %v, %v; want %s", i, response, err, want)
			}
		}
	}
	expectAll(grpc_health_v1.HealthCheckResponse_SERVING)
	s.processes["up"].stop()
	expectAll(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
}
