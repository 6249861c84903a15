package history

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/table"
)

func filledSQLite(b *testing.B, devices, hours int) *table.Table {
	db := openDatabase(b, "sqlite:"+filepath.Join(b.TempDir(), "history.db"))
	target := newTable(b, db, "summaries")
	_, err := db.Write.ExecContext(b.Context(), fmt.Sprintf(`
		WITH RECURSIVE hours (h) AS (SELECT 0 UNION ALL SELECT h + 1 FROM hours WHERE h < %d), fleet (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM fleet WHERE n < %d)
		INSERT INTO summaries SELECT printf('room-%%04d', n), strftime('%%Y-%%m-%%dT%%H:%%M:%%SZ', 1735689600 + h * 3600, 'unixepoch'), 60,
			4.25, 3.5, 4 + (n + h * 37) %% 500 / 100.0, '0123456789abcdef0123456789abcdef', strftime('%%Y-%%m-%%dT%%H:%%M:%%SZ', 1735689660 + h * 3600, 'unixepoch')
		FROM fleet, hours`, hours-1, devices-1))
	testenv.Must(b, err)
	return target
}

// BenchmarkGrowth reads every page of some lists from SQLite, and from ten times the hours or the devices.
// A ratio is of the time for each row, so 1 is linear. Run it with -benchtime 1x.
func BenchmarkGrowth(b *testing.B) {
	const devices, hours = 100, 360
	small, longer, wider := filledSQLite(b, devices, hours), filledSQLite(b, devices, 10*hours), filledSQLite(b, 10*devices, hours)
	var half []string
	for n := range devices / 2 {
		half = append(half, fmt.Sprintf("room-%04d", 2*n))
	}
	days, months, warm := calendarOf(b, calendar.Day, "UTC"), calendarOf(b, calendar.Month, "UTC"), Range{Above: new(85 * event.Degree / 10)}
	for _, list := range []struct {
		name     string
		query    Query
		calendar calendar.Calendar
	}{
		{"days", Query{}, days}, {"months", Query{}, months}, {"warm days", Query{Outside: warm}, days}, {"warm hours", Query{Outside: warm}, calendar.Calendar{}},
		{"hours of some", Query{Devices: half}, calendar.Calendar{}}, {"days of some", Query{Devices: half}, days},
		{"warm hours of some", Query{Devices: half, Outside: warm}, calendar.Calendar{}},
	} {
		b.Run(list.name, func(b *testing.B) {
			seconds := func(target *table.Table) float64 {
				started := time.Now()
				list.query.Limit = 1000
				lines, err := everyPage(b, target, list.query, list.calendar, time.Hour)
				if testenv.Must(b, err); len(lines) == 0 {
					b.Fatal("the list is empty")
				}
				return time.Since(started).Seconds()
			}
			base := min(seconds(small), seconds(small))
			b.ReportMetric(1000*base, "ms")
			b.ReportMetric(seconds(longer)/base/10, "longer")
			if list.query.Devices == nil {
				b.ReportMetric(seconds(wider)/base/10, "wider")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
