package sink

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/servertest"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/table"
)

var historyRows = flag.Int("history-rows", 10_000_000, "size of BenchmarkHistory's table")

const hoursOfHistory = 365 * 24

var historyStart = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// fillHistory writes a year in the order of time, as the sink does, so no two rows of a device share a page.
func fillHistory(b *testing.B, db *database.DB, devices int) {
	_, err := table.Ensure(b.Context(), db, history.Spec("shape", ""))
	testenv.Must(b, err)
	for _, statement := range []string{
		`CREATE UNLOGGED TABLE summaries (LIKE shape)`,
		fmt.Sprintf(`INSERT INTO summaries
			SELECT id, start, 60, mean, mean - 1, mean + 1, '0123456789abcdef0123456789abcdef', start + INTERVAL '59 minutes'
			FROM generate_series(TIMESTAMPTZ '%s', TIMESTAMPTZ '%[1]s' + INTERVAL '%d hours', INTERVAL '1 hour') AS start,
			LATERAL (SELECT 'sensor-' || n AS id, (2000 + (n + date_part('hour', start)::int * 37) %% 1000) * 0.01 AS mean
				FROM generate_series(1, %d) AS n) AS fleet`, historyStart.Format(time.RFC3339), hoursOfHistory-1, devices),
		// The indexes are those of a new table; building them afterwards is several times quicker.
		`SET maintenance_work_mem = '1GB'; ALTER TABLE summaries ADD PRIMARY KEY ("data.id_perangkat", "data.jam_window");
			CREATE INDEX ON summaries ("data.jam_window", "data.id_perangkat")`,
		`VACUUM ANALYZE summaries`,
	} {
		_, err := db.Write.ExecContext(b.Context(), statement)
		testenv.Must(b, err)
	}
}

// BenchmarkHistory times HistoryService over gRPC, on PostgreSQL. Run it with -benchtime 1x.
func BenchmarkHistory(b *testing.B) {
	db, err := database.Open(testenv.Postgres(b))
	testenv.Must(b, err)
	b.Cleanup(func() { _ = db.Close() })
	_, err = db.CreateIfMissing(b.Context())
	testenv.Must(b, err)
	devices, started := (*historyRows+hoursOfHistory-1)/hoursOfHistory, time.Now()
	fillHistory(b, db, devices)
	b.Logf("%d rows of %d devices, filled in %s", devices*hoursOfHistory, devices, time.Since(started).Round(time.Second))
	service, _ := New(Config{
		Kafka: kafkatest.Connect(b, kafkatest.FakeKafka(b).ListenAddrs()[0]).Cluster, DB: db,
		Summaries: kafka.TopicSpec{Name: "summaries", Partitions: 1}, Name: "bench", Log: testenv.Log(b),
	})
	client := servertest.Serve(b, service).History
	ask := func(b *testing.B, request *rekapv1.ListSummariesRequest) (*rekapv1.ListSummariesResponse, float64) {
		started := time.Now()
		page, err := client.ListSummaries(b.Context(), request)
		testenv.Must(b, err)
		return page, time.Since(started).Seconds() * 1000
	}

	// Each call asks for another device, so none profits from the last.
	const calls = 21
	for _, every := range []rekapv1.Period{rekapv1.Period_PERIOD_DAY, rekapv1.Period_PERIOD_WEEK, rekapv1.Period_PERIOD_MONTH, rekapv1.Period_PERIOD_UNSPECIFIED} {
		b.Run("a year of one device/"+periodName(every), func(b *testing.B) {
			times := make([]float64, calls)
			for call := range calls {
				request := &rekapv1.ListSummariesRequest{
					DeviceIds: []string{fmt.Sprint("sensor-", 1+(call*53+int(every)*13)%devices)}, Every: every, TimeZone: "Asia/Jakarta", PageSize: 5000,
					StartTime: timestamppb.New(historyStart), EndTime: timestamppb.New(historyStart.AddDate(1, 0, 0)),
				}
				var counted int64
				for more := true; more; more = request.GetPageToken() != "" {
					page, ms := ask(b, request)
					times[call], request.PageToken = times[call]+ms, page.GetNextPageToken()
					for _, s := range page.GetSummaries() {
						counted += s.GetCount()
					}
				}
				if counted != 60*hoursOfHistory {
					b.Fatalf("the year has %d readings", counted)
				}
			}
			b.ReportMetric(median(times), "median-ms")
			b.ReportMetric(slices.Max(times), "worst-ms")
			b.ReportMetric(0, "ns/op")
		})
	}

	for _, every := range []rekapv1.Period{rekapv1.Period_PERIOD_UNSPECIFIED, rekapv1.Period_PERIOD_DAY} {
		b.Run("a page of every device/"+periodName(every), func(b *testing.B) {
			first := &rekapv1.ListSummariesRequest{Every: every, PageSize: 500}
			_, page, err := readQuery(first)
			testenv.Must(b, err)
			nearTheEnd := []string{historyStart.AddDate(0, 0, 350).Format(time.RFC3339), "sensor-1"}
			late := &rekapv1.ListSummariesRequest{Every: every, PageSize: 500, PageToken: page.Token(nearTheEnd...)}
			var times [2][]float64
			for call := range 2 * calls {
				page, ms := ask(b, []*rekapv1.ListSummariesRequest{first, late}[call%2])
				if times[call%2] = append(times[call%2], ms); len(page.GetSummaries()) != 500 {
					b.Fatalf("a page has %d summaries; is the table too small?", len(page.GetSummaries()))
				}
			}
			b.ReportMetric(median(times[0]), "first-ms")
			b.ReportMetric(median(times[1]), "late-ms")
			b.ReportMetric(median(times[1])/median(times[0]), "late/first")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func periodName(p rekapv1.Period) string {
	if p == rekapv1.Period_PERIOD_UNSPECIFIED {
		return "hours"
	}
	return strings.ToLower(strings.TrimPrefix(p.String(), "PERIOD_")) + "s"
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
