package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

// The table is as Kafka Connect's JDBC sink makes it. The trigger keeps every change of a count, so that none passes unseen.
const connectTable = `
	CREATE TABLE history ("data.id_perangkat" TEXT NOT NULL, "data.jam_window" TEXT NOT NULL, "data.jumlah" BIGINT,
		"data.suhu_rata" DOUBLE PRECISION, "data.suhu_min" DOUBLE PRECISION, "data.suhu_max" DOUBLE PRECISION,
		PRIMARY KEY ("data.id_perangkat", "data.jam_window"));
	CREATE TABLE changes (earlier BIGINT, later BIGINT);
	CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN INSERT INTO changes VALUES (OLD."data.jumlah", coalesce(NEW."data.jumlah", 0)); RETURN NULL; END $$;
	CREATE TRIGGER noted AFTER UPDATE OR DELETE ON history FOR EACH ROW EXECUTE FUNCTION note_change()`

const connectUpsert = `INSERT INTO history VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT ("data.id_perangkat", "data.jam_window") DO UPDATE SET
	"data.jumlah" = $3, "data.suhu_rata" = $4, "data.suhu_min" = $5, "data.suhu_max" = $6`

// Six devices report every minute for three hours. Retention has taken the first half hour, and Streams stops after one and a half.
func TestMovingFromKafkaStreamsInTheMiddleOfAnHour(t *testing.T) {
	t.Parallel()
	const devices = 6
	command := testenv.StreamsCommand(t, "Serve")
	s := newDeployed(t, "REKAP_TABLE=history")
	cluster, start := s.kafka(), time.Now().UTC().Truncate(time.Hour).Add(-3*time.Hour)
	for _, spec := range []kafka.TopicSpec{{Name: s.events, Partitions: 3}, {Name: s.summaries, Partitions: 1}} {
		_, err := cluster.EnsureTopic(t.Context(), spec)
		testenv.Must(t, err)
	}
	send := func(fromMinute, toMinute int) {
		var records []stream.Record
		for n := fromMinute * devices; n < toMinute*devices; n++ {
			minute := n / devices
			e := event.Event{
				ID: fmt.Sprint("e", n), Device: fmt.Sprint("d", n%devices),
				OccurredAt: start.Add(time.Duration(minute) * time.Minute), Temperature: event.Temperature(minute) * event.Degree,
			}
			records = append(records, stream.Record{Topic: s.events, Partition: stream.ByKey, Key: []byte(e.Device), Value: e.AppendJSON(nil)})
		}
		cluster.Produce(records...)
	}

	orders, err := command.StdinPipe()
	testenv.Must(t, err)
	streams := testenv.Start(t, command)
	_, err = fmt.Fprintf(orders, "kind=summaries grace=300000 store=memory in=%s out=%s application.id=%s bootstrap.servers=%s state.dir=%s "+
		"consumer.session.timeout.ms=6000 consumer.heartbeat.interval.ms=1000\n", s.events, s.summaries, s.group, s.brokers, t.TempDir())
	testenv.Must(t, err)
	send(0, 30)
	awaitCounted(t, cluster, s.summaries, 30*devices)
	s.trim(s.events)
	send(30, 90)
	send(85, 90)
	written := awaitCounted(t, cluster, s.summaries, 90*devices)
	streams.Signal(syscall.SIGKILL) // its member stays in the group until its session ends, as after a clean stop
	streams.AwaitExit()

	db, err := database.Open(s.setting("REKAP_DB"))
	testenv.Must(t, err)
	defer db.Close()
	_, err = db.CreateIfMissing(t.Context())
	testenv.Must(t, err)
	_, err = db.Write.ExecContext(t.Context(), connectTable)
	testenv.Must(t, err)
	for _, row := range written {
		_, err = db.Write.ExecContext(t.Context(), connectUpsert,
			row.Device, row.WindowStart.Format(time.RFC3339), row.Count, row.Mean.Float(), row.Min.Float(), row.Max.Float())
		testenv.Must(t, err)
	}

	send(80, 100) // senders repeat what Streams has counted
	s.start("perekap", "sink").drain()
	send(100, 180)
	want := "id_perangkat,jam_window,jumlah,suhu_rata,suhu_min,suhu_max\n"
	for hour := range 3 {
		for device := range devices {
			want += fmt.Sprintf("d%d,%s,60,%d.50,%d.00,%d.00\n",
				device, start.Add(time.Duration(hour)*time.Hour).Format(time.RFC3339), hour*60+29, hour*60, hour*60+59)
		}
	}
	s.expectSummaries(want)
	s.expectBooks(165*devices, 150*devices, 15*devices, 0, 0)
	var shrunk, grown int
	testenv.Must(t, db.Read.QueryRowContext(t.Context(),
		`SELECT count(*) FILTER (WHERE later < earlier), count(*) FILTER (WHERE later > earlier) FROM changes`).Scan(&shrunk, &grown))
	if shrunk > 0 || grown < devices {
		t.Errorf("rows shrank %d times, and grew %d times", shrunk, grown)
	}
}

// awaitCounted returns each window's last summary, once they add up to a number of events.
func awaitCounted(t *testing.T, cluster kafkatest.Cluster, topic string, events int64) map[string]event.Summary {
	t.Helper()
	last := map[string]event.Summary{}
	testenv.Eventually(t, func() error {
		for _, r := range cluster.ReadAll(topic) {
			summary, err := event.ParseSummary(r.Text())
			testenv.Must(t, err)
			last[fmt.Sprint(summary.Device, summary.WindowStart)] = summary
		}
		var counted int64
		for _, summary := range last {
			counted += summary.Count
		}
		return testenv.Unless(counted == events, "Streams has counted %d of %d events", counted, events)
	})
	return last
}
