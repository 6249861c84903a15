package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// shopQuery is what examples/shop computes.
const shopQuery = `SELECT city, date_trunc('hour', placed_at, 'UTC'), count(*), trim_scale(sum(amount)), trim_scale(max(amount))
	FROM orders JOIN payments USING (order_id) WHERE paid_at BETWEEN placed_at AND placed_at + interval '1 hour' GROUP BY 1, 2`

// shopBatch makes up some orders and their payments, as files and as statements. Some are never paid, some twice, and some too late.
func shopBatch(random *rand.Rand, batch int) (orders, payments, statements string) {
	const size = 1500
	var orderRows, paymentRows []string
	for i := range size {
		id, placed := fmt.Sprintf("o%d-%d", batch, i), time.Date(2020, 1, 1, batch, 0, random.IntN(3*3600), 0, time.UTC)
		orderRows = append(orderRows, fmt.Sprintf("%s,%s,%s", id, placed.Format(time.RFC3339), []string{"Bandung", "Medan", "Kupang", ""}[random.IntN(4)]))
		for part := range random.IntN(3) {
			paid := placed.Add(time.Duration(random.IntN(70)) * time.Minute)
			paymentRows = append(paymentRows, fmt.Sprintf("%s-%d,%[1]s,%[3]s,%d.%02d", id, part, paid.Format(time.RFC3339), random.IntN(1000), random.IntN(100)))
		}
	}
	insert := func(table string, rows []string) string {
		values := strings.NewReplacer(",", "','", "\n", "'),('").Replace(strings.Join(rows, "\n"))
		return strings.ReplaceAll(fmt.Sprintf("INSERT INTO %s VALUES ('%s');", table, values), "''", "NULL")
	}
	return "order_id,placed_at,city\n" + strings.Join(orderRows, "\n"), "payment_id,order_id,paid_at,amount\n" + strings.Join(paymentRows, "\n"),
		insert("orders", orderRows) + insert("payments", paymentRows)
}

func TestTheShopExampleEqualsOneQueryAfterKills(t *testing.T) {
	testenv.NeedRealServers(t)
	t.Parallel()
	prefix := testenv.Name() + "-"
	s := newDeployed(t, "REKAP_PREFIX="+prefix, "REKAP_JOIN="+testenv.Path("examples/shop/paid-orders.yaml"), "REKAP_SUMMARY="+testenv.Path("examples/shop/city-sales.yaml"))
	roles := []string{"joiner", "perekap", "sink"}
	s.start(roles...)
	s.executeSQL(`CREATE TABLE orders (order_id text, placed_at timestamptz, city text);
		CREATE TABLE payments (payment_id text, order_id text, paid_at timestamptz, amount numeric)`)
	random := rand.New(rand.NewPCG(1, 0))
	for batch := range 2 {
		orders, payments, statements := shopBatch(random, batch)
		s.executeSQL(statements)
		s.run("import", "--topic", prefix+"orders", writeFile(t, "orders.csv", orders), "--kafka", s.brokers)
		flags := []string{"import", "--topic", prefix + "payments", writeFile(t, "payments.csv", payments), "--kafka", s.brokers}
		if batch == 0 {
			s.run(append(flags, "--wait")...)
			continue
		}
		s.run(flags...)
		for _, role := range roles { // each has state from the first batch, and the second is on its way
			s.processes[role].Kill()
			s.processes[role].AwaitExit()
		}
		s.start(roles...)
		s.run(append(flags, "--wait")...) // as someone would who is unsure what was lost
	}
	want := dump(t, s.historyAddress(), shopQuery)
	if rows := strings.Count(want, "\n"); rows != 16 {
		t.Fatalf("the query gives %d rows", rows)
	}
	expectText(t, dump(t, s.historyAddress(), `SELECT city, window_start, payments, revenue, largest FROM "`+prefix+`city-sales"`), want)
}
