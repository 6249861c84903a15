package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	probeTimeout  = 3 * time.Second
	probeInterval = time.Second
	// Until the first time that all is well, probes come this often, so that a start is quick.
	startProbeInterval = 25 * time.Millisecond
	// A start that takes this long says what it waits for, such as a refused login, and then repeats it.
	slowStart, startReminderInterval = 5 * time.Second, 30 * time.Second
)

// monitor runs the services' checks, and is the one source of their health.
type monitor struct {
	log      *slog.Logger
	services []Service
	grpc     *health.Server
	ready    chan struct{}

	mu sync.Mutex
	// findings has an entry for each check of each service.
	findings [][]*rekapv1.Dependency
}

func newMonitor(log *slog.Logger, services []Service) *monitor {
	m := &monitor{log: log, services: services, grpc: health.NewServer(), ready: make(chan struct{})}
	m.publish(m.collect(func(jobstatus.Check) string { return "not checked yet" }))
	return m
}

func (m *monitor) run(ctx context.Context) {
	interval, wasServing, started := startProbeInterval, false, time.Now()
	remindAt := started.Add(slowStart)
	for {
		findings := m.collect(func(check jobstatus.Check) string {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			if err := check.Probe(ctx); err != nil {
				return strings.ToValidUTF8(err.Error(), "?")
			}
			return ""
		})
		if ctx.Err() != nil {
			return
		}
		serving := m.publish(findings)
		if serving && !wasServing {
			m.markServing()
		} else if !serving && wasServing {
			m.log.Warn("not serving", "cause", strings.Join(m.problems(), "; "))
		}
		if !serving && !m.wasReady() && time.Now().After(remindAt) {
			m.log.Warn("still starting", "cause", strings.Join(m.problems(), "; "))
			remindAt = time.Now().Add(startReminderInterval)
		}
		wasServing = serving
		if serving || time.Since(started) > 10*time.Second {
			interval = probeInterval
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
	}
}

func (m *monitor) wasReady() bool {
	select {
	case <-m.ready:
		return true
	default:
		return false
	}
}

func (m *monitor) markServing() {
	if m.wasReady() {
		m.log.Info("serving again")
	} else {
		close(m.ready)
	}
}

func (m *monitor) collect(probe func(jobstatus.Check) (problem string)) [][]*rekapv1.Dependency {
	findings := make([][]*rekapv1.Dependency, len(m.services))
	var probes sync.WaitGroup
	for i, service := range m.services {
		for _, check := range service.Checks {
			finding := &rekapv1.Dependency{Name: check.Name}
			findings[i] = append(findings[i], finding)
			probes.Go(func() { finding.Problem = probe(check) })
		}
	}
	probes.Wait()
	return findings
}

func (m *monitor) publish(findings [][]*rekapv1.Dependency) (allServing bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.findings, allServing = findings, true
	for i, service := range m.services {
		serving := allWell(findings[i])
		for _, api := range service.APIs {
			m.set(api.Description.ServiceName, serving)
		}
		allServing = allServing && serving
	}
	m.set(rekapv1.StatusService_ServiceDesc.ServiceName, true)
	m.set("", allServing)
	return allServing
}

func (m *monitor) set(name string, serving bool) {
	status := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if serving {
		status = grpc_health_v1.HealthCheckResponse_SERVING
	}
	m.grpc.SetServingStatus(name, status)
}

func allWell(findings []*rekapv1.Dependency) bool {
	for _, finding := range findings {
		if finding.GetProblem() != "" {
			return false
		}
	}
	return true
}

func (m *monitor) latest() [][]*rekapv1.Dependency {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.findings
}

func (m *monitor) problems() (problems []string) {
	for i, findings := range m.latest() {
		for _, finding := range findings {
			if finding.GetProblem() != "" {
				problems = append(problems, fmt.Sprintf("%s: %s: %s", m.services[i].Name, finding.GetName(), finding.GetProblem()))
			}
		}
	}
	return problems
}

// routes serves health to probes that do not speak gRPC.
func (m *monitor) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		answer, err := m.grpc.Check(r.Context(), &grpc_health_v1.HealthCheckRequest{})
		if err != nil || answer.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			http.Error(w, "not serving; `rekap status` says why", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "serving")
	})
	return mux
}
