package e2e

import (
	"bufio"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// `rekap web` has no token of its own here, so all that it reads, it reads as the viewer.
func TestWebAnswersForServicesThatRunApart(t *testing.T) {
	t.Parallel()
	const token, device = "a-token-for-everything", "a/b?c=d&é"
	s := newDeployed(t, "REKAP_ADMIN_TOKEN="+token, "REKAP_TOKEN="+token).start("perekam", "perekap", "sink")
	web := spawn(t, "", "web", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", s.addrSetting()).awaitReady()
	site := web.AwaitLog(`serving the page" url=(\S+)/`)
	open := func(path, token string, want int) io.Reader {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, site+path, nil)
		testenv.Must(t, err)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := (&http.Client{Timeout: testenv.Timeout}).Do(request)
		testenv.Must(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		if response.StatusCode != want {
			t.Errorf("%s answers %s, want %d", path, response.Status, want)
		}
		return response.Body
	}
	get := func(path, token string, want int) string {
		t.Helper()
		body, err := io.ReadAll(open(path, token, want))
		testenv.Must(t, err)
		return string(body)
	}

	expectContains(t, get("/", "", http.StatusOK), "<title>rekap</title>")
	for _, path := range []string{"/v1/status", "/v1/summaries", "/v1/summaries/watch"} {
		expectContains(t, get(path, "", http.StatusUnauthorized), `"reason":"NO_CREDENTIALS"`)
	}
	expectContains(t, get("/v1/joins", token, http.StatusNotImplemented), "add the address of the service that has it")

	watch := bufio.NewScanner(open("/v1/summaries/watch", token, http.StatusOK))
	const heartbeat = `{"result":{"summaries":[],"live":true}}`
	progress := regexp.MustCompile(`,"resume_token":"[\w-]+"(,"complete_time":"[^"]+")?`)
	next := func() string { watch.Scan(); return progress.ReplaceAllString(watch.Text(), "") }
	nextNews := func() (line string) {
		for line = heartbeat; line == heartbeat; {
			line = next()
		}
		return line
	}
	expectText(t, next(), heartbeat)
	spawn(t, "time,temp_c\n2026-11-07T08:05:00Z,0\n", append(s.settings, s.addrSetting(), "import", "-", "--wait", "--device", device)...).expectExit(0)
	const summary = `{"device_id":"a/b?c=d&é","window_start":"2026-11-07T08:00:00Z","count":"1","mean_c":0,"min_c":0,"max_c":0,` +
		`"last_event_time":"2026-11-07T08:05:00Z"}`
	expectText(t, nextNews(), `{"result":{"summaries":[`+summary+`],"live":true}}`)
	expectText(t, get("/v1/summary?device_id="+url.QueryEscape(device), token, http.StatusOK), `{"summary":`+summary[:len(summary)-1]+`,"last_c":0}}`)
	expectText(t, get("/v1/summaries?device_ids=other&device_ids="+url.QueryEscape(device), token, http.StatusOK),
		`{"summaries":[`+summary+`],"next_page_token":""}`)
	expectContains(t, get("/v1/summary?device_id=other", token, http.StatusNotFound), `"reason":"NO_SUMMARY"`)

	s.processes["sink"].Kill()
	status := get("/v1/status", token, http.StatusOK)
	expectContains(t, status, `"name":"perekam"`, `"name":"perekap"`, `"address":"`+s.addresses["perekap"], "no answer from "+s.addresses["sink"])
	expectContains(t, status, `"name":"sink","serving":false`)
	get("/v1/summaries", token, http.StatusServiceUnavailable)
	get("/healthz", "", http.StatusOK)

	web.stop()
	expectContains(t, nextNews(), `{"error":{"code":14`, `"reason":"STOPPING"`)
}
