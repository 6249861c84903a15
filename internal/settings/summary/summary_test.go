package summary

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/serde"
)

const salesFile = `name: sales-hourly
in:
  topic: orders
  time: placed_at
  id: $env["Order ID"]
  where: status == "paid"  # a comment
group_by:
  shop: shop.id
  currency: currency ?? "none"
window: 1h
time_zone: Asia/Jakarta
measures:
  orders: count()
  revenue: >
    sum(price *
    quantity)
  slowest: p99.9(seconds)
  note: last(note)
`

func parse(t *testing.T, text string) *Job {
	t.Helper()
	job, err := File{Prefix: "test-"}.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	const want = `test-sales-hourly test-orders test-sales-hourly map[emit:updates group_by:{shop: shop.id, currency: currency ?? "none"} in.id:$env["Order ID"] ` +
		`in.time:placed_at in.time_format: measures.note:last(note) measures.orders:count() measures.revenue:sum(price * quantity) measures.slowest:p99.9(seconds) ` +
		`time_zone:Asia/Jakarta window:60m] grace: 5m, horizon: 7d, where: status == "paid"`
	for _, text := range []string{salesFile, "\uFEFF" + strings.ReplaceAll(salesFile, "\n", "\r\n"), "---\n" + strings.ReplaceAll(salesFile, "  ", "\u00a0\u00a0")} {
		j := parse(t, text)
		if got := fmt.Sprint(j.Name, " ", j.In.Topic, " ", j.OutTopic, " ", j.Shape(), " ", j.Rules()); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAWrongFileIsRefusedWithItsLine(t *testing.T) {
	for change, want := range map[[2]string]string{
		{"window: 1h", "windw: 1h"}:                            "line 10: windw is not a known key (did you mean window?)",
		{"  time:", "  tme:"}:                                  "line 4: in.tme is not a known key (did you mean time?)",
		{"count()", "avg(x)"}:                                  "line 13: measures.orders calls avg (did you mean mean?)",
		{"count()", "sum(a) / count()"}:                        "line 13: measures.orders must be one function of a value",
		{"count()", "sum()"}:                                   "needs a value, such as sum(amount)",
		{"count()", "p101(x)"}:                                 "calls p101",
		{"count()", `sum("a")`}:                                "where a number is needed",
		{"count()", "price"}:                                   "must be one function",
		{"orders: count()", "Shop: count()"}:                   "line 13: measures.Shop is already the name of a field of group_by",
		{"orders: count()", "window_end: count()"}:             "is already the name of the end of the window",
		{"shop.id", "shop-id"}:                                 `line 8: group_by.shop is shop-id, which may be a name or a subtraction; write $env["shop-id"]`,
		{`status == "paid"`, `status = "paid"`}:                "line 6: in.where is not an expression",
		{`status == "paid"`, `amount + 1`}:                     "where true or false is needed",
		{`status == "paid"`, `!paid`}:                          "single quotes",
		{"window: 1h", "window: 1h\nsession: 5m"}:              "line 11: session contradicts window",
		{"window: 1h", "window: 1h\nadvance: 2h"}:              "advance is longer than window",
		{"window: 1h", "window: 1d\nadvance: 1s"}:              "puts each event in 86400 windows, and the limit is 1440",
		{"window: 1h", "window: 0s"}:                           "must be longer than 0s",
		{"window: 1h", "session: 1h"}:                          "time_zone needs window",
		{"window: 1h", "window: 1h\nemit: finall"}:             `(did you mean final?)`,
		{"window: 1h\ntime_zone: Asia/Jakarta", "emit: final"}: "cannot be final for running totals",
		{"  time:", "  debezium: true\n  time:"}:               "line 4: in.debezium does not apply to a summary",
		{"  time:", "  time_format: '%F %T'\n  time:"}:         "need in.time_zone",
		{"name: sales-hourly", "name: orders"}:                 "line 1: name is also the input topic",
		{"name: sales-hourly", "name: a b"}:                    "line 1: name is wrong",
		{"group_by:\n  shop: shop.id\n  currency: currency ?? \"none\"", "group_by: [shop]"}: "line 7: group_by needs names and values, such as {shop: shop.id}",
	} {
		if _, err := (File{}).Parse([]byte(strings.Replace(salesFile, change[0], change[1], 1))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %q: got %v, want %q", change[1], err, want)
		}
	}
}

func TestARowSurvivesItsRecordAndKeysSortAsTheirValuesDo(t *testing.T) {
	j := parse(t, salesFile)
	values := []serde.Field{{Null: true}, {Text: ""}, {Text: "\x01"}, {Text: "\x02x"}, {Text: `"a"`}, {Text: "a"}, {Text: "a b"}, {Text: "null"}, {Text: "ü"}}
	var keys []string
	for _, shop := range values {
		for _, currency := range values {
			keys = append(keys, KeyOf([]serde.Field{shop, currency}))
			row := Row{Key: keys[len(keys)-1], Start: time.UnixMilli(1500).UTC(), End: time.Unix(3600, 0).UTC(), Events: 2, Measures: []serde.Field{
				{Name: "orders", Kind: serde.Integer, Text: "2"}, {Name: "revenue", Kind: serde.Number, Text: "123456789012345678901.000000001"},
				{Name: "slowest", Null: true}, {Name: "note", Kind: serde.Text, Text: "007"},
			}}
			for _, row := range []Row{row, {Key: row.Key, Start: row.Start}} {
				if back, err := j.RowReader()(new(j.Record(&row))); err != nil || back.ID() != row.ID() || !back.Equal(&row) {
					t.Fatalf("got %+v, %v; want %+v", back, err, row)
				}
			}
		}
	}
	if !slices.IsSorted(keys) || len(slices.Compact(slices.Clone(keys))) != len(keys) {
		t.Errorf("the keys are not in order: %q", keys)
	}
	filter, err := j.ReadFilter([]string{"shop=a", "shop="}, []string{"currency"})
	if passing := slices.DeleteFunc(keys, func(key string) bool { return !filter.Passes(key) }); err != nil || len(passing) != 2 || !slices.Equal(passing, filter.Keys()) {
		t.Errorf("%q pass, and the filter has %q, %v", passing, filter.Keys(), err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(salesFile)
	f.Add("{name: a, in: {topic: b, id: $key}, group_by: {}, session: 1s, emit: final, measures: {n: distinct(x)}}")
	f.Fuzz(func(t *testing.T, text string) {
		if j, err := (File{}).Parse([]byte(text)); err == nil && (len(j.Shape()) < 4 || len(j.Columns()) <= j.KeyColumns()) {
			t.Errorf("got %+v", j)
		}
	})
}
