package e2e

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Every secret here has this word in it, and no output may.
const canary = "canary"

const readerToken, sensorToken, nextSensorToken = "canary-0123-for-reading", "canary-0123-for-sensors", "canary-4567-for-sensors"

func expectNoCanary(t *testing.T, processes ...*process) {
	t.Helper()
	for _, p := range processes {
		if all := p.Stdout.String() + p.Stderr.String(); strings.Contains(all, canary) {
			t.Errorf("%s shows a secret:\n%s", p.Command.Args[1:], all)
		}
	}
}

func expectRefusal(t *testing.T, part string, args ...string) {
	t.Helper()
	p := spawn(t, "", args...).expectExit(1)
	expectContains(t, p.Stderr.String(), part)
	expectNoCanary(t, p)
}

func TestADeploymentThatIsSecuredThroughout(t *testing.T) {
	t.Parallel()
	authority := testenv.NewAuthority(t)
	own := authority.Issue()
	broker := startSecureBroker(t, own)
	s := newDeployedOn(t, broker.address, kafkaLogin(t, kafkaPassword, authority.CertFile),
		"REKAP_TLS_CERT="+own.CertFile, "REKAP_TLS_KEY="+own.KeyFile, "REKAP_TLS_CLIENT_CA="+authority.CertFile, "REKAP_LOG_LEVEL=debug",
		"REKAP_READ_TOKEN="+readerToken, "REKAP_WRITE_TOKEN_FILE="+writeFile(t, "tokens", "\ufeff# old\r\n"+sensorToken+"\r\n\r\n"+nextSensorToken))
	for _, name := range []string{"REKAP_DB", "REKAP_REDIS"} {
		s.settings = append(s.settings, name+"_FILE="+writeFile(t, "url", s.setting(name)+"\n"), name+"=")
	}
	broker.grant(s.group)

	// These wait for Kafka forever, so they start first.
	badLogins := map[string]*process{}
	for fault, login := range map[string]string{
		"SASL authentication error": kafkaLogin(t, kafkaPassword+"x", authority.CertFile),
		"certificate verify failed": kafkaLogin(t, kafkaPassword, testenv.NewAuthority(t).CertFile),
	} {
		if testenv.OnRealServers(t) || !strings.HasPrefix(fault, "SASL") { // kfake only hangs up
			badLogins[fault] = spawn(t, "", "perekam", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--kafka", broker.address, login)
		}
	}
	s.start("perekam", "perekap", "sink")
	trust := []string{s.addrSetting(), "REKAP_TLS_CA=" + authority.CertFile}
	with := func(args ...string) []string { return append(args, trust...) }

	t.Run("tokens and certificates", func(t *testing.T) {
		expectRefusal(t, "a read token does not allow", with("import", exampleFile, "--token", readerToken)...)
		expectRefusal(t, "needs the read or admin token", with("summaries")...)
		expectRefusal(t, "a write token does not allow", with("status", "--token", sensorToken)...)
		expectRefusal(t, "accepted, but cannot be queried yet: waiting reads", with("import", exampleFile, "--wait", "--token", nextSensorToken)...)
		expectRefusal(t, "--tls-ca", "status", "--token", readerToken, s.addrSetting())
		expectRefusal(t, "unknown authority", "status", "--tls", "--token", readerToken, s.addrSetting())
		both := authority.Issue("rekap-read", "rekap-write")
		rekap(t, with("import", exampleFile, "--wait", "--client-cert", both.CertFile, "--client-key", both.KeyFile)...)
		expectText(t, rekap(t, with("summaries", "--format", "csv", "--token-file", writeFile(t, "token", readerToken+"\n"))...), exampleSummary)
	})
	t.Run("grpcurl as a sensor", func(t *testing.T) {
		expectContains(t, tool(t, "", "grpcurl", "-cacert", authority.CertFile, "-H", "authorization: Bearer "+sensorToken,
			"-d", `{"events": [{}]}`, s.addressOf("perekam"), "rekap.v1.IngestService/RecordEvents"), "OUTCOME_REFUSED")
	})
	t.Run("the page passes the viewer's token on", func(t *testing.T) {
		// This one has no guard and no credentials of its own.
		web := spawn(t, "", with("web", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")...).awaitReady()
		address := web.AwaitLog(`msg=listening .*http=(\S+)`)
		for token, want := range map[string]string{"": "401", sensorToken: "403", readerToken: "200"} {
			expectContains(t, statusWithToken(t, "http://"+address+"/v1/summaries", token), want)
		}
		rekap(t, "probe", "--http", address)
		expectNoCanary(t, web)
	})
	t.Run("the scheduled check", func(t *testing.T) {
		rekap(t, slices.Concat([]string{"check", "--only", "backlog,event-retention,summary-retention,history,replay"}, s.settings)...)
		check := spawn(t, "", slices.Concat([]string{"check", "--every", "1h", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, s.settings)...).awaitReady()
		for token, want := range map[string]codes.Code{"": codes.Unauthenticated, sensorToken: codes.PermissionDenied, readerToken: codes.OK} {
			options := []grpc.DialOption{client.WithTLS(&tls.Config{RootCAs: authority.Pool()})}
			if token != "" {
				options = append(options, client.WithToken(token))
			}
			c, err := client.Dial([]string{check.address()}, options...)
			testenv.Must(t, err)
			_, err = c.Checks.ListChecks(t.Context(), new(rekapv1.ListChecksRequest))
			testenv.Must(t, testenv.Unless(status.Code(err) == want, "got %v, want %s", err, want))
			testenv.Must(t, c.Close())
		}
		rekap(t, "probe", "--http", check.AwaitLog(`msg=listening .*http=(\S+)`))
		expectNoCanary(t, check)
	})
	t.Run("a refused login to Kafka shows", func(t *testing.T) {
		for fault, p := range badLogins {
			p.AwaitLog(fault + `.*--kafka-config`)
			testenv.Eventually(t, func() error {
				report := spawn(t, "", "status", "--addr", p.address())
				report.AwaitExit()
				expectNoCanary(t, p, report)
				return testenv.Unless(strings.Contains(report.Stdout.String()+report.Stderr.String(), fault), "status says %s", &report.Stdout)
			})
			address := p.AwaitLog(`msg=listening .*http=(\S+)`)
			expectRefusal(t, "answered 503", "probe", "--http", address)
			rekap(t, "probe", "--live", "--http", address)
		}
	})
	for _, p := range s.processes {
		expectNoCanary(t, p)
	}
}

func statusWithToken(t *testing.T, url, token string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	testenv.Must(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	return response.Status
}

func TestUpImportsUnderAGuardThatAdmitsNobody(t *testing.T) {
	t.Parallel()
	own := testenv.NewAuthority(t).Issue()
	expectText(t, rekap(t, "up", exampleFile, "--once", "--format", "csv", "--listen", "0.0.0.0:0",
		"--tls-cert", own.CertFile, "--tls-key", own.KeyFile, "--tls-client-ca", testenv.NewAuthority(t).CertFile), exampleSummary)
}

func TestSecretsThatStoresRefuseStayUnseen(t *testing.T) {
	t.Parallel()
	nobody := testenv.FreeAddress(t)
	up := spawn(t, "", "up", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--kafka-listen", "127.0.0.1:0", "--log-level", "debug",
		"--db", "postgres://rekap:canary@"+nobody+"/x?sslpassword=canary", "--redis", "redis+sentinel://rekap:canary@"+nobody+"/main?sentinel_password=canary")
	address := up.AwaitLog(`msg=listening .*http=(\S+)`)
	var answers string
	testenv.Eventually(t, func() error {
		answers = ""
		for _, path := range []string{"/v1/status", "/v1/summaries", "/v1/summaries/latest", "/metrics", "/connectors?expand=info&expand=status"} {
			response, err := http.Get("http://" + address + path)
			testenv.Must(t, err)
			body, err := io.ReadAll(response.Body)
			testenv.Must(t, errors.Join(err, response.Body.Close()))
			answers += string(body)
		}
		return testenv.Unless(strings.Contains(answers, "Redis at "+nobody) && strings.Contains(answers, "PostgreSQL at "+nobody), "got %s", answers)
	})
	if up.AwaitLog("PostgreSQL at"); strings.Contains(answers, canary) {
		t.Errorf("a secret shows in %s", answers)
	}
	expectNoCanary(t, up)
}
