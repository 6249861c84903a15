package e2e

import (
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/linktest"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// awaitHealth waits until gRPC and HTTP both give the answer.
func (s *system) awaitHealth(role string, serving bool) {
	s.t.Helper()
	connection, err := grpc.NewClient(s.processes[role].address(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(s.t, err)
	defer connection.Close()
	url := "http://" + s.processes[role].AwaitLog(`msg=listening .*http=(\S+)`) + "/healthz"
	testenv.Eventually(s.t, func() error {
		answer, err := grpc_health_v1.NewHealthClient(connection).Check(s.t.Context(), new(grpc_health_v1.HealthCheckRequest))
		if err != nil {
			return err
		}
		page, err := http.Get(url)
		if err != nil {
			return err
		}
		defer page.Body.Close()
		return testenv.Unless((answer.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING) == serving && (page.StatusCode == http.StatusOK) == serving,
			"%s is %s and %s", role, answer.GetStatus(), page.Status)
	})
}

func TestServicesWaitForKafkaAndFollowIt(t *testing.T) {
	t.Parallel()
	address := testenv.FreeAddress(t)
	s, roles := newDeployedOn(t, address), []string{"perekam", "perekap", "sink"}
	for _, role := range roles {
		s.spawn(role)
	}
	for _, role := range roles {
		s.processes[role].AwaitLog(`waiting to try again.*cannot reach Kafka at ` + address)
		s.awaitHealth(role, false)
	}
	_, err := s.client().Ingest.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: messages(exampleEvents(t)...)})
	expectCode(t, err, codes.Unavailable, "cannot reach Kafka")
	importer := spawn(t, "", "import", exampleFile, "--wait", s.addrSetting())
	importer.AwaitLog("waiting: cannot reach Kafka")

	_, port, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	broker := kafkatest.FakeKafka(t, kfake.Ports(number))
	importer.expectExit(0)
	for _, role := range roles {
		s.awaitHealth(role, true)
	}

	broker.Close()
	for _, role := range roles {
		s.awaitHealth(role, false)
	}
	expectText(t, s.run("summaries", "--format", "csv"), exampleSummary)
	expectContains(t, spawn(t, "", "status", s.addrSetting()).expectExit(1).Stdout.String(), "not serving", "cannot reach Kafka", "8 read")
	// A stop is bounded, whether or not the clients can say goodbye.
	for _, role := range roles {
		s.processes[role].Signal(syscall.SIGTERM)
	}
	for _, role := range roles {
		s.processes[role].AwaitExit()
	}
}

func TestServicesWaitForTheirStoresAndFollowThem(t *testing.T) {
	t.Parallel()
	for role, store := range map[string]struct {
		variable, cause string
		url             func(testing.TB) string
	}{
		"perekap": {"REKAP_REDIS", "cannot reach Redis", testenv.Redis},
		"sink":    {"REKAP_DB", "PostgreSQL at .* does not answer", testenv.Postgres},
	} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			link := linktest.NewLink(t, store.url(t))
			s := newDeployed(t, store.variable+"="+link.URL)
			s.spawn(role).AwaitLog("waiting to try again.*" + store.cause)
			s.awaitHealth(role, false)
			link.Set(true)
			s.awaitHealth(role, true)

			s.start(strings.Fields(strings.Replace("perekam perekap sink", role, "", 1))...)
			l := startLoad(s)
			link.Set(false)
			s.awaitHealth(role, false)
			link.Set(true)
			s.awaitHealth(role, true)
			l.finish()
		})
	}
}
