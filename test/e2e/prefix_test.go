package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// environment has the servers of another system, and no name but a prefix.
func environment(like *system) (s *system, prefix string) {
	s, prefix = newSystem(like.t), testenv.Name()
	s.brokers, s.events, s.summaries = like.brokers, prefix+"-m8-suhu-kejadian", prefix+"-m8-suhu-rangkuman"
	for _, name := range []string{"REKAP_KAFKA", "REKAP_REDIS", "REKAP_DB", "REKAP_SESSION_TIMEOUT"} {
		s.settings = append(s.settings, name+"="+like.setting(name))
	}
	s.settings = append(s.settings, "REKAP_PREFIX="+prefix, "REKAP_PARTITIONS=1")
	return s, prefix
}

func TestEnvironmentsShareTheirServersAndAJoinsFile(t *testing.T) {
	t.Parallel()
	servers := newDeployed(t)
	file := writeFile(t, "join.yaml", "name: paid\nkind: stream-stream\nwindow: 1m\nleft: {topic: orders}\nright: {topic: payments}\nout: {topic: paid-orders}\n")
	var systems []*system
	var prefixes []string
	for range 2 {
		s, prefix := environment(servers)
		s.spawn("up", "--join", file).awaitReady()
		systems, prefixes = append(systems, s), append(prefixes, prefix)
	}
	for i, s := range systems {
		prefix, now := prefixes[i], time.Now().UnixMilli()
		s.sendLive(reading("same-id", "a", "08:00", float64(i)))
		for _, topic := range []string{"-orders", "-payments"} {
			s.kafka().Produce(stream.Record{Topic: prefix + topic, Key: []byte("k"), Value: []byte(prefix), TimeMs: now})
		}
		s.drain()
	}
	for i, s := range systems {
		prefix, degrees := prefixes[i], []string{"0", "1"}[i]
		s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,1" + strings.Repeat(","+degrees+".00", 3) + "\n")
		awaitCell(t, s.setting("REKAP_DB"), "SELECT CAST(SUM(suhu_max) AS INTEGER) FROM "+strings.ReplaceAll(prefix, "-", "_")+"_rangkuman", degrees)
		cluster := s.kafka()
		testenv.Eventually(t, func() error {
			pairs := cluster.ReadAll(prefix + "-paid-orders")
			return testenv.Unless(len(pairs) == 1 && pairs[0].Text() == prefix+"|"+prefix, "%s has the pairs %v", prefix, pairs)
		})
	}
	rekap(t, slices.Concat([]string{"check", "--only", "backlog,history,replay", "--join", file}, systems[0].settings)...)
}

func TestAViewDoesNotStayOnTheTableOfAnotherWindow(t *testing.T) {
	t.Parallel()
	hourly := newDeployed(t).start("up")
	hourly.sendLive(reading("1", "a", "08:20", 1))
	hourly.drain()
	hourly.processes["up"].stop()

	db := hourly.setting("REKAP_DB")
	quarters := newDeployedOn(t, hourly.brokers, "REKAP_DB="+db, "REKAP_EVENTS_TOPIC="+hourly.events, "REKAP_WINDOW=15m")
	quarters.spawn("up").expectRefused(`the view "rangkuman" shows table "`+hourly.summaries+`"`, "--view", "DROP VIEW")
	hourly.executeSQL(`DROP VIEW "rangkuman"`)
	quarters.start("up").drain()
	awaitCell(t, db, "SELECT COUNT(*) FROM rangkuman WHERE jam_window > '2020-01-01T08:00:00Z'", "1")
}
