//go:build !race

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rekap/rekap/internal/testing/testenv"
)

const fitsTheScreen = `[...document.querySelectorAll("html, .card")].every(e => e.scrollWidth <= e.clientWidth)`

func TestThePageOfTheShop(t *testing.T) {
	t.Parallel()
	v, s := openTab(t, "UTC"), newEmbedded(t)
	shop := testenv.Path("examples/shop")
	up := s.spawn("up", "--jobs", shop, shop+"/orders.csv", shop+"/payments.csv").awaitReady()
	v.do(chromedp.Navigate(up.url()))

	v.see("#connection, #flow-figures, .top nav", `^Flow Pipeline Live 3 jobs`)
	const inOrder = `[...document.querySelectorAll("#flow .graph > :not(svg)")].sort((a, b) => a.offsetLeft - b.offsetLeft || a.offsetTop - b.offsetTop).map(e => e.title)`
	v.await(inOrder, `^The topic orders,The topic payments,paid-orders,The topic paid-orders,city-sales,The topic city-sales,city-sales$`)
	v.await(`document.querySelectorAll("#flow path").length`, `^6$`)

	v.press(`#flow a[title="paid-orders"]`, kb.Enter)
	v.await("document.activeElement.innerText", `^paid-orders$`)
	v.see("#job-books", `6 results .* orders payments read 6 6 matched 5 6 waiting 1 0`)
	v.see("#file-card", `paid-orders.yaml # Pairs each order .* grace: 7d$`)

	s.run("import", "--topic", "orders", writeFile(t, "o.csv", "order_id,placed_at,city\no-7,2026-11-07T09:30:00Z,=Ambon\no-8,2026-11-07T09:31:00Z,Medan\n"))
	v.click("#to-flow")
	v.click(`#flow a[title="city-sales"]`)
	v.see("#rows", `^city window_start window_end payments revenue largest Bandung 7 Nov 2026, 09:00 7 Nov 2026, 10:00 1 19\.99 19\.99 null .* Bandung 7 Nov 2026, 08:00 7 Nov 2026, 09:00 3 25\.3 25$`)
	v.await("window.isFirstLoad = true", "true")
	s.run("import", "--topic", "payments", writeFile(t, "p.csv", "payment_id,order_id,paid_at,amount\np-7,o-7,2026-11-07T09:35:00Z,-4.5\np-8,o-8,2026-11-07T09:36:00Z,much\n"))
	v.see("#rows", `=Ambon 7 Nov 2026, 09:00 7 Nov 2026, 10:00 1 -4\.5 -4\.5`)
	v.see("#job-books", `^Read 8 Counted 7 Duplicate 0 Filtered 0 Conflict 0 Invalid 1 Late 0 Retired 0$`)
	expectContains(t, s.run("status", "--name", "city-sales"), "8 read = 7 counted + 0 duplicate + 0 filtered + 1 set aside (1 invalid)")
	v.see("#job-state", `city-sales summary Needs a look paid-orders city-sales 8 \S+ 0 – 1 city-sales table Running`)
	v.see("#job-set-aside", `^Invalid 1 record 1 event set aside as invalid\. .*rekap replay.* "much"`)
	v.see("#trend-legend", `read \S+/s counted \S+/s duplicate 0/s filtered 0/s set aside \S+/s$`)
	expectText(t, v.download("#download-rows", "city-sales.csv"), s.run("summaries", "--name", "city-sales", "--format", "csv"))
	v.await("window.isFirstLoad", "true")

	v.press("#measure", "r")
	v.press("#sort", "L")
	v.see("#rows", `largest =Ambon .* Medan .* 25$`)
	v.click(`#rows input[aria-label="Chart Medan"]`)
	v.see("#rows-legend", `^7 Nov 2026, 09:00 revenue =Ambon -4\.5 Bandung 19\.99 null 3$`)
	v.do(chromedp.Navigate(v.await("location.href", `measure=revenue.*sort=lowest.*group=`)))
	v.see("#rows-legend", `=Ambon`)
	v.press("#rows-chart", kb.Home)
	v.see("#rows-legend", `^7 Nov 2026, 08:00 revenue =Ambon – Bandung 25\.3 null –$`)
	v.press(`#filters input`, "Medan"+kb.Enter)
	v.see("#rows, #rows-legend", `^7 Nov 2026, 08:00 revenue Medan 7\.25 city .* largest Medan [^A-Z]*Nov[^A-Z]*Nov[^A-Z]*$`)

	_, err := chromedp.Call(v.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}})
	testenv.Must(t, err)
	v.do(chromedp.EmulateViewport(340, 700))
	v.await(fitsTheScreen, "true")
	v.click("#to-flow")
	v.await(fitsTheScreen, "true")
	v.click("#to-pipeline")
	v.see("#books, #set-aside", `^city-sales Read 8 .*"much"`)
	v.expectQuietConsole()
}

func TestThePageWithTwentyJobsAndAHundredThousandGroups(t *testing.T) {
	if testing.Short() || testenv.OnRealServers(t) {
		t.Skip("runs in the whole pass on embedded stores")
	}
	t.Parallel()
	files := map[string]string{"wrong.yaml": "name: wrong\nwindwo: 1h\n"}
	for n := range 20 {
		files[fmt.Sprint(n, ".yaml")] = fmt.Sprintf("{name: job-%d, in: {topic: in-%[1]d, time: at}, group_by: {shop: shop}, window: 1h, measures: {total: sum(amount)}}", n)
	}
	var rows strings.Builder
	rows.WriteString("shop,at,amount\n")
	for n := range 100_000 {
		fmt.Fprintf(&rows, "shop-%05d,2020-01-01T08:00:00Z,%[1]d\n", n)
	}
	v, s := openTab(t, "UTC"), newEmbedded(t)
	up := s.spawn("up", "--jobs", writeFolder(t, files)).awaitReady()
	s.run("import", "--topic", "in-7", "--wait", writeFile(t, "rows.csv", rows.String()))
	v.do(chromedp.Navigate(up.url()))
	v.see("#flow-figures, #wrong-files", `^41 jobs, 1 in need of a look wrong.yaml is left out: .*windwo`)
	v.await(`new Set([...document.querySelectorAll("#flow .graph > :not(svg)")].map(e => e.offsetLeft + " " + e.offsetTop)).size`, `^80$`)
	v.see("#jobs", `^Job .* Set aside wrong.yaml file Failed .* `+regexp.QuoteMeta("job-7 summary Running in-7 job-7 100,000 "))

	v.click(`#flow a[title="job-7"]`)
	v.see("#rows", `total shop-99999 .* shop-99988 [^s]*$`)
	v.press("#next-rows", kb.Enter)
	v.see("#rows, #rows-position", `total shop-99987 .* Page 2$`)
	v.press("#sort", "L")
	v.see("#rows, #rows-position", `total shop-00000 .* Page 1$`)
	v.press("#filters input", "shop-54321"+kb.Enter)
	v.see("#rows-legend", `total shop-54321 54321$`)
	v.expectQuietConsole()
}
