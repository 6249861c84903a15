//go:build !race

// The page's own code runs in the browser, where the race detector sees nothing.

package e2e

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

const markupDevice = `<script>document.title="ran"</script>`

// viewer is someone in Jakarta who looks at the page of a `rekap up` with one join.
type viewer struct {
	*tab
	up   *joins
	http string
}

// Each step starts from what the one before it left.
func TestThePageInABrowser(t *testing.T) {
	t.Parallel()
	v := &viewer{tab: openTab(t, "Asia/Jakarta"), http: testenv.FreeAddress(t)}
	v.up = &joins{system: newEmbedded(t), role: "up", origin: time.Now().Add(-time.Hour)}
	v.startUp()
	v.open("view=devices")

	v.sendsTheFirstReadingAndSeesItArrive()
	v.seesOddNamesAsText()
	v.chartsAGapAndDownloadsIt()
	v.seesDaysOfTheOwnZone()
	v.followsAPointToItsReadings()
	v.ranksTheWorst()
	v.seesARangeWidenedToWholePeriods()
	v.readsThePipeline()
	v.keepsTheChoiceAcrossViews()
	v.seesTheCurrentReadingBesideOneInTheFuture()
	v.findsTheDeviceOfAnInvalidEvent()
	v.seesARetractedDeviceGo()
	v.usesAPhone()
	v.findsOneOfTenThousand()
	v.expectQuietConsole() // from here on, the browser itself reports the requests that fail
	v.outlastsARestartThatAddsAToken()
}

func (v *viewer) startUp(args ...string) {
	args = append(args, "--http", v.http, "--join", testenv.Path("examples/join/orders.yaml"))
	v.up.brokers = v.up.spawn("up", args...).awaitReady().AwaitLog(`embedded broker" kafka=(\S+)`)
}

func (v *viewer) open(query string) {
	v.do(chromedp.Navigate("http://" + v.http + "/?" + query))
	v.await("window.isFirstLoad = true", "true")
}

func (v *viewer) importText(text string) {
	spawn(v.t, text, "import", "-", "--wait", v.up.addrSetting()).expectExit(0)
}

func (v *viewer) sendsTheFirstReadingAndSeesItArrive() {
	command := v.see("#first-reading", `^echo '.*' \| rekap import -$`)
	first := strings.Split(command, "'")[1]
	v.importText(first)
	v.see("#fleet", `^sensor-01 \d+ \w+ ago .*1 reading 24\.50 24\.50 °C$`)

	v.importText(strings.NewReplacer(`"first"`, `"second"`, "24.5", "25.5").Replace(first))
	v.see("#fleet", `2 readings 25\.50 25\.00 °C 24\.50 to 25\.50$`)
	v.see("#readout", `sensor-01 25\.00 24\.50 25\.50 2$`)
	v.see("#connection, #empty", `^Live$`)
	v.await("window.isFirstLoad", "true")
}

func (v *viewer) seesOddNamesAsText() {
	v.importText(`device,time,temp_c
=1+1,2020-03-01T15:10:00Z,1
=1+1,2020-03-01T15:20:00Z,2.25
=1+1,2020-03-01T16:10:00Z,-3
=1+1,2020-03-01T20:10:00Z,4
"<script>document.title=""ran""</script>",2020-03-01T16:30:00Z,0
`)
	v.see("#fleet", regexp.QuoteMeta(markupDevice)+` Silent \d+ y 1 Mar 2020 23:00`)
	v.see("#fleet", `=1\+1 Silent \d+ y 2 Mar 2020 03:00`)
	v.see("#fleet-figures", `^3 in all, 2 silent for over 15 min$`)
	v.await(`document.title + document.body.querySelectorAll("script").length`, `^Devices · rekap0$`)
}

func (v *viewer) chartsAGapAndDownloadsIt() {
	v.click(`#fleet a[href$="` + url.QueryEscape("=1+1") + `"]`)
	v.see("#readout", `^Whole range Mean Min Max Readings =1\+1 1\.07 −3\.00 4\.00 4$`) // of 1.63 twice, -3 and 4
	v.await(`[...document.querySelectorAll("#history .dates input")].map(day => day.value)`, `^2020-03-01,2020-03-02$`)

	// The hours are 15 to 20, so the line covers the left fifth of the plot, and a dot is at its right end.
	const inkAt = `(share => {
		const canvas = document.querySelector("#chart canvas"), plot = document.querySelector(".u-over");
		const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
		copy.drawImage(canvas, 0, 0);
		const {data} = copy.getImageData(plot.offsetLeft + share*plot.clientWidth, plot.offsetTop, 1, plot.clientHeight);
		return data.some((red, i) => i%4 === 0 && data[i+2] - red > 60 && data[i+3] > 20);
	})`
	v.await(`[0.15, 0.3, 0.6, 0.9, 5.25/5.5].map`+inkAt, `^true,false,false,false,true$`)

	v.click(`#fleet input[aria-label^="Compare <script>"]`)
	v.see("#readout", regexp.QuoteMeta(markupDevice)+` 0\.00 0\.00 0\.00 1$`)
	v.press("#chart", kb.Home)
	v.see("#readout", `^1 Mar 2020, 22:00 .* =1\+1 1\.63 1\.00 2\.25 2 .* – – – 0$`)
	v.press("#zone", "U")
	v.await("location.search", `zone=utc`)
	v.see("#fleet", `=1\+1 Silent \d+ y 1 Mar 2020 20:00`)
	v.await(`document.querySelector("#last-day").value`, `^2020-03-01$`)

	saved := v.download("#download", "rekap-2020-03-01-to-2020-03-01.csv")
	expectText(v.t, saved, `id_perangkat,jam_window,jumlah,suhu_rata,suhu_min,suhu_max
'=1+1,2020-03-01T15:00:00Z,2,1.63,1.00,2.25
"<script>document.title=""ran""</script>",2020-03-01T16:00:00Z,1,0.00,0.00,0.00
'=1+1,2020-03-01T16:00:00Z,1,-3.00,-3.00,-3.00
'=1+1,2020-03-01T20:00:00Z,1,4.00,4.00,4.00
`)
	expectText(v.t, saved, v.up.run("summaries", "--format", "csv", "--to", "2021-01-01"))
}

func (v *viewer) seesDaysOfTheOwnZone() {
	v.open("every=day&device=" + url.QueryEscape("=1+1"))
	v.see("#history-caption", `^Daily mean`)
	v.press("#chart", kb.End)
	v.see("#readout", `^2 Mar 2020 .* 4\.00 4\.00 4\.00 1$`)
	expectText(v.t, v.download("#download", "rekap-2020-03-01-to-2020-03-02-by-day.csv"),
		v.up.run("summaries", "--format", "csv", "--device", "=1+1", "--every", "day", "--tz", "Asia/Jakarta"))

	v.importText("device,time,temp_c\n=1+1,2020-03-01T21:10:00Z,6\n")
	v.see("#readout", `^Whole range .* −3\.00 6\.00 5$`)
}

func (v *viewer) followsAPointToItsReadings() {
	v.press("#chart", kb.Home+kb.Enter) // a day leads to its hours
	v.see("#history-caption", `^Hourly mean`)
	v.see("#readout", `=1\+1 0\.09 −3\.00 2\.25 3$`)
	v.press("#chart", kb.Home+kb.Enter)
	v.see("#readings-card", `of the window at 1 Mar 2020, 22:00 .* =1\+1 22:10:00 \S+ counted 1 °C =1\+1 22:20:00 \S+ counted 2\.25 °C$`)
	v.await("location.search", `at=2020-03-01T15%3A00%3A00Z`)
}

func (v *viewer) ranksTheWorst() {
	v.press("#worst-by", "L")
	v.see("#worst", `^Device Mean Min Max Readings =1\+1 0\.09 −3\.00 2\.25 3 <script>\S+ 0\.00 0\.00 0\.00 1$`)
	v.open("device=" + url.QueryEscape("=1+1") + "&worst=time_out_of_range&above=2")
	v.see("#worst", `Out of range =1\+1 \S+ −3\.00 6\.00 3 h`)
}

func (v *viewer) seesARangeWidenedToWholePeriods() {
	v.open("zone=utc&from=2020-03-01T16:00:00Z&to=2020-03-01T21:00:00Z&device=" + url.QueryEscape("=1+1"))
	v.see("#readout", ` 2$`)
	v.press("#every", "W")
	v.see("#readout", ` 5$`)
	v.see("#history-note", `^The range is widened to whole weeks: 24 Feb 2020 to 1 Mar 2020\.$`)
	v.await(`document.querySelector("#first-day").value`, `^2020-02-24$`)
}

func (v *viewer) keepsTheChoiceAcrossViews() {
	v.click("#to-flow")
	v.click(`#flow a[title="m8-perekap-streams"]`)
	v.see("#job-books", `^Read 9 Counted 8 Duplicate 0 Conflict 0 Invalid 1 Late 0 Retired 0$`)
	v.see("#job-set-aside", `^Invalid 1 record 1 event set aside as invalid\. .* <img src=x> `)
	v.await(`[location, ...document.querySelectorAll(".top a, #job-view a")].every(({search}) => /zone=utc/.test(search) && /device=%3D1/.test(search))`, "true")
	v.click("#to-devices")
	v.see("#readout", `^Whole range Mean Min Max Readings =1\+1 [^<]*$`)
}

func (v *viewer) seesTheCurrentReadingBesideOneInTheFuture() {
	for i, at := range []time.Time{time.Now().Add(150 * time.Minute), time.Now()} {
		v.importText(fmt.Sprintf("device,time,temp_c\nsensor-02,%s,%d\n", at.Format(time.RFC3339), 90-70*i))
	}
	v.see("#fleet", `sensor-02 \d+ \w+ ago ?Dated 2 h ahead .* 1 reading 20\.00 20\.00 °C`)
	v.open("view=devices")
	v.see("#fleet", `sensor-02 \d+ \w+ ago ?Dated [12] h ahead .* 1 reading 20\.00 20\.00 °C`)
	v.up.run("retract", "--device", "sensor-02", "--apply")
	v.click("#to-pipeline")
}

func (v *viewer) findsTheDeviceOfAnInvalidEvent() {
	for _, value := range []string{`"warm"`, "null", "1e9"} {
		v.up.kafka().Produce(stream.Record{Topic: v.up.events, Partition: stream.ByKey, TimeMs: time.Now().UnixMilli(),
			Value: []byte(`{"event_id":"1","occurred_at":"2020-03-01T15:10:00Z","data":{"suhu_c":` + value + `,"id_perangkat":"kiln"}}`)})
	}
	v.see("#set-aside .name", `^kiln kiln kiln$`)
}

func (v *viewer) readsThePipeline() {
	invalid := stream.Record{Topic: v.up.events, Partition: stream.ByKey, Key: []byte("k"), Value: []byte("<img src=x>")}
	invalid.TimeMs = time.Now().UnixMilli()
	v.up.kafka().Produce(append(v.up.orders(0, 20, time.Second, 30*time.Second), invalid)...)
	v.click("#to-pipeline")
	v.see("#books", `^Read 9 Counted 8 Duplicate 0 Conflict 0 Invalid 1 Late 0 Retired 0$`)
	v.see("#services", `perekap \S+ \S+ Serving partitions 0, 1, 2`)
	v.see("#lag", v.up.events+` perekap \d+`)
	v.see("#checks", `Backlog .* Availability `)
	v.see("#set-aside", `^invalid.* <img src=x> `)
	postTo(v.t, "http://"+v.http+"/v1/events", `{"data":{"id_perangkat":"<b>oven</b>"}}`)
	v.see("#refusals", `^1 event ?<b>oven</b> ?event_id is missing last at .* 1 event since perekam started`)
	v.see("#joins", `j-don-tt .* 20 recent pairs missed the window, by gaps of up to 30 s.* window 5 s`)
	v.await(`document.querySelector(".gaps .bar").offsetLeft > document.querySelector(".gaps .window").offsetWidth`, "true")
}

func (v *viewer) seesARetractedDeviceGo() {
	v.click("#to-devices")
	v.importText("device,time,temp_c\nmistake,2020-03-01T15:10:00Z,1\n")
	v.see("#fleet-figures", `^4 in all`)
	v.up.run("retract", "--device", "mistake", "--apply")
	v.see("#fleet-figures", `^3 in all`)
	v.see("#connection", `^Live$`)
	v.click("#to-pipeline")
}

func (v *viewer) usesAPhone() {
	v.do(chromedp.EmulateViewport(340, 700))
	v.await(fitsTheScreen, "true")
	v.click("#to-devices")
	v.see("#readout", `=1\+1`)
	v.await(fitsTheScreen, "true")
}

func (v *viewer) findsOneOfTenThousand() {
	var fleet strings.Builder
	fleet.WriteString("device,time,temp_c\n")
	for n := range 10_000 {
		fmt.Fprintf(&fleet, "unit-%d,2020-04-01T00:00:00Z,%d\n", n, n%50)
	}
	v.importText(fleet.String())
	v.see("#page-position", `^1–12 of 10,003$`)

	v.open("view=devices") // now they come as the watch's first values
	v.see("#page-position", `^1–12 of 10,003$`)
	// chromedp.KeyEvent would type the slash even though the page takes the key.
	_, err := chromedp.Call(v.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	testenv.Must(v.t, err)
	v.do(chromedp.KeyEvent("UNIT-98"))
	v.see("#page-position", `^1–12 of 111$`)
	v.press("#next-page", kb.Enter)
	v.see("#fleet", `^unit-9801 Silent .* unit-9812 Silent .* 12\.00 °C$`)
	v.await("location.search", `^\?view=devices&search=UNIT-98&page=2$`)
}

func (v *viewer) outlastsARestartThatAddsAToken() {
	const token = "a-token-that-may-read"
	v.up.processes["up"].stop()
	v.see("#connection, #outage", `^Offline The connection to rekap is lost\. What you see is from `)
	v.see("#fleet", `^unit-9801`)

	v.startUp("--read-token", token)
	v.press("#token", "a-token-that-is-wrong"+kb.Enter)
	v.see("#token-refusal", `^That token was refused`)
	v.press("#token", token+kb.Enter)
	v.see("#connection, #outage, #sign-in", `^Live$`)
	v.see("#fleet", `^unit-9801`)
	v.await("window.isFirstLoad", "true")
}
