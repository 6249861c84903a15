package sink

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/servertest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/table"
)

type fixture struct {
	*testing.T
	db      *database.DB
	cluster kafkatest.Cluster
	name    string
	client  *client.Client
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	db, err := database.Open(testenv.Database(t))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	_, err = db.CreateIfMissing(t.Context())
	testenv.Must(t, err)
	return &fixture{T: t, db: db, name: testenv.Name()}
}

func (f *fixture) start() *fixture {
	f.cluster = kafkatest.Connect(f, kafkatest.Kafka(f))
	service, _ := New(Config{
		Kafka: f.cluster.Cluster, DB: f.db, Summaries: kafka.TopicSpec{Name: f.name, Partitions: 1},
		Name: f.name, Table: "m8-suhu-rangkuman", View: "rangkuman", Log: testenv.Log(f),
	})
	f.client = servertest.Serve(f, service)
	return f
}

func (f *fixture) exec(statement string) {
	f.Helper()
	_, err := f.db.Write.ExecContext(f.Context(), statement)
	testenv.Must(f, err)
}

func summaryJSON(device string, count int, mean string) string {
	return fmt.Sprintf(`{"id_perangkat":%q,"jam_window":"2026-11-07T08:00:00Z","jumlah":%d,"suhu_rata":%s,"suhu_min":-1,"suhu_max":99}`, device, count, mean)
}

// send returns once the sink has passed the records.
func (f *fixture) send(values ...string) *rekapv1.ServiceStatus {
	f.Helper()
	var records []stream.Record
	for _, value := range values {
		records = append(records, stream.Record{Topic: f.name, Value: []byte(value)})
	}
	f.cluster.Produce(records...)
	var status *rekapv1.ServiceStatus
	testenv.Eventually(f, func() error {
		status = f.client.Status(f.Context())[0].Services[0]
		inputs := status.GetInputs()
		return testenv.Unless(len(inputs) == 1 && inputs[0].GetPosition() == inputs[0].GetEndOffset(), "%v", status)
	})
	return status
}

// expect reads the rows both through the view and through the API.
func (f *fixture) expect(want string) {
	f.Helper()
	var viewed, served []string
	testenv.Must(f, f.db.View(f.Context(), func(tx *sql.Tx) error {
		const query = `SELECT id_perangkat, jumlah, suhu_rata FROM rangkuman
			WHERE jam_window = '2026-11-07T08:00:00Z' AND suhu_min = -1 AND suhu_max = 99 ORDER BY 1`
		return database.Each(f.Context(), tx, query, nil, func(rows *sql.Rows) error {
			var device string
			var count, mean float64
			err := rows.Scan(&device, &count, &mean)
			viewed = append(viewed, fmt.Sprint(device, ":", count, ":", mean))
			return err
		})
	}))
	page, err := f.client.History.ListSummaries(f.Context(), new(rekapv1.ListSummariesRequest))
	testenv.Must(f, err)
	for _, s := range page.GetSummaries() {
		served = append(served, fmt.Sprint(s.GetDeviceId(), ":", s.GetCount(), ":", s.GetMeanC()))
	}
	if strings.Join(viewed, " ") != want || strings.Join(served, " ") != want {
		f.Fatalf("the view has %s and the API %s, want %s", viewed, served, want)
	}
}

func TestHistoryNeverShrinks(t *testing.T) {
	f := newFixture(t).start()
	f.send(summaryJSON("a", 9, "1"), summaryJSON("a", 10, "2.5"), summaryJSON("a", 2, "3"), summaryJSON("b", 1, "4"))
	f.expect("a:10:2.5 b:1:4")
	f.send(summaryJSON("a", 9, "5"), summaryJSON("b", 1, "6.01"))
	f.expect("a:10:2.5 b:1:6.01")
	testenv.Eventually(t, func() error {
		offsets, err := f.cluster.GroupOffsets(t.Context(), "connect-"+f.name, f.name, 0)
		return testenv.Unless(offsets[0].Offset == 6, "the group's copy of the offset is %v, %v", offsets, err)
	})
}

func TestATableThatConnectCreatedIsUsedAndWhatItRefusesIsSetAside(t *testing.T) {
	f := newFixture(t)
	f.exec(`CREATE TABLE "m8-suhu-rangkuman" ("data.id_perangkat" TEXT NOT NULL, "data.jam_window" TEXT NOT NULL, "data.jumlah" INT,
		"data.suhu_rata" DOUBLE PRECISION CHECK ("data.suhu_rata" < 50), "data.suhu_min" DOUBLE PRECISION, "data.suhu_max" DOUBLE PRECISION,
		PRIMARY KEY ("data.id_perangkat", "data.jam_window"));
		INSERT INTO "m8-suhu-rangkuman" VALUES ('a', '2026-11-07T08:00:00Z', 7, 24.6, -1, 99)`)
	status := f.start().send(summaryJSON("a", 1, "1"), summaryJSON("b", 1, "2"), summaryJSON("b", 2, "77"), "not JSON", summaryJSON("c", 1, "3"))
	f.expect("a:7:24.6 b:1:2 c:1:3")

	var offsets []string
	for _, r := range f.cluster.ReadAll("connect-" + f.name + "-rekap-set-aside") {
		offset, _ := r.Header(stream.HeaderOriginOffset)
		offsets = append(offsets, string(offset))
	}
	if got := strings.Join(offsets, " "); (got != "2 3" && got != "3 2") || !strings.Contains(fmt.Sprint(status.GetWarnings()), "did not become rows: 2") {
		t.Errorf("set aside offsets %s, with the warnings %q", got, status.GetWarnings())
	}
}

func TestADroppedOrRestoredTableIsFilledAgain(t *testing.T) {
	f := newFixture(t).start()
	f.send(summaryJSON("a", 1, "1"), summaryJSON("b", 1, "2"))
	f.exec(`DELETE FROM "m8-suhu-rangkuman" WHERE "data.id_perangkat" = 'b'; UPDATE rekap_offsets SET next_offset = 1`)
	f.send()
	f.expect("a:1:1 b:1:2")
	f.exec(`DROP VIEW rangkuman; DROP TABLE "m8-suhu-rangkuman"`)
	f.send(summaryJSON("c", 1, "3"))
	f.expect("a:1:1 b:1:2 c:1:3")
}

func TestAWriterWithAStaleOffsetWritesNothing(t *testing.T) {
	f := newFixture(t)
	target, err := table.Ensure(t.Context(), f.db, history.Spec(`odd"; name`, ""))
	testenv.Must(t, err)
	write := func(from stream.Position, to int64, device string) error {
		row, err := history.Row(&stream.Record{Value: []byte(summaryJSON(device, 1, "1"))})
		testenv.Must(t, err)
		return target.Write(t.Context(), &table.Batch{From: from, To: stream.Position{TopicID: "id", Offset: to}, Rows: []table.Row{row}}, nil)
	}
	testenv.Must(t, write(stream.Position{}, 5, "a"))
	for _, stale := range []stream.Position{{}, {TopicID: "id", Offset: 4}, {TopicID: "other", Offset: 5}} {
		if err := write(stale, 9, "zombie"); !errors.Is(err, table.ErrMoved) {
			t.Errorf("from %v: %v", stale, err)
		}
	}
	if devices, err := history.Devices(t.Context(), target, "", 10); err != nil || len(devices) != 1 {
		t.Error(devices, err)
	}
}

func TestUnfitTablesAreRefused(t *testing.T) {
	f := newFixture(t)
	f.exec(`CREATE TABLE other ("data.id_perangkat" TEXT)`)
	if _, err := table.Ensure(t.Context(), f.db, history.Spec("other", "")); !stream.IsFatal(err) || !strings.Contains(err.Error(), "data.jam_window") {
		t.Errorf("a table without the columns: %v", err)
	}
	f.exec(`UPDATE rekap_schema SET version = version + 1`)
	if _, err := table.Ensure(t.Context(), f.db, history.Spec("new", "")); !stream.IsFatal(err) || !strings.Contains(err.Error(), "newer rekap") {
		t.Errorf("a later schema: %v", err)
	}
}
