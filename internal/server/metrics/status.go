package metrics

import (
	"context"
	"maps"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/telemetry"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// statusMetrics are read from what the services report anyway, so they cannot differ from `rekap status`.
// What cannot be known now is left out, not given as zero.
type statusMetrics struct {
	all []metric.Observable

	serving, dependencyUp, ownedPartitions, warnings  metric.Int64Observable
	jobUp, jobWarnings, setAside, lag, lagTime, books metric.Int64Observable
	spoolSize, spoolLimit, spoolAge                   metric.Int64Observable
	joinRead, joinLate, joinRecords, joinResults      metric.Int64Observable
	joinStateSize, joinNearMisses, joinFindings       metric.Int64Observable
}

func newStatusMetrics() *statusMetrics {
	m := new(statusMetrics)
	keep := func(instrument metric.Int64Observable) metric.Int64Observable {
		m.all = append(m.all, instrument)
		return instrument
	}
	gauge := func(name, unit, description string) metric.Int64Observable {
		return keep(telemetry.Gauge(name, unit, description))
	}
	counter := func(name, description string) metric.Int64Observable {
		return keep(telemetry.ObservedCounter(name, description))
	}
	m.serving = gauge("rekap.serving", "", "1 if this instance of the service is healthy.")
	m.dependencyUp = gauge("rekap.dependency.up", "", "1 if a condition of this instance's health holds.")
	m.ownedPartitions = gauge("rekap.owned_partitions", "", "Partitions that this instance works on.")
	m.warnings = gauge("rekap.warnings", "", "Warnings in this instance's status.")
	m.lag = gauge("rekap.lag.offsets", "", "How far all instances together are from the end of an input.")
	m.lagTime = gauge("rekap.lag", "s", "The age of the oldest record of an input that no instance has processed.")
	m.jobUp = gauge("rekap.job.up", "", "1 if the job runs on this instance.")
	m.jobWarnings = gauge("rekap.job.warnings", "", "The job's warnings in this instance's status.")
	m.setAside = counter("rekap.job.set_aside", "Records that all instances of a job have set aside.")
	m.books = counter("rekap.books.records", "What became of the records that all instances of a summary have read.")
	m.spoolSize = gauge("rekap.spool.size", "By", "Events that wait in this instance's spool.")
	m.spoolLimit = gauge("rekap.spool.limit", "By", "The most that the spool takes.")
	m.spoolAge = gauge("rekap.spool.age", "s", "How long the oldest spooled event has waited, at most.")
	m.joinRead = counter("rekap.join.read", "Records that all instances of a join have read.")
	m.joinLate = counter("rekap.join.late", "Those that came after their partners' time had passed.")
	m.joinRecords = gauge("rekap.join.records", "", "What became of them so far. A record can move on from waiting and from expired.")
	m.joinResults = counter("rekap.join.results", "Records that all instances of a join have written.")
	m.joinStateSize = gauge("rekap.join.state.size", "By", "Keys and values in a join's state.")
	m.joinNearMisses = gauge("rekap.join.near_misses", "", "Recent pairs that had the same key and were too far apart.")
	m.joinFindings = gauge("rekap.join.findings", "", "Causes of loss that a join has diagnosed.")
	return m
}

// watchStatus gives each collection of metrics the server's status, until ctx ends.
func watchStatus(ctx context.Context, shell *server.Server) error {
	m := newStatusMetrics()
	return telemetry.Observing(m.all, func(o metric.Observer) {
		// The server's context is used, so that a stop does not wait for a scrape.
		for _, status := range shell.Status(ctx) {
			m.observeService(o, status)
		}
	}, func() error {
		<-ctx.Done()
		return nil
	})
}

func (m *statusMetrics) observeService(o metric.Observer, status *rekapv1.ServiceStatus) {
	// Plain "service" is a label that Kubernetes' monitors put on every target.
	service := attribute.String("rekap.service", status.GetName())
	observe(o, m.serving, oneIf(status.GetServing()), service)
	observe(o, m.ownedPartitions, int64(len(status.GetOwnedPartitions())), service)
	observe(o, m.warnings, int64(len(status.GetWarnings())), service)
	for _, dependency := range status.GetDependencies() {
		observe(o, m.dependencyUp, oneIf(dependency.GetProblem() == ""), service, attribute.String("dependency", dependency.GetName()))
	}
	for _, job := range status.GetJobs() {
		m.observeJob(o, service, job)
	}
	if spool := status.GetSpool(); spool != nil {
		observe(o, m.spoolSize, spool.GetSizeBytes())
		observe(o, m.spoolLimit, spool.GetLimitBytes())
		observe(o, m.spoolAge, secondsSince(spool.GetOldestSpoolTime()))
	}
}

func (m *statusMetrics) observeJob(o metric.Observer, service attribute.KeyValue, job *rekapv1.JobStatus) {
	name, kind := telemetry.Job(job.GetTitle()), attribute.String("kind", job.GetKind())
	observe(o, m.jobUp, oneIf(job.GetProblem() == ""), name, kind)
	observe(o, m.jobWarnings, int64(len(job.GetWarnings())), name, kind)
	if len(job.GetInputs()) > 0 {
		observe(o, m.setAside, job.GetSetAsideCount(), name, kind)
	}
	for _, input := range job.GetInputs() {
		labels := []attribute.KeyValue{service, name, kind, attribute.String("topic", input.GetTopic()), attribute.Int("partition", int(input.GetPartition()))}
		lag := max(0, input.GetEndOffset()-input.GetPosition())
		observe(o, m.lag, lag, labels...)
		if oldest := input.GetOldestRecordTime(); oldest != nil || lag == 0 {
			observe(o, m.lagTime, secondsSince(oldest), labels...)
		}
	}
	if books := job.GetBooks(); books != nil {
		outcomes := map[string]int64{"counted": books.GetCounted(), "duplicate": books.GetDuplicate()}
		if maps.Copy(outcomes, books.GetSetAside()); job.GetName() != "" {
			outcomes["filtered"] = books.GetFiltered()
		}
		for outcome, count := range outcomes {
			observe(o, m.books, count, name, attribute.String("outcome", outcome))
		}
	}
	if job.GetJoin() != nil {
		m.observeJoin(o, job.GetJoin())
	}
}

func (m *statusMetrics) observeJoin(o metric.Observer, join *rekapv1.Join) {
	name, job := attribute.String("join", join.GetName()), telemetry.Job(join.GetName())
	var nearMisses int64
	for _, bucket := range join.GetNearMisses() {
		nearMisses += bucket.GetCount()
	}
	observe(o, m.joinResults, join.GetResults(), name, job)
	observe(o, m.joinStateSize, join.GetStateBytes(), name, job)
	observe(o, m.joinNearMisses, nearMisses, name, job)
	observe(o, m.joinFindings, int64(len(join.GetFindings())), name, job)
	for sideName, stats := range map[string]*rekapv1.JoinSide{"left": join.GetLeft(), "right": join.GetRight()} {
		side := attribute.String("side", sideName)
		observe(o, m.joinRead, stats.GetRead(), name, job, side)
		observe(o, m.joinLate, stats.GetLate(), name, job, side)
		for outcome, count := range map[string]int64{
			"matched": stats.GetMatched(), "waiting": stats.GetWaiting(), "expired": stats.GetExpired(),
			"applied": stats.GetApplied(), "skipped": stats.GetSkipped(), "set_aside": stats.GetSetAside(),
		} {
			observe(o, m.joinRecords, count, name, job, side, attribute.String("outcome", outcome))
		}
	}
}

func observe(o metric.Observer, instrument metric.Int64Observable, value int64, labels ...attribute.KeyValue) {
	o.ObserveInt64(instrument, value, metric.WithAttributes(labels...))
}

// secondsSince is zero for a time that is unset or still to come.
func secondsSince(t *timestamppb.Timestamp) int64 {
	if t == nil {
		return 0
	}
	return max(0, int64(time.Since(t.AsTime()).Seconds()))
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
