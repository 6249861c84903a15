package e2e

import (
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// container is a service of the compose file, as Compose resolves it.
type container struct {
	Image               string
	Build               any
	Entrypoint, Command []string
	Environment         map[string]*string
	Healthcheck         struct{ Test []string }
	DependsOn           map[string]any `json:"depends_on"`
	Volumes             []struct{ Type, Source, Target string }
	Ports               []struct {
		HostIP    string `json:"host_ip"`
		Published string
		Target    int
	}
}

func (c container) isRekap() bool { return strings.HasPrefix(c.Image, "rekap:") }

// readCompose takes its variables from the arguments alone.
func readCompose(t *testing.T, variables ...string) map[string]container {
	command := exec.Command(testenv.Program(t, "docker-compose"), "-f", testenv.Path("deploy/compose.yaml"), "--env-file", os.DevNull, "--profile", "*", "config", "--format", "json")
	command.Env, command.Stderr = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}, variables...), t.Output()
	resolved, err := command.Output()
	testenv.Must(t, err)
	var file struct{ Services map[string]container }
	testenv.Must(t, json.Unmarshal(resolved, &file))
	return file.Services
}

// stack runs the file's rekap containers as processes on loopback.
type stack struct {
	t          *testing.T
	containers map[string]container
	// addresses stand in for each HOST:PORT of the file's network.
	addresses map[string]string
}

// launch starts a container, whose host name the given one stands for, and returns its health check.
func (s *stack) launch(name, host string) (probe []string) {
	c := s.containers[name]
	var pairs []string
	for _, port := range []string{"7070", "7080"} {
		pairs = append(pairs, "0.0.0.0:"+port, s.addresses[host+":"+port])
	}
	for inNetwork, address := range s.addresses {
		pairs = append(pairs, inNetwork, address)
	}
	for _, volume := range c.Volumes {
		if volume.Type != "bind" {
			volume.Source = s.t.TempDir()
		}
		pairs = append(pairs, volume.Target, volume.Source)
	}
	local := strings.NewReplacer(pairs...)
	var command, variables []string
	for _, arg := range c.Command {
		command = append(command, local.Replace(arg))
	}
	for variable, value := range c.Environment {
		if value != nil {
			variables = append(variables, variable+"="+local.Replace(*value))
		}
	}
	spawn(s.t, "", slices.Concat(command, variables)...)
	return slices.Concat(c.Healthcheck.Test[len([]string{"CMD", "/rekap"}):], variables)
}

// up starts the containers in the order of their dependencies, and waits until their health checks pass.
func (s *stack) up() {
	waiting := maps.Clone(s.containers)
	maps.DeleteFunc(waiting, func(_ string, c container) bool { return !c.isRekap() })
	for len(waiting) > 0 {
		probes := map[string][]string{}
		for name, c := range waiting {
			if !slices.ContainsFunc(slices.Collect(maps.Keys(c.DependsOn)), func(other string) bool { return waiting[other].Command != nil }) {
				probes[name] = s.launch(name, name)
			}
		}
		for name, probe := range probes {
			s.awaitHealthy(probe)
			delete(waiting, name)
		}
	}
}

func (s *stack) awaitHealthy(probe []string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		p := spawn(s.t, "", probe...)
		return testenv.Unless(p.AwaitExit() == 0, "%s", &p.Stderr)
	})
}

func TestTheComposeFile(t *testing.T) {
	testenv.NeedRealServers(t)
	t.Parallel()
	const readToken, writeToken = "token-of-the-viewers", "token-of-the-sensors"
	containers := readCompose(t, "REKAP_READ_TOKEN="+readToken, "REKAP_WRITE_TOKEN="+writeToken)
	t.Run("is pinned, probed and private", func(t *testing.T) { expectSoundContainers(t, containers) })
	t.Run("PostgreSQL is on the network only with a password of the user's", func(t *testing.T) {
		first, second := startOfPostgres(t, containers["postgres"]), startOfPostgres(t, containers["postgres"])
		if !strings.HasPrefix(first, "postgres -c listen_addresses=127.0.0.1 ") || first == second {
			t.Errorf("two starts are %q and %q", first, second)
		}
		expectText(t, startOfPostgres(t, readCompose(t, "POSTGRES_PASSWORD=own")["postgres"]), "postgres -c listen_addresses=* own\n")
	})
	t.Run("Grafana does not start without a password", func(t *testing.T) {
		grafana := containers["grafana"]
		command := exec.Command(grafana.Entrypoint[0], grafana.Entrypoint[1], strings.ReplaceAll(grafana.Command[0], "$$", "$"))
		command.Env = []string{"GF_SECURITY_ADMIN_PASSWORD=" + *grafana.Environment["GF_SECURITY_ADMIN_PASSWORD"]}
		if out, err := command.CombinedOutput(); err == nil || !strings.Contains(string(out), "set GRAFANA_PASSWORD") {
			t.Errorf("it ends with %v: %s", err, out)
		}
	})
	t.Run("the image needs no buildx", func(t *testing.T) {
		if found := regexp.MustCompile(`(?m)^(RUN --|COPY .*--(link|chmod)|#\s*syntax).*`).FindString(readFile(t, testenv.Path("deploy/Dockerfile"))); found != "" {
			t.Errorf("the classic builder refuses %q", found)
		}
	})
	t.Run("Redis takes writes after a failed snapshot", func(t *testing.T) { expectWritesAfterAFailedSnapshot(t, containers["redis"]) })

	// The file keeps every default name, so the servers must be the test's own.
	broker := kafkatest.NewBroker(t)
	broker.Start()
	s := &stack{t: t, containers: containers, addresses: map[string]string{
		"kafka:19092": broker.Address,
		"redis:6379":  strings.TrimPrefix(testenv.OwnRealRedis(t), "redis://"),
		"/rangkuman_suhu?host=/var/run/postgresql": strings.TrimPrefix(testenv.Postgres(t), "postgres://rekap@"),
	}}
	hosts := []string{"perekap-2"}
	for name, c := range containers {
		if c.isRekap() {
			hosts = append(hosts, name)
		}
	}
	for _, host := range hosts {
		s.addresses[host+":7070"], s.addresses[host+":7080"] = testenv.FreeAddress(t), testenv.FreeAddress(t)
	}
	s.up()
	read := func(t *testing.T, host, path string) string {
		return mustAnswer(t, http.MethodGet, "http://"+s.addresses[host+":7080"]+path, "", "Authorization", "Bearer "+readToken)
	}
	await := func(t *testing.T, host, path, pattern string) {
		testenv.Eventually(t, func() error {
			answer := read(t, host, path)
			return testenv.Unless(regexp.MustCompile(pattern).MatchString(answer), "%s is not in %s of %s:\n%s", pattern, path, host, answer)
		})
	}

	t.Run("a reading reaches the page", func(t *testing.T) {
		mustAnswer(t, http.MethodPost, "http://"+s.addresses["perekam:7080"]+"/v1/events",
			string(new(reading("1", "boiler", "08:00", 21.5)).AppendJSON(nil)), "Authorization", "Bearer "+writeToken)
		await(t, "web", "/v1/summaries", `boiler.*21\.5`)
		expectContains(t, read(t, "web", "/"), "<html")
		expectContains(t, rekap(t, "latest", "--addr", s.addresses["web:7070"], "--token", readToken), "boiler")
	})
	t.Run("the example join pairs records", func(t *testing.T) {
		kafkatest.Connect(t, broker.Address).Produce(
			stream.Record{Topic: "j-don", Partition: stream.ByKey, Key: []byte("D1"), Value: []byte("order")},
			stream.Record{Topic: "j-tt", Partition: stream.ByKey, Key: []byte("D1"), Value: []byte("payment")})
		await(t, "joiner", "/metrics", `rekap_join_results_total\{join="j-don-tt",rekap_job="j-don-tt"\} 1\n`)
	})
	t.Run("the contract holds, and the alerts' metrics are exported", func(t *testing.T) {
		await(t, "check", "/metrics", `(rekap_check_passed\{.*\} 1\n){6}`)
		var exported string
		for _, host := range []string{"perekam", "perekap", "sink", "joiner", "check"} {
			exported += read(t, host, "/metrics")
		}
		expectAlertsToName(t, exported)
	})
	t.Run("a second perekap takes partitions", func(t *testing.T) {
		s.awaitHealthy(s.launch("perekap", "perekap-2"))
		await(t, "perekap-2", "/metrics", `rekap_owned_partitions\{.*\} [12]\n`)
	})
}

// startOfPostgres runs the container's script, and returns the arguments and the password that the image's own would get.
func startOfPostgres(t *testing.T, c container) string {
	script := writeFile(t, "docker-entrypoint.sh", "#!/bin/sh\necho \"$@\" \"$POSTGRES_PASSWORD\"\n")
	testenv.Must(t, os.Chmod(script, 0o700))
	command := exec.Command(c.Entrypoint[0], c.Entrypoint[1], strings.ReplaceAll(c.Command[0], "$$", "$"))
	command.Env = []string{"PATH=" + filepath.Dir(script) + ":" + os.Getenv("PATH")}
	if password := c.Environment["POSTGRES_PASSWORD"]; password != nil {
		command.Env = append(command.Env, "POSTGRES_PASSWORD="+*password)
	}
	out, err := command.Output()
	testenv.Must(t, err)
	return string(out)
}

func expectWritesAfterAFailedSnapshot(t *testing.T, c container) {
	dir := filepath.Join(t.TempDir(), "gone")
	testenv.Must(t, os.Mkdir(dir, 0o700))
	options, err := redis.ParseURL(testenv.OwnRealRedis(t, slices.Concat(c.Command[1:], []string{"--save", "3600", "1", "--dir", dir})...))
	testenv.Must(t, errors.Join(err, os.Remove(dir)))
	server := redis.NewClient(options)
	defer server.Close()
	testenv.Must(t, server.BgSave(t.Context()).Err())
	testenv.Eventually(t, func() error {
		return testenv.Unless(strings.Contains(server.Info(t.Context(), "persistence").Val(), "rdb_last_bgsave_status:err"), "no snapshot has failed")
	})
	testenv.Must(t, server.Set(t.Context(), "key", "value", 0).Err())
}

func expectSoundContainers(t *testing.T, containers map[string]container) {
	published := map[string]string{}
	for name, c := range containers {
		if (c.Build != nil) != (name == "perekam") {
			t.Errorf("perekam alone must build the image, and %s has the build %v", name, c.Build)
		}
		if !c.isRekap() && !regexp.MustCompile(`:v?\d+\.\d+`).MatchString(c.Image) {
			t.Errorf("%s is not pinned", c.Image)
		}
		if len(c.Healthcheck.Test) == 0 {
			t.Errorf("%s has no health check", name)
		}
		for _, port := range c.Ports {
			if !c.isRekap() && name != "grafana" {
				t.Errorf("%s publishes port %d, which tokens do not guard", name, port.Target)
			}
			if !net.ParseIP(port.HostIP).IsLoopback() {
				t.Errorf("%s publishes port %d beyond loopback", name, port.Target)
			}
			if port.Published != "" && (name == "perekap" || published[port.Published] != "") {
				t.Errorf("%s publishes %s, which another container would take too", name, port.Published)
			}
			published[port.Published] = name
		}
	}
}

// expectAlertsToName wants a series for each selector of the rules, with the label values that it names.
func expectAlertsToName(t *testing.T, exported string) {
	rules := regexp.MustCompile(`\{\{.*?\}\}|by \(.*?\)`).ReplaceAllString(readFile(t, testenv.Path("deploy/alerts.yml")), "")
	selectors := regexp.MustCompile(`(rekap_\w+)(?:\{(.*?)\})?`).FindAllStringSubmatch(rules, -1)
	if len(selectors) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, selector := range selectors {
		labels := regexp.MustCompile(`\w+=".*?"`).FindAllString(selector[2], -1)
		series := regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(exported, -1)
		if !slices.ContainsFunc(series, func(line string) bool {
			return !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) })
		}) {
			t.Errorf("the alerts use %s, which no service exports", selector[0])
		}
	}
}
