package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
)

// system is a whole pipeline: `rekap up` on embedded stores, or three processes on servers.
type system struct {
	t *testing.T
	// settings are REKAP_NAME=VALUE, for every process.
	settings                 []string
	events, summaries, group string
	brokers                  string
	// processes are by role: "up", or a service's name with any suffix after a hyphen.
	processes map[string]*process
	addresses map[string]string
}

// inBothModes leaves the embedded mode out of a run on real servers, which would only repeat it.
func inBothModes(t *testing.T, test func(*testing.T, *system), settings ...string) {
	t.Parallel()
	if !testenv.OnRealServers(t) {
		t.Run("embedded", func(t *testing.T) {
			t.Parallel()
			test(t, newEmbedded(t, settings...).start("up"))
		})
	}
	t.Run("deployed", func(t *testing.T) {
		t.Parallel()
		test(t, newDeployed(t, settings...).start("perekam", "perekap", "sink"))
	})
}

func newSystem(t *testing.T) *system {
	testenv.SkipIfShort(t)
	return &system{t: t, processes: map[string]*process{}, addresses: map[string]string{}}
}

// newEmbedded keeps every default name.
func newEmbedded(t *testing.T, settings ...string) *system {
	s := newSystem(t)
	s.events, s.summaries, s.group = "m8-suhu-kejadian", "m8-suhu-rangkuman", "m8-perekap-streams"
	s.settings = append([]string{"REKAP_DATA=" + t.TempDir(), "REKAP_KAFKA_LISTEN=127.0.0.1:0"}, settings...)
	return s
}

func newDeployed(t *testing.T, settings ...string) *system {
	return newDeployedOn(t, kafkatest.Kafka(t), settings...)
}

func newDeployedOn(t *testing.T, brokers string, settings ...string) *system {
	s, name := newSystem(t), testenv.Name()
	s.events, s.summaries, s.group, s.brokers = name+"-events", name+"-summaries", name, brokers
	s.settings = append([]string{
		"REKAP_KAFKA=" + brokers, "REKAP_REDIS=" + testenv.Redis(t), "REKAP_DB=" + testenv.Database(t), "REKAP_SESSION_TIMEOUT=6s",
		"REKAP_EVENTS_TOPIC=" + s.events, "REKAP_SUMMARIES_TOPIC=" + s.summaries, "REKAP_GROUP=" + name, "REKAP_CONNECTOR_NAME=" + name,
	}, settings...)
	return s
}

// setting returns the last value given for a variable.
func (s *system) setting(name string) (value string) {
	for _, setting := range s.settings {
		if rest, ok := strings.CutPrefix(setting, name+"="); ok {
			value = rest
		}
	}
	return value
}

// spawn starts a role, on its earlier address if it had one, and does not wait until it is ready.
func (s *system) spawn(role string, args ...string) *process {
	s.t.Helper()
	command, _, _ := strings.Cut(role, "-")
	if s.addresses[role] == "" {
		s.addresses[role] = testenv.FreeAddress(s.t)
	}
	s.processes[role] = spawn(s.t, "", slices.Concat([]string{command, "--listen", s.addresses[role], "--http", "127.0.0.1:0"}, s.settings, args)...)
	return s.processes[role]
}

func (s *system) start(roles ...string) *system {
	s.t.Helper()
	for _, role := range roles {
		s.spawn(role)
	}
	for _, role := range roles {
		if s.processes[role].awaitReady(); role == "up" && s.setting("REKAP_KAFKA") == "" {
			s.brokers = s.processes[role].AwaitLog(`embedded broker" kafka=(\S+)`)
		}
	}
	return s
}

func (s *system) restart() {
	s.t.Helper()
	roles := slices.Sorted(maps.Keys(s.processes))
	for _, role := range roles {
		s.processes[role].stop()
	}
	s.start(roles...)
}

// forget leaves a role out of the addresses that clients are given.
func (s *system) forget(role string) {
	delete(s.processes, role)
	delete(s.addresses, role)
}

// addressOf returns where a service listens.
func (s *system) addressOf(service string) string {
	if address, ok := s.addresses["up"]; ok {
		return address
	}
	return s.addresses[service]
}

func (s *system) addrSetting() string {
	return "REKAP_ADDR=" + strings.Join(slices.Sorted(maps.Values(s.addresses)), ",")
}

// run runs a client command that must succeed.
func (s *system) run(args ...string) string {
	s.t.Helper()
	return rekap(s.t, append(args, s.addrSetting())...)
}

// client dials the given roles, or all.
func (s *system) client(roles ...string) *client.Client {
	s.t.Helper()
	var addresses []string
	for role, address := range s.addresses {
		if len(roles) == 0 || slices.Contains(roles, role) {
			addresses = append(addresses, address)
		}
	}
	c, err := client.Dial(addresses)
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (s *system) kafka() kafkatest.Cluster { return kafkatest.Connect(s.t, s.brokers) }

func (s *system) drain() {
	s.t.Helper()
	testenv.Must(s.t, s.client().Drain(s.t.Context(), testenv.Timeout))
}

func (s *system) expectSummaries(want string) {
	s.t.Helper()
	s.drain()
	expectText(s.t, s.run("summaries", "--format", "csv"), want)
}

type statusOutput struct {
	Services []struct {
		Name, Address string
		Serving       bool
		Partitions    []int32
		Problems      []string
	}
	Books *struct {
		Read, Counted, Duplicate int64
		SetAside                 map[string]int64 `json:"set_aside"`
	}
	Warnings []string
}

func (s *system) status() (status statusOutput) {
	s.t.Helper()
	p := spawn(s.t, "", "status", "--format", "json", s.addrSetting())
	exit := p.AwaitExit()
	testenv.Must(s.t, json.Unmarshal([]byte(p.Stdout.String()), &status))
	wanted := 0
	for _, service := range status.Services {
		if !service.Serving {
			wanted = 1
		}
	}
	testenv.Must(s.t, testenv.Unless(exit == wanted, "status exited with %d for %v", exit, status.Services))
	return status
}

// expectBooks waits only for the books to be known, as they are not during a restore.
func (s *system) expectBooks(read, counted, duplicate, invalid, late int64) {
	s.t.Helper()
	var status statusOutput
	testenv.Eventually(s.t, func() error {
		status = s.status()
		return testenv.Unless(status.Books != nil, "no books: %v", status.Warnings)
	})
	want := fmt.Sprintf("&{%d %d %d map[conflict:0 invalid:%d late:%d retired:0]}", read, counted, duplicate, invalid, late)
	if got := fmt.Sprint(status.Books); got != want {
		s.t.Fatalf("the books are %s, want %s", got, want)
	}
}
