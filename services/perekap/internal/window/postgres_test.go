package window

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

const (
	orderMeasures = `measures: {n: count(), priced: count(price), total: sum(price), revenue: sum(price * quantity), low: min(price), high: max(price),
		mean: mean(price), sd: stddev(price), share: sum(price / (quantity + 3)), first: first(price), last: last(note), notes: distinct(note)}`
	// PostgreSQL keeps only some decimals of a quotient, unless its operands have more.
	orderQuery = `WITH orders AS (
			SELECT value->>'shop' AS shop, COALESCE(value->'pay'->>'currency', 'none') AS currency, (value->>'at')::timestamptz AS at, value->>'status' AS status,
				(value->>'price')::numeric(80, 40) AS exact, round((value->>'price')::numeric, 9)::numeric(80, 40) AS price,
				(value->>'quantity')::numeric AS quantity, value->>'note' COLLATE "C" AS note
			FROM jsonb_array_elements($1::text::jsonb))
		SELECT jsonb_build_object('shop', shop, 'currency', currency,
			'window_start', to_char(start AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'),
			'n', count(*), 'priced', count(price), 'total', sum(price), 'revenue', sum(round(exact * quantity, 9)), 'low', min(price), 'high', max(price),
			'mean', round(avg(price), 6), 'sd', round(stddev_samp(price), 6), 'share', sum(round(exact / (quantity + 3), 9)),
			'first', (array_agg(price ORDER BY at, price) FILTER (WHERE price IS NOT NULL))[1],
			'last', (array_agg(note ORDER BY at DESC, note DESC) FILTER (WHERE note IS NOT NULL))[1], 'notes', count(DISTINCT note)) AS row
		FROM orders, LATERAL (SELECT %s AS start) AS window_of WHERE status <> 'void' OR quantity > 5 GROUP BY shop, currency, start`
)

func TestEveryExactMeasureEqualsPostgreSQLsGroupBy(t *testing.T) {
	t.Parallel()
	db, err := database.Open(testenv.Postgres(t))
	must(t, err)
	defer db.Close()
	_, err = db.CreateIfMissing(t.Context())
	must(t, err)
	starts := [][2]string{
		{"window: 6h", "date_bin('6 hours', at, 'epoch')"},
		{"window: 1d, time_zone: America/New_York", "date_trunc('day', at, 'America/New_York')"},
		{"window: 1h, time_zone: Asia/Kathmandu", "date_trunc('hour', at, 'Asia/Kathmandu')"},
	}
	for seed := range uint64(30) {
		random, start := rand.New(rand.NewPCG(seed, 3)), starts[seed%3]
		f := newDeclaredFleet(t, `in: {time: at, where: 'status != "void" || quantity > 5'}, group_by: {shop: shop, currency: 'pay.currency ?? "none"'}, `+
			start[0]+", "+orderMeasures, 3)
		var orders []string
		var records []stream.Record
		for range 600 {
			orders = append(orders, randomOrder(random, []int{3, 8, 16}[seed/3%3]))
			records = append(records, stream.Record{Partition: random.Int32N(3), Value: []byte(orders[len(orders)-1]), TimeMs: day.UnixMilli()})
		}
		var ours []string
		for _, row := range lastRows(f.feed(records, random)) {
			ours = append(ours, row)
		}
		query := `WITH theirs AS (` + fmt.Sprintf(orderQuery, start[1]) + `), ours AS (SELECT value - 'window_end' FROM jsonb_array_elements($2::text::jsonb))
			SELECT (SELECT min(row::text) FROM (TABLE theirs EXCEPT TABLE ours) AS lacking (row)), (SELECT count(*) FROM theirs)`
		var lacking sql.NullString
		var rows int
		must(t, db.Read.QueryRowContext(t.Context(), query, "["+strings.Join(orders, ",")+"]", "["+strings.Join(ours, ",")+"]").Scan(&lacking, &rows))
		if books := f.books(); lacking.Valid || rows != len(ours) || rows < 20 || books.Counted+books.Filtered != books.Read {
			t.Fatalf("seed %d: %d rows against PostgreSQL's %d, with the books %+v; one that we lack: %s", seed, len(ours), rows, books, lacking.String)
		}
	}
}

// randomOrder falls in the days around a change of New York's clocks. Any field but the time may be null or missing.
func randomOrder(random *rand.Rand, wholeDigits int) string {
	digits := func(most int) string { return fmt.Sprintf("%018d", random.Int64N(1e18))[:1+random.IntN(most)] }
	price := []string{"", "-"}[random.IntN(2)] + strings.TrimLeft(digits(wholeDigits), "0") + "0." + digits(11)
	order := map[string]any{
		"shop":   []any{7, "7", "", "ü", "a b"}[random.IntN(5)],
		"pay":    map[string]any{"currency": []any{"IDR", nil}[random.IntN(2)]},
		"status": []string{"paid", "paid", "void"}[random.IntN(3)], "quantity": random.IntN(9),
		"price": []any{json.Number(price), price}[random.IntN(2)], "note": fmt.Sprint("n", random.IntN(12)),
	}
	for _, name := range []string{"shop", "pay", "status", "quantity", "price", "note"} {
		if random.IntN(12) == 0 {
			order[name] = nil
		} else if random.IntN(12) == 0 {
			delete(order, name)
		}
	}
	order["at"] = time.Date(2026, 10, 31, 0, 30*random.IntN(144), 0, 0, time.UTC)
	text, _ := json.Marshal(order)
	return string(text)
}
