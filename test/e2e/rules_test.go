package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

// importedAgo stores events as an import did that long ago.
func (s *system) importedAgo(ago time.Duration, events ...event.Event) {
	s.t.Helper()
	var records []stream.Record
	for _, e := range events {
		records = append(records, stream.Record{
			Topic: s.events, Partition: stream.ByKey, Key: []byte(e.Device), Value: e.AppendJSON(nil), TimeMs: time.Now().Add(-ago).UnixMilli(),
			Headers: []stream.Header{{Key: stream.HeaderHeldBack, Value: []byte("true")}},
		})
	}
	s.kafka().Produce(records...)
	s.drain()
}

func eventsFile(t *testing.T, events ...event.Event) string {
	var lines []byte
	for _, e := range events {
		lines = append(e.AppendJSON(lines), '\n')
	}
	return writeFile(t, "events.jsonl", string(lines))
}

func TestAnExportGoesOnWhereTheLastOneEnded(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.importedAgo(5*time.Hour, reading("1", "a", "08:10", 10), reading("2", "a", "08:20", 20), reading("1", "b", "08:10", 10))
		s.importedAgo(3*time.Hour, reading("1", "other", "08:00", 1))
		s.run("import", "--wait", eventsFile(t,
			reading("2", "a", "08:20", 20), reading("3", "a", "08:30", 30), reading("4", "a", "09:10", 1),
			reading("3", "b", "09:10", 1), reading("2", "b", "08:20", 20), reading("1", "b", "08:10", 10)))
		s.expectSummaries(csvHeader + `a,2020-01-01T08:00:00Z,3,20.00,10.00,30.00
b,2020-01-01T08:00:00Z,2,15.00,10.00,20.00
other,2020-01-01T08:00:00Z,1,1.00,1.00,1.00
a,2020-01-01T09:00:00Z,1,1.00,1.00,1.00
b,2020-01-01T09:00:00Z,1,1.00,1.00,1.00
`)
		s.expectBooks(10, 8, 2, 0, 0)
		s.expectChecks("", "--only", "history,replay")
	}, "REKAP_HORIZON=1h", "REKAP_PARTITIONS=1")
}

func TestEventsOfACounterThatRestartedCanBeCounted(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.sendLive(reading("1", "a", "08:10", 10), reading("2", "a", "08:15", 20))
		restarted := []event.Event{reading("1", "a", "08:40", 30), reading("2", "a", "08:45", 40)}
		s.sendLive(restarted[0], restarted[0])
		wrapped := strconv.Quote(string(restarted[1].AppendJSON(nil))) // as Kafka Connect writes a line
		s.kafka().Produce(stream.Record{Topic: s.events, Partition: stream.ByKey, Key: []byte("a"), Value: []byte(wrapped)})
		s.drain()
		expectContains(t, s.run("status"), "5 read = 2 counted + 0 duplicate + 3 set aside (3 conflict)")
		expectText(t, s.run("status", "--format", "csv"), "read,counted,duplicate,invalid,late,retired,conflict\n5,2,0,0,0,0,3\n")
		s.awaitWarning("3 events set aside as conflict", "rekap set-aside retry --reason conflict")
		expectContains(t, s.run("set-aside", "--reason", "conflict", "--format", "csv"), "\nconflict,a,3,", "another time or temperature")

		s.run("set-aside", "retry", "--wait")
		s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,2,15.00,10.00,20.00\n")
		for range 2 {
			s.run("set-aside", "retry", "--reason", "conflict", "--wait")
			s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,4,25.00,10.00,40.00\n")
		}
		s.restart()
		s.sendLive(restarted...)
		s.drain()
		expectContains(t, fmt.Sprint(s.status().Books), "{13 4 6 map[conflict:3 ")
		s.expectChecks("", "--only", "history,replay")
	})
}
