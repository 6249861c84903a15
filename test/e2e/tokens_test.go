package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

const nextReaderToken = "canary-4567-for-reading"

func (p *process) url() string { return "http://" + p.AwaitLog(`msg=listening .*http=(\S+)`) }

func awaitStatusWithToken(t *testing.T, url, token, want string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		got := statusWithToken(t, url, token)
		return testenv.Unless(strings.HasPrefix(got, want), "%s answers %s, want %s", url, got, want)
	})
}

func TestTokensAreRotatedWithoutARestart(t *testing.T) {
	t.Parallel()
	tokens, clientToken := writeFile(t, "tokens", readerToken), writeFile(t, "token", readerToken)
	rewrite := func(path string, lines ...string) {
		testenv.Must(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	}
	s := newEmbedded(t, "REKAP_READ_TOKEN_FILE="+tokens, "REKAP_ADMIN_TOKEN="+sensorToken).start("up")
	up := s.processes["up"]
	status := up.url() + "/v1/status"
	s.run("import", exampleFile, "--wait", "--token", sensorToken)
	watch := spawn(t, "", "watch", "--token", readerToken, s.addrSetting())
	testenv.Eventually(t, func() error {
		return testenv.Unless(strings.Contains(watch.Stdout.String(), "sensor-01"), "no summary yet")
	})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, up.url()+"/v1/summaries/watch", nil)
	testenv.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+readerToken)
	httpWatch, err := (&http.Client{Timeout: testenv.Timeout}).Do(request)
	testenv.Must(t, err)
	defer httpWatch.Body.Close()
	web := spawn(t, "", "web", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--token-file", clientToken, s.addrSetting()).awaitReady()

	rewrite(tokens, readerToken, nextReaderToken)
	awaitStatusWithToken(t, status, nextReaderToken, "200")
	expectContains(t, statusWithToken(t, status, readerToken), "200")

	// A line that is no token does not keep the old one alive.
	rewrite(tokens, "canary", nextReaderToken)
	awaitStatusWithToken(t, status, readerToken, "401")
	expectContains(t, statusWithToken(t, status, nextReaderToken), "200")
	up.AwaitLog(`only the tokens that can be read are admitted.*--read-token-file: token 1`)
	expectContains(t, watch.expectExit(1).Stderr.String(), "the token was withdrawn")
	_, err = io.ReadAll(httpWatch.Body)
	testenv.Must(t, err)

	expectContains(t, statusWithToken(t, web.url()+"/v1/status", ""), "401")
	rewrite(clientToken, nextReaderToken)
	awaitStatusWithToken(t, web.url()+"/v1/status", "", "200")
	expectNoCanary(t, up, web, watch)
}

func TestWithdrawingTheLastTokenClosesTheServer(t *testing.T) {
	t.Parallel()
	tokens := writeFile(t, "tokens", readerToken)
	status := newEmbedded(t, "REKAP_READ_TOKEN_FILE="+tokens).start("up").processes["up"].url() + "/v1/status"
	testenv.Must(t, os.Remove(tokens))
	awaitStatusWithToken(t, status, readerToken, "401")
	expectContains(t, statusWithToken(t, status, ""), "401")
	testenv.Must(t, os.WriteFile(tokens, []byte(readerToken), 0o600))
	awaitStatusWithToken(t, status, readerToken, "200")
}

func TestRejectedTokensAreLoggedAtABoundedRate(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t, "REKAP_READ_TOKEN="+readerToken).start("up")
	up := s.processes["up"]
	expectRefusal(t, "not one of this server's", "summaries", "--token", sensorToken, s.addrSetting())
	const attempts = 200
	for i := range attempts {
		expectContains(t, statusWithToken(t, up.url()+"/v1/status", fmt.Sprint(sensorToken, i)), "401")
	}
	up.stop()
	log := up.Stderr.String()
	expectContains(t, log, "call=/rekap.v1.HistoryService/ListSummaries", `call="GET /v1/status"`, "caller=127.0.0.1:")
	if lines := strings.Count(log, "rejected a token"); lines > attempts/5 {
		t.Errorf("%d lines for %d attempts", lines, attempts)
	}
	expectNoCanary(t, up)
}

func TestGrpcurlAsksForHealthWithoutAToken(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "grpcurl")
	s := newEmbedded(t, "REKAP_READ_TOKEN="+readerToken).start("up")
	expectContains(t, tool(t, "", "grpcurl", "-plaintext", s.addressOf("up"), "grpc.health.v1.Health/Check"), `"SERVING"`)
}

func TestTokensOffLoopbackNeedTLSOrInsecure(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{"--listen", "0.0.0.0:0", "--http", "127.0.0.1:0"}, {"--listen", "127.0.0.1:0", "--http", ":0"}} {
		refused := spawn(t, "", append([]string{"up", "--once", "--read-token", readerToken}, flags...)...).expectExit(2)
		expectContains(t, refused.Stderr.String(), "clear text", "--tls-cert", "--insecure")
	}

	s := newEmbedded(t, "REKAP_READ_TOKEN="+readerToken).start("up")
	// A connection to the wildcard stays on this host, but a client cannot know that of other addresses.
	elsewhere := strings.Replace(s.addressOf("up"), "127.0.0.1", "0.0.0.0", 1)
	web := []string{"web", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--addr", elsewhere}
	for _, command := range [][]string{{"status", "--addr", elsewhere}, web} {
		expectContains(t, spawn(t, "", append(command, "--token", readerToken)...).expectExit(2).Stderr.String(), "clear text", "--tls", "--insecure")
	}
	rekap(t, "status", "--addr", elsewhere, "--token", readerToken, "--insecure")
	for flag, want := range map[string]string{"--insecure=false": "401", "--insecure": "200"} {
		passesOn := spawn(t, "", append(web, flag)...).awaitReady()
		expectContains(t, statusWithToken(t, passesOn.url()+"/v1/summaries", readerToken), want)
	}
}

func TestOffLoopbackOnlyAllowedHostNamesAreAnswered(t *testing.T) {
	t.Parallel()
	up := spawn(t, "", "up", "--listen", "127.0.0.1:0", "--kafka-listen", "127.0.0.1:0", "--http", "0.0.0.0:0", "--insecure", "REKAP_ALLOW_HOST=web,box.example")
	port := up.awaitReady().AwaitLog(`msg=listening .*http=\S+:(\d+)`)
	for host, want := range map[string]int{"page.example": 403, "web:7080": 200, "box.example": 200, "localhost": 200} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:"+port+"/v1/summaries", nil)
		testenv.Must(t, err)
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		testenv.Must(t, err)
		testenv.Must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("%s: got %s, want %d", host, response.Status, want)
		}
	}
}
