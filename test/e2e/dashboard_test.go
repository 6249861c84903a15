package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestEveryQueryOfTheDashboardFindsSeriesInPrometheus(t *testing.T) {
	testenv.NeedRealServers(t)
	t.Parallel()
	program, s, shop := testenv.Program(t, "prometheus"), newEmbedded(t), testenv.Path("examples/shop")
	up := s.spawn("up", "--sensors", "--jobs", shop, shop+"/orders.csv", shop+"/payments.csv").awaitReady()
	s.run("import", "--wait", testenv.Path("examples/readings.jsonl"))

	address := testenv.FreeAddress(t)
	config := fmt.Sprintf("{global: {scrape_interval: 1s}, rule_files: [%s], scrape_configs: [{job_name: rekap, static_configs: [{targets: ['%s']}]}]}",
		testenv.Path("deploy/alerts.yml"), strings.TrimPrefix(up.url(), "http://"))
	testenv.Start(t, exec.Command(program, "--config.file", writeFile(t, "prometheus.yml", config), "--storage.tsdb.path", t.TempDir(), "--web.listen-address", address))
	await := func(query, want string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			response, err := http.PostForm("http://"+address+"/api/v1/query", url.Values{"query": {query}})
			if err != nil {
				return err
			}
			defer response.Body.Close()
			answer, _ := io.ReadAll(response.Body)
			return testenv.Unless(strings.Contains(string(answer), want), "%s gives %s, without %s", query, answer, want)
		})
	}

	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	testenv.Must(t, json.Unmarshal([]byte(readFile(t, testenv.Path("deploy/grafana/dashboard.json"))), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	// A count of what is wrong is asked for what is right, since its fallback would hide a wrong name.
	asGrafana := strings.NewReplacer("$job", ".+", "$__rate_interval", "1m", "== 0) or vector(0)", ">= 0)", "> 0) or vector(0)", ">= 0)")
	for _, panel := range dashboard.Panels {
		query := asGrafana.Replace(panel.Targets[0].Expr)
		await(query, `"value"`)
		for _, label := range strings.Split(panel.Targets[0].LegendFormat, "{{")[1:] {
			name, _, _ := strings.Cut(label, "}}")
			await(query, `"`+name+`":`)
		}
	}
	await(`sum(rekap_books_records_total{rekap_job="city-sales"})`, `"6"]`)
	await(`sum(messaging_client_consumed_messages_total{rekap_job="paid-orders", messaging_system_name="kafka", messaging_destination_name="orders"})`, `"6"]`)
	await(`sum(messaging_client_sent_messages_total{messaging_operation_name="send", messaging_destination_name="paid-orders"})`, `"6"]`)
}
