package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

const (
	rowOfA = "a,2020-01-01T08:00:00Z,1,1.00,1.00,1.00\n"
	rowOfB = "b,2020-01-01T08:00:00Z,1,2.00,2.00,2.00\n"
)

func (s *system) sinkRole() string {
	if s.processes["up"] != nil {
		return "up"
	}
	return "sink"
}

func (s *system) historyAddress() string {
	if address := s.setting("REKAP_DB"); address != "" {
		return address
	}
	return "sqlite:" + embedded.HistoryPath(s.setting("REKAP_DATA"))
}

func (s *system) openHistory() *database.DB {
	db, err := database.Open(s.historyAddress())
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { _ = db.Close() })
	return db
}

func (s *system) executeSQL(statements string) {
	s.t.Helper()
	_, err := s.openHistory().Write.ExecContext(s.t.Context(), statements)
	testenv.Must(s.t, err)
}

// expectSinkStall waits for status to show a problem. Status and health must then keep to it until the log has repeated it.
func (s *system) expectSinkStall(parts ...string) {
	s.t.Helper()
	shown := func() error {
		var problems []string
		for _, service := range s.status().Services {
			if service.Name == "sink" && !service.Serving {
				problems = service.Problems
			}
		}
		lacks := func(part string) bool { return !strings.Contains(fmt.Sprint(problems), part) }
		return testenv.Unless(!slices.ContainsFunc(parts, lacks), "the sink's problems are %q, want %q", problems, parts)
	}
	testenv.Eventually(s.t, shown)
	s.awaitHealth(s.sinkRole(), false)
	count := func(line string) int { return strings.Count(s.processes[s.sinkRole()].Stderr.String(), line) }
	attempts, changes := count("waiting to try again"), count(`msg="not serving"`)
	testenv.Eventually(s.t, func() error {
		testenv.Must(s.t, shown())
		return testenv.Unless(count("waiting to try again") > attempts, "the sink does not try again")
	})
	if count(`msg="not serving"`) > max(1, changes) {
		s.t.Error("health has flickered")
	}
}

func TestADroppedOrTruncatedHistoryIsFilledAgain(t *testing.T) {
	for name, statement := range map[string]string{
		"dropped":                  `DROP VIEW rangkuman; DROP TABLE %q`,
		"dropped with the offsets": `DROP VIEW rangkuman; DROP TABLE %q; DROP TABLE rekap_offsets`,
		"emptied":                  `DELETE FROM %q`,
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s *system) {
				s.sendLive(reading("1", "a", "08:00", 1))
				s.expectSummaries(csvHeader + rowOfA)
				s.executeSQL(fmt.Sprintf(statement, s.summaries))
				s.sendLive(reading("2", "b", "08:00", 2))
				s.awaitWarning("was dropped or truncated", "older rows need a backup")
				awaitCell(t, s.historyAddress(), `SELECT COUNT(*) FROM rangkuman`, "2")
				s.awaitHealth(s.sinkRole(), true)
				s.expectSummaries(csvHeader + rowOfA + rowOfB)

				// Again, with no new record to make the sink look.
				s.executeSQL(fmt.Sprintf(statement, s.summaries))
				awaitCell(t, s.historyAddress(), `SELECT COUNT(*) FROM rangkuman`, "2")
				s.expectChecks("", "--only", "history")
			})
		})
	}
}

func TestAConnectorsDroppedOrTruncatedTable(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		sink, db, topic := s.processes[s.sinkRole()], s.historyAddress(), s.kafka().NewTopic(1).Name
		register := func(table, settings string) {
			sink.callConnect("PUT /connectors/"+topic+table+"/config",
				fmt.Sprintf(`{"connector.class": "JdbcSinkConnector", "topics": %q, "table.name.format": %q, %s}`, topic, table, settings), http.StatusCreated)
		}
		const upserts, byHand = `"insert.mode": "upsert", "pk.mode": "record_value", "pk.fields": "n"`, `CREATE TABLE manual (n INT PRIMARY KEY)`
		s.executeSQL(byHand)
		register("mirror", upserts+`, "auto.create": true`)
		register("manual", upserts)
		register("queue", `"auto.create": true`)
		s.kafka().Produce(stream.Record{Topic: topic, Value: []byte(`{"n":1}`)})
		const sums = `SELECT (SELECT SUM(n) FROM mirror) || ' ' || (SELECT SUM(n) FROM manual) || ' ' || (SELECT SUM(n) FROM queue)`
		awaitCell(t, db, sums, "1 1 1")

		s.executeSQL(`DELETE FROM mirror; DELETE FROM manual; DELETE FROM queue`)
		s.kafka().Produce(stream.Record{Topic: topic, Value: []byte(`{"n":10}`)})
		awaitCell(t, db, sums, "11 11 10")
		s.awaitWarning(`table "queue" has lost all its rows`, "DELETE FROM rekap_offsets")

		s.executeSQL(`DROP TABLE mirror; DROP TABLE manual; DROP TABLE queue`)
		sink.awaitTaskState(topic+"manual", "create it, or set auto.create")
		s.executeSQL(byHand)
		awaitCell(t, db, sums, "11 11 11")
		sink.awaitTaskState(topic+"manual", "RUNNING")
	})
}

func TestALockedTableShowsUntilItIsFree(t *testing.T) {
	// The first mode blocks reads too. The second is that of CREATE INDEX. SQLite has one lock, for all writes.
	modes := []string{"ACCESS EXCLUSIVE", "SHARE"}
	if !testenv.OnRealServers(t) {
		modes = modes[1:]
	}
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s *system) {
				s.sendLive(reading("1", "a", "08:00", 1))
				s.drain()
				db, says := s.openHistory(), []string{"is locked by another session", "end that session's transaction"}
				lock, err := db.Write.BeginTx(t.Context(), nil)
				testenv.Must(t, err)
				if db.IsPostgres() {
					var pid string
					_, err := lock.ExecContext(t.Context(), fmt.Sprintf("LOCK TABLE %q IN %s MODE", s.summaries, mode))
					testenv.Must(t, err)
					testenv.Must(t, lock.QueryRowContext(t.Context(), "SELECT pg_backend_pid()").Scan(&pid))
					says = append(says, "pg_terminate_backend("+pid+")")
				}
				s.sendLive(reading("2", "b", "08:00", 2))
				s.expectSinkStall(says...)

				testenv.Must(t, lock.Rollback())
				s.awaitHealth(s.sinkRole(), true)
				s.expectSummaries(csvHeader + rowOfA + rowOfB)
			})
		})
	}
}

// A trigger stands in for the shared server's disk, and gives the error code that a full one does.
func TestPostgresOnAFullDiskShowsUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	s := newDeployed(t, "REKAP_DB="+testenv.Postgres(t)).start("perekam", "perekap", "sink")
	s.executeSQL(fmt.Sprintf(`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER no_room BEFORE INSERT ON %q EXECUTE FUNCTION no_room()`, s.summaries))
	s.sendLive(reading("1", "a", "08:00", 1))
	s.expectSinkStall("is on a full disk", "free some space")

	s.executeSQL(`DROP FUNCTION no_room CASCADE`)
	s.awaitHealth("sink", true)
	s.expectSummaries(csvHeader + rowOfA)
}

func TestASetAsideTopicThatRefusesARecordShowsUntilItIsChanged(t *testing.T) {
	t.Parallel()
	noise := func(bytes int) (text []byte) {
		for len(text) < bytes {
			text = append(text, rand.Text()...)
		}
		return text
	}
	for name, c := range map[string]struct {
		setting, value, advice string
		refused                stream.Record
	}{
		"small":     {"max.message.bytes", "4000", "max.message.bytes=1048576", stream.Record{Key: []byte("large"), Value: noise(20_000)}},
		"compacted": {"cleanup.policy", "compact", "", stream.Record{Value: []byte("keyless")}}, // rekap changes that itself
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			brokers := kafkatest.Kafka
			if name == "compacted" {
				brokers = kafkatest.RealKafka // kfake takes keyless records on any topic
			}
			s := newDeployedOn(t, brokers(t))
			cluster, topic := s.kafka(), "connect-"+s.group+"-rekap-set-aside"
			_, err := cluster.EnsureTopic(t.Context(), kafka.TopicSpec{Name: topic, Partitions: 1, Settings: map[string]string{c.setting: c.value}})
			testenv.Must(t, err)
			s.start("perekam", "perekap", "sink")

			// Each of these fits, but no batch of many does.
			var records []stream.Record
			for n := range 50 {
				records = append(records, stream.Record{Topic: s.summaries, Key: fmt.Append(nil, n), Value: noise(1000)})
			}
			cluster.Produce(records...)
			s.awaitWarning("did not become rows: 50")

			c.refused.Topic = s.summaries
			cluster.Produce(records[0], c.refused)
			s.sendLive(reading("1", "a", "08:00", 1))
			if c.advice != "" {
				s.expectSinkStall(topic, "--add-config "+c.advice)
				s.configure(topic, c.advice)
			}
			s.awaitHealth("sink", true)
			s.expectSummaries(csvHeader + rowOfA)
			if kept := len(cluster.ReadAll(topic)); kept != 52 {
				t.Errorf("%d records are set aside, want each of the 52 once", kept)
			}
		})
	}
}
