package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// jobs is a system that runs only declared summaries, under a prefix of its own.
type jobs struct {
	*system
	prefix string
	roles  []string
}

// declare writes each text to a file, and starts nothing.
func declare(s *system, texts ...string) *jobs {
	j := &jobs{system: s, prefix: testenv.Name() + "-", roles: []string{"perekap", "sink"}}
	if s.setting("REKAP_KAFKA") == "" {
		j.roles = []string{"up"}
	}
	var files []string
	for _, text := range texts {
		files = append(files, writeFile(s.t, "job.yaml", text))
	}
	s.settings = append(s.settings, "REKAP_PREFIX="+j.prefix, "REKAP_SUMMARY="+strings.Join(files, ","))
	return j
}

// withJobs runs embedded or, in the pass on real servers, deployed.
func withJobs(t *testing.T, texts ...string) *jobs {
	t.Parallel()
	s := newEmbedded(t)
	if testenv.OnRealServers(t) {
		s = newDeployed(t)
	}
	j := declare(s, texts...)
	j.start(j.roles...)
	return j
}

func (j *jobs) send(values ...string) {
	var records []stream.Record
	for _, value := range values {
		records = append(records, stream.Record{Topic: j.prefix + "sales", Partition: stream.ByKey, Value: []byte(value)})
	}
	j.kafka().Produce(records...)
}

func (j *jobs) expectRows(name, want string, flags ...string) {
	j.t.Helper()
	for _, service := range []string{"perekap", "sink"} {
		testenv.Must(j.t, j.client().DrainJob(j.t.Context(), service, j.prefix+name, testenv.Timeout))
	}
	_, rows, _ := strings.Cut(j.run(append([]string{"summaries", "--name", j.prefix + name, "--format", "csv"}, flags...)...), "\n")
	expectText(j.t, shortTimes.Replace(rows), want)
}

// inspect runs a command that reads the stores itself.
func (j *jobs) inspect(exit int, args ...string) *process {
	j.t.Helper()
	return spawn(j.t, "", append(args, j.settings...)...).expectExit(exit)
}

func (j *jobs) stop() {
	for _, role := range j.roles {
		j.processes[role].stop()
	}
}

// moveByBackup restores the jobs into a new data folder with five partitions, and starts them there.
func (j *jobs) moveByBackup() *jobs {
	j.t.Helper()
	backup := filepath.Join(j.t.TempDir(), "jobs.backup")
	j.inspect(0, "backup", backup)

	moved := declare(newEmbedded(j.t))
	moved.settings = append(moved.settings, "REKAP_SUMMARY="+j.setting("REKAP_SUMMARY"))
	moved.inspect(0, "restore", backup, "--partitions", "5")
	moved.start("up")
	return moved
}

var shortTimes = strings.NewReplacer("2020-01-01T", "", ":00Z", "")

func sale(shop, clock, amount string) string {
	return fmt.Sprintf(`{"shop":%s,"at":"2020-01-01T%s:00Z","amount":%s}`, shop, clock, amount)
}

const hourlySales = "{name: hourly, in: {topic: sales, time: at}, group_by: {shop: shop}, window: 1h, measures: {n: count(), total: sum(amount)}}"

const hugeAmount = "123456789012345678.123456789"

func TestTheRowsOfAJobThroughEveryCall(t *testing.T) {
	j := withJobs(t, hourlySales)
	ctx, c, name := t.Context(), j.client(), j.prefix+"hourly"
	j.send(sale(`"a"`, "08:10", "0.1"), sale(`"a"`, "08:20", `"0.2"`), sale(`"a"`, "09:00", "7"), sale(`""`, "08:00", "null"),
		sale("null", "08:00", hugeAmount), sale("7", "08:30", "-1"), sale(`"7"`, "08:40", "-2"), sale(`"a"`, "08:00", `"many"`))
	j.expectRows("hourly", ",08:00,09:00,1,"+hugeAmount+"\n,08:00,09:00,1,\n7,08:00,09:00,2,-3\na,08:00,09:00,2,0.3\na,09:00,10:00,1,7\n")
	j.expectRows("hourly", ",08:00,09:00,1,"+hugeAmount+"\na,08:00,09:00,2,0.3\n", "--where", "shop=a", "--null", "shop", "--to", "2020-01-01T09:00")
	describe := func(rows ...*rekapv1.Row) (text string) {
		for _, row := range rows {
			values := row.GetValues().AsMap()
			text += fmt.Sprintf("%v=%v ", values["shop"], values["total"])
		}
		return text
	}

	var reversed string
	for token, isFirst := "", true; isFirst || token != ""; isFirst = false {
		page, err := c.Rows.ListRows(ctx, &rekapv1.ListRowsRequest{Name: name, PageSize: 2, PageToken: token, NewestFirst: true})
		testenv.Must(t, err)
		reversed, token = reversed+describe(page.GetRows()...), page.GetNextPageToken()
	}
	expectText(t, reversed, "a=7 a=0.3 7=-3 =<nil> <nil>="+hugeAmount+" ")

	var listed, ranked string
	for token, isFirst := "", true; isFirst || token != ""; isFirst = false {
		page, err := c.Rows.ListRows(ctx, &rekapv1.ListRowsRequest{Name: name, PageSize: 1, PageToken: token})
		testenv.Must(t, err)
		listed, token = listed+describe(page.GetRows()...), page.GetNextPageToken()
	}
	expectText(t, listed, "<nil>="+hugeAmount+" =<nil> 7=-3 a=0.3 a=7 ")
	for token, isFirst := "", true; isFirst || token != ""; isFirst = false {
		page, err := c.Rows.RankRows(ctx, &rekapv1.RankRowsRequest{Name: name, By: "total", PageSize: 3, PageToken: token})
		testenv.Must(t, err)
		ranked, token = ranked+describe(page.GetRows()...), page.GetNextPageToken()
	}
	expectText(t, ranked, "<nil>="+hugeAmount+" a=7 a=0.3 7=-3 ")

	earlier, err := c.Jobs.GetRow(ctx, &rekapv1.GetRowRequest{Name: name, Where: []string{"shop=a"}, WindowStart: timestamppb.New(time.Date(2020, 1, 1, 8, 30, 0, 0, time.UTC))})
	testenv.Must(t, err)
	expectText(t, describe(earlier.GetRow()), "a=0.3 ")
	_, noRow := c.Jobs.GetRow(ctx, &rekapv1.GetRowRequest{Name: name, Where: []string{"shop=b"}})
	_, noJob := c.Rows.ListRows(ctx, &rekapv1.ListRowsRequest{Name: name + "s"})
	if status.Code(noRow) != codes.NotFound || status.Code(noJob) != codes.NotFound {
		t.Errorf("got %v and %v", noRow, noJob)
	}
	expectContains(t, fmt.Sprint(noRow, noJob), "no such current row", "did you mean")
	expectContains(t, spawn(t, "", "summaries", j.addrSetting()).expectExit(1).Stderr.String(), "--name: "+name)
	expectContains(t, j.run("status"), "books of "+name+": 8 read = 7 counted + 0 duplicate + 0 filtered + 1 set aside (1 invalid)")
	expectContains(t, j.run("set-aside", "--name", name, "--records"), "many")
	expectContains(t, mustAnswer(t, "GET", j.processes[j.roles[0]].url()+"/metrics", ""), "rekap_books_records")

	web := spawn(t, "", "web", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", j.addrSetting()).awaitReady()
	expectContains(t, mustAnswer(t, "GET", web.url()+"/v1/jobs", ""), `"expression":"sum(amount)"`)
	expectContains(t, mustAnswer(t, "GET", web.url()+"/v1/row?null_fields=shop&name="+name, ""), `"`+hugeAmount+`"`)
	expectContains(t, mustAnswer(t, "GET", web.url()+"/v1/rows/rank?by=total&lowest_first=true&page_size=1&name="+name, ""), `"-3"`)
	watch := spawn(t, "", "watch", "--name", name, "--where", "shop=a", "--format", "csv", "--addr", web.address())
	awaitWatched := func(want string) {
		testenv.Eventually(t, func() error {
			got := shortTimes.Replace(watch.Stdout.String())
			return testenv.Unless(got == "shop,window_start,window_end,n,total\n"+want, "the watch has %q, %s", got, watch.Stderr.String())
		})
	}
	awaitWatched("a,09:00,10:00,1,7\n")
	j.send(sale(`"b"`, "08:00", "1"), sale(`"a"`, "08:59", "1"))
	awaitWatched("a,09:00,10:00,1,7\na,08:00,09:00,3,1.3\n")

	j.run("retract", "--name", name, "--where", "shop=a", "--to", "2020-01-01T09:00", "--apply")
	awaitWatched("a,09:00,10:00,1,7\na,08:00,09:00,3,1.3\na,08:00,,,\n")
	j.expectRows("hourly", "a,09:00,10:00,1,7\n", "--where", "shop=a")
	expectContains(t, j.run("retractions", "--name", name), `{"shop":"a"}`)
	j.inspect(0, "check")
	for _, role := range j.roles {
		expectText(t, strings.Join(regexp.MustCompile(`level=(WARN|ERROR).*`).FindAllString(j.processes[role].Stderr.String(), -1), "\n"), "")
	}
}

func TestARowIsReadableInGrpcurl(t *testing.T) {
	testenv.Program(t, "grpcurl")
	t.Parallel()
	j := declare(newEmbedded(t), hourlySales)
	j.start("up")
	j.send(sale(`"a"`, "08:00", hugeAmount))
	j.expectRows("hourly", "a,08:00,09:00,1,"+hugeAmount+"\n")
	expectContains(t, tool(t, "", "grpcurl", "-plaintext", "-d", `{"name":"`+j.prefix+`hourly"}`, j.addressOf("sink"), "rekap.v1.RowService/ListRows"),
		`"total": "`+hugeAmount+`"`, `"window_start": "2020-01-01T08:00:00Z"`)
	if _, err := j.kafka().Describe(t.Context(), j.prefix+"m8-suhu-kejadian"); !kafka.IsMissingTopic(err) {
		t.Errorf("the built-in job's topic: %v", err)
	}
}

func TestSessionsAndTotalsSurviveARepairAndAMove(t *testing.T) {
	j := withJobs(t,
		"{name: visits, in: {topic: sales, time: at}, group_by: {shop: shop}, session: 30m, measures: {opening: first(amount), top: max(amount)}}",
		"{name: all, in: {topic: sales}, group_by: {}, measures: {n: count(), shop: last(shop == nil ? nil : true), kinds: distinct(shop)}}")
	j.send(sale("null", "08:00", "1"), sale("null", "09:00", "2"), `{"shop":"b","at":"2020-01-01T08:00:00.250Z"}`)
	j.expectRows("visits", ",08:00,08:00,1,1\nb,08:00:00.25Z,08:00:00.25Z,,\n,09:00,09:00,2,2\n")
	j.send(sale("null", "08:30", "5"), sale(`"b"`, "07:50", "3"))
	const visits, totals = "b,07:50,08:00:00.25Z,3,3\n,08:00,09:00,1,5\n", "5,true,1\n"
	j.expectRows("visits", visits)
	j.expectRows("all", totals)
	j.inspect(0, "check")

	j.stop()
	j.executeSQL(fmt.Sprintf(`UPDATE "%svisits" SET top = 9 WHERE shop IS NULL; UPDATE "%[1]sall" SET n = 70`, j.prefix))
	expectContains(t, j.inspect(1, "replay").Stdout.String(), "shop=null", `"top":9`, "70 events")
	j.inspect(0, "replay", "--apply")
	j.inspect(0, "replay")

	moved := j.moveByBackup()
	moved.expectRows("visits", visits)
	moved.send("sales", sale("null", "07:31", "4"))
	moved.expectRows("visits", ",07:31,09:00,4,5\nb,07:50,08:00:00.25Z,3,3\n")
	moved.expectRows("all", "6,true,1\n")
	moved.run("retract", "--name", moved.prefix+"all", "--apply")
	moved.expectRows("all", "")
}

func TestAChangedFileIsTakenOrRefusedByName(t *testing.T) {
	j := withJobs(t, strings.Replace(hourlySales, "group_by: {shop: shop}", "group_by: {store: shop}", 1))
	rewrite := func(text string) { testenv.Must(t, os.WriteFile(j.setting("REKAP_SUMMARY"), []byte(text), 0o600)) }
	j.stop()
	rewrite(strings.Replace(hourlySales, "time: at", `time: at, where: 'shops == "a"'`, 1)) // nothing has counted, so anything may change
	j.start(j.roles...)
	j.send(sale(`"a"`, "08:00", "1"))
	j.expectRows("hourly", "")
	expectContains(t, j.run("status"), "did you mean shop?", "in.where drops every record")

	j.stop()
	rewrite(hourlySales)
	j.start(j.roles...)
	j.send(sale(`"a"`, "08:00", "2"))
	j.expectRows("hourly", "a,08:00,09:00,1,2\n")
	j.stop()
	rewrite(strings.Replace(hourlySales, "sum(amount)", "max(amount)", 1))
	expectContains(t, j.spawn(j.roles[0]).expectExit(1).Stderr.String(), "measures.total", "sum(amount)", "new name")
}

func TestADailyJobWaitsForTheHourlyOneThatItReads(t *testing.T) {
	final := strings.Replace(hourlySales, "window: 1h", "window: 1h, emit: final, grace: 2s", 1)
	j := withJobs(t, "{name: daily, in: {topic: hourly, time: window_start}, group_by: {}, window: 1d, emit: final, grace: 0s, measures: {hours: count(), total: sum(total)}}", final)
	j.send(sale(`"a"`, "08:00", "1"), sale(`"a"`, "08:30", "2"), sale(`"b"`, "23:59", "4"))
	testenv.Eventually(t, func() error {
		got := j.run("summaries", "--name", j.prefix+"daily", "--format", "csv")
		return testenv.Unless(strings.Count(got, "\n") == 2, "the table is %q", got)
	})
	j.expectRows("daily", "00:00,2020-01-02T00:00,2,7\n")
	j.send(sale(`"a"`, "08:45", "8"))
	j.expectRows("hourly", "a,08:00,09:00,2,3\nb,23:00,2020-01-02T00:00,1,4\n")
	expectContains(t, j.run("set-aside", "--name", j.prefix+"hourly"), "late")
	j.inspect(0, "replay")
}

func TestAnImportedRowCountsOnce(t *testing.T) {
	j := withJobs(t, "{name: totals, in: {topic: rows}, measures: {n: count(), total: sum(amount)}}")
	importFile := func(exit int, name, text string, flags ...string) string {
		args := append([]string{"import", "--topic", j.prefix + "rows", "--key-column", "shop", "--wait", writeFile(t, name, text), j.addrSetting()}, flags...)
		return spawn(t, "", args...).expectExit(exit).Stderr.String()
	}
	const first = "shop;amount\na;1\na;1\n;NA\n"
	importFile(0, "may.csv", first)
	importFile(0, "may.csv", first+"a;1\nb;2\n", "--kafka", j.brokers)
	j.expectRows("totals", ",1,\na,3,3\nb,1,2\n")
	expectContains(t, importFile(1, "june.csv", "shop;amount\nb;2\nc;3\nd\n"), "june.csv:4: ", "set 1 aside as conflict")
	expectContains(t, importFile(1, "july.csv", "shops,amount\nb,2\n"), "did you mean shops?", "Nothing was sent")
	expectContains(t, importFile(1, "may.csv", first, "--topic", j.prefix+"totals"), "holds the results of job")
	j.expectRows("totals", ",1,\na,3,3\nb,1,2\nc,1,3\n")
}
