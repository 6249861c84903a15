package connect

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// rig is a worker with a plugin of one class, whose tasks fail while broken is set.
type rig struct {
	*testing.T
	address string
	broken  atomic.Bool
	// started has the latest config of each name.
	started sync.Map
}

func newRig(t *testing.T, cluster kafkatest.Cluster, topic, class string, files ...Connector) *rig {
	r, worker := &rig{T: t}, NewWorker(cluster.Cluster, topic, testenv.Log(t))
	worker.AddPlugin(Plugin{Type: Sink, Classes: []string{class}, Prepare: func(c Connector) (Task, error) {
		_, err := c.Read(func(*settings.Section) {}, Unread{Tuning: []string{"topics", "connection.*"}})
		return Task{Check: func(context.Context) error { return nil }, Run: func(ctx context.Context) error {
			if r.started.Store(c.Name, c.Config); r.broken.Load() {
				return errors.New("it broke")
			}
			<-ctx.Done()
			return nil
		}}, err
	}})
	for _, c := range files {
		testenv.Must(t, worker.AddFile(c))
	}
	stopped, mux := make(chan error, 1), http.NewServeMux()
	go func() { stopped <- worker.Run(t.Context()) }()
	worker.Routes(mux)
	web := httptest.NewServer(mux)
	t.Cleanup(func() { web.Close(); testenv.Must(t, <-stopped) })
	r.address = web.Listener.Addr().String()
	return r
}

// call takes "METHOD PATH", and headers as pairs.
func (r *rig) call(line, body string, status int, part string, headers ...string) error {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(r.Context(), method, "http://"+r.address+path, strings.NewReader(body))
	testenv.Must(r, err)
	request.Header.Set("Content-Type", "application/json; charset=utf-8")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	testenv.Must(r, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	testenv.Must(r, err)
	return testenv.Unless(response.StatusCode == status && strings.Contains(string(answer), part) && !strings.Contains(string(answer), "hunter2"),
		"%s: got %d %s, want %d %s", line, response.StatusCode, answer, status, part)
}

func (r *rig) expect(line, body string, status int, part string, headers ...string) {
	r.Helper()
	testenv.Must(r, r.call(line, body, status, part, headers...))
}

func (r *rig) await(line, part string) {
	r.Helper()
	testenv.Eventually(r, func() error { return r.call(line, "", http.StatusOK, part) })
}

func newCluster(t *testing.T) (cluster kafkatest.Cluster, topic string) {
	t.Parallel()
	return kafkatest.Connect(t, kafkatest.Kafka(t)), testenv.Name()
}

const first = `{"name": "a", "config": {"connector.class": "C", "topics": "t"}}`

func TestAConnectorsLife(t *testing.T) {
	cluster, topic := newCluster(t)
	r := newRig(t, cluster, topic, "C")
	r.expect("GET /connectors", "", 200, "[]")
	r.expect("POST /connectors", first, 201,
		`{"name":"a","config":{"connector.class":"C","name":"a","topics":"t"},"tasks":[{"connector":"a","task":0}],"type":"sink"}`)
	r.expect("POST /connectors/", first, 409, `{"error_code":409,"message":"Connector a already exists"}`)
	r.expect("GET /connectors/a/status", "", 200, strings.ReplaceAll(
		`{"name":"a","connector":{"state":"RUNNING","worker_id":"W","version":""},"tasks":[{"id":0,"state":"RUNNING","worker_id":"W","version":""}],"type":"sink"}`, "W", r.address))
	r.expect("PUT /connectors/a/config", `{"connector.class": "C", "topics": "u"}`, 200, `"topics":"u"`)
	r.expect("PUT /connectors/a/config", `{"connector.class": "C", "odd": "1"}`, 400, "odd: not supported")
	r.expect("PUT /connectors/b/config", first, 400, "the URL names b")
	r.expect("PUT /connectors/b/config", `{"connector.class": "D"}`, 400, "does not run here")
	r.expect("PUT /connectors/b/config", `{"connector.class": "C"}`, 201, `"name":"b"`)
	r.expect("POST /connectors", `{"config": {"connector.class": "C"}}`, 400, "no name")
	r.expect("POST /connectors", first, 415, "Content-Type", "Content-Type", "text/plain")
	r.expect("GET /connectors/a/config", "", 200, `{"connector.class":"C","name":"a","topics":"u"}`)
	r.expect("GET /connectors", "", 200, `["a","b"]`)
	r.expect("GET /connectors?expand=status", "", 200, `"b":{"status":{"name":"b"`)

	r.broken.Store(true)
	r.expect("POST /connectors/a/restart", "", 204, "")
	r.await("GET /connectors/a/tasks/0/status", `"state":"FAILED","worker_id":"`+r.address+`","trace":"it broke"`)
	r.broken.Store(false)
	r.expect("POST /connectors/a/restart?includeTasks=true&onlyFailed=true", "", 202, `{"id":0,"state":"RESTARTING"`)
	r.await("GET /connectors/a/tasks/0/status", `"state":"RUNNING"`)

	r.expect("DELETE /connectors/a", "", 204, "")
	for _, line := range []string{"DELETE /connectors/a", "GET /connectors/a", "GET /connectors/a/status", "POST /connectors/a/restart"} {
		r.expect(line, "", 404, `{"error_code":404,"message":"Connector a not found"}`)
	}
	r.expect("PUT /connectors/b/fence", "", 404, "not supported")
}

func TestInstancesShareWhatIsRegistered(t *testing.T) {
	testenv.SkipIfShort(t)
	cluster, topic := newCluster(t)
	one := newRig(t, cluster, topic, "C", Connector{Name: "file", Config: Config{keyClass: "C"}})
	one.expect("POST /connectors", first, 201, "")
	one.expect("DELETE /connectors/file", "", 409, "--connector file")

	two, otherService := newRig(t, cluster, topic, "C"), newRig(t, cluster, topic, "D")
	two.expect("GET /connectors", "", 200, `["a"]`)
	otherService.expect("GET /connectors", "", 200, "[]")
	otherService.expect("DELETE /connectors/a", "", 409, "another service")
	two.expect("PUT /connectors/a/pause", "", 202, "")
	one.await("GET /connectors/a/status", `{"id":0,"state":"PAUSED"`)
	one.expect("PUT /connectors/file/stop", "", 204, "")
	one.expect("GET /connectors/file/status", "", 200, `"tasks":[]`)
	two.expect("DELETE /connectors/a", "", 204, "")
	one.await("GET /connectors", `["file"]`)
}

func TestPasswordsAreKeptButNotShown(t *testing.T) {
	cluster, topic := newCluster(t)
	r := newRig(t, cluster, topic, "C")
	const config = `{"connection.password":"hunter2","connection.url":"jdbc:postgresql://u:hunter2@db/x?password=hunter2&ssl=true","connector.class":"C","name":"a"}`
	shown := strings.ReplaceAll(config, "hunter2", hidden)
	r.expect("POST /connectors", shown, 400, "send the password itself")
	r.expect("POST /connectors", config, 201, shown)
	for _, path := range []string{"/a", "/a/config", "/a/tasks", "?expand=info"} {
		r.expect("GET /connectors"+path, "", 200, shown)
	}
	r.expect("PUT /connectors/a/config", `{"connector.class":"C","connection.password":"[hidden]","connection.url":"jdbc:postgresql://other/x"}`, 400, "connection.password")
	r.expect("PATCH /connectors/a/config", `{"connection.url":"jdbc:postgresql://other/x"}`, 400, "connection.password")
	r.expect("PATCH /connectors/a/config", `{"topics":"u"}`, 200, `"topics":"u"`)
	r.expect("PUT /connector-plugins/C/config/validate", config, 200, `"error_count":0`)
	r.expect("PUT /connectors/a/config", `{"topics":"t",`+shown[1:], 200, "")
	testenv.Eventually(t, func() error {
		stored, _ := r.started.Load("a")
		c, _ := stored.(Config)
		return testenv.Unless(c["topics"] == "t" && strings.Count(c["connection.password"]+c["connection.url"], "hunter2") == 3, "it runs with %v", c)
	})
}
