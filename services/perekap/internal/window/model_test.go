package window

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/internal/testing/simulation"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// sale is a record for the jobs of these tests. Copies of one differ only in their Copy.
type sale struct {
	ID   int       `json:"id"`
	Copy int       `json:"copy"`
	At   time.Time `json:"at"`
	Shop string    `json:"shop"`
	X    int       `json:"x"`
}

var windowings = []string{"window: 1h", "window: 1h, advance: 25m", "session: 7m", "session: 1s", "grace: 5m"}

func salesJob(windowing, in string) string {
	return "in: {time: at, " + in + "}, group_by: {shop: shop}, measures: {n: count(), sum: sum(x), last: last(x), kinds: distinct(x)}, " + windowing
}

// randomSales come in order of time, but for up to the disorder. Each record is stamped with the time at which it was due.
func randomSales(random *rand.Rand, count int, partitions int32, disorder time.Duration) (records []stream.Record) {
	var sales []sale
	for now := day; len(sales) < count; now = now.Add(time.Duration(random.IntN(4)) * time.Minute) {
		s := sale{ID: len(sales), At: now.Add(-time.Duration(random.Int64N(int64(disorder/time.Minute)+1)) * time.Minute), Shop: fmt.Sprint("s", random.IntN(3)), X: random.IntN(9)}
		if len(sales) > 0 && random.IntN(8) == 0 {
			s = sales[len(sales)-1-random.IntN(min(len(sales), 1+int(disorder/time.Minute)))]
		}
		s.Copy = len(sales)
		value, _ := json.Marshal(s)
		sales, records = append(sales, s), append(records, stream.Record{Topic: "events", Partition: random.Int32N(partitions), Value: value, TimeMs: now.UnixMilli()})
	}
	return records
}

// modelRows counts the records that were not set aside, with no state and no order.
func modelRows(job *summary.Job, records, outputs []stream.Record, keep func(sale) bool) map[string]string {
	setAside, seen, byShop := map[string]bool{}, map[int]bool{}, map[string][]sale{}
	for _, r := range outputs {
		setAside[string(r.Value)] = setAside[string(r.Value)] || r.Topic == "set-aside"
	}
	for _, r := range records {
		var s sale
		if _ = json.Unmarshal(r.Value, &s); !setAside[string(r.Value)] && (job.In.ID == nil || !seen[s.ID]) && keep(s) {
			seen[s.ID], byShop[s.Shop] = true, append(byShop[s.Shop], s)
		}
	}
	rows := map[string]string{}
	for shop, sales := range byShop {
		slices.SortFunc(sales, func(a, b sale) int { return cmp.Or(a.At.Compare(b.At), a.X-b.X) })
		for start, some := range modelWindows(job, sales) {
			sum, kinds, last := 0, map[int]bool{}, some[len(some)-1]
			for _, s := range some {
				sum, kinds[s.X] = sum+s.X, true
			}
			key, end := fmt.Sprintf(`{"shop":%q`, shop), ""
			if job.IsWindowed() {
				key += fmt.Sprintf(`,"window_start":%q`, start.Format(time.RFC3339))
				end = fmt.Sprintf(`,"window_end":%q`, map[bool]time.Time{true: last.At, false: start.Add(job.Window)}[job.Session > 0].Format(time.RFC3339))
			}
			rows[key+"}"] = fmt.Sprintf(`%s%s,"n":%d,"sum":%d,"last":%d,"kinds":%d}`, key, end, len(some), sum, last.X, len(kinds))
		}
	}
	return rows
}

func modelWindows(job *summary.Job, sorted []sale) map[time.Time][]sale {
	windows := map[time.Time][]sale{}
	var start time.Time
	for i, s := range sorted {
		if job.Session > 0 && (i == 0 || s.At.Sub(sorted[i-1].At) > job.Session) {
			start = s.At
		}
		if job.Window == 0 {
			windows[start] = append(windows[start], s)
			continue
		}
		step := int64(job.Advance.Seconds())
		for start = time.Unix(s.At.Unix()/step*step, 0).UTC(); s.At.Sub(start) < job.Window; start = start.Add(-job.Advance) {
			windows[start] = append(windows[start], s)
		}
	}
	return windows
}

func diffRows(got, want map[string]string) error {
	for _, key := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(got)), maps.Keys(want)))) {
		if got[key] != want[key] {
			return fmt.Errorf("the rows differ:\n got %s\nwant %s", got[key], want[key])
		}
	}
	return testenv.Unless(len(want) > 0, "there are no rows")
}

func everySale(sale) bool { return true }

// In a backlog whose disorder is within the grace and the horizon, nothing may be set aside, however unevenly the tasks run.
func TestDeclaredSimulation(t *testing.T) {
	simulation.Trial(func(random *rand.Rand) (simulation.Outcome, error) {
		windowing, in := windowings[random.IntN(len(windowings))], []string{"id: id", ""}[random.IntN(2)]
		if !strings.HasPrefix(windowing, "grace") && random.IntN(2) == 0 {
			windowing += ", emit: final, grace: 2h"
		}
		job := parseJob(panicker{}, salesJob(windowing+", horizon: 3h", in))
		settings := &Settings{Owners: 1 + random.Int32N(3), RepartitionTopic: "repartition", SetAsideTopic: "set-aside"}
		settings.Declare(job, nil)
		tasks := settings.Owners + random.Int32N(2)
		backlog, records := random.IntN(2) == 0, randomSales(random, 20+random.IntN(200), tasks, 15*time.Minute)
		// From the second start, the newest events cross the shuffle as extracts.
		start := []time.Time{day.AddDate(0, 1, 0), time.UnixMilli(records[len(records)-1].TimeMs)}[random.IntN(2)]
		outcome, err := simulation.Run(random, simulation.Job[Event]{
			Tasks: tasks, Start: start, Backlog: backlog, Waves: [][]stream.Record{records, settings.CloseCommands(day.AddDate(0, 1, 0))},
			NewLogic: func(partition int32) stream.Logic[Event] { return New(settings, partition) },
			Inputs:   []simulation.Input{{Topic: "events", Partitions: tasks}, {Topic: "repartition", Partitions: settings.Owners}},
			Shuffle:  &shuffle.Config{Origins: []string{"events"}, Topic: "repartition", Heartbeat: time.Minute, Senders: tasks, Owners: settings.Owners},
		})
		if err != nil {
			return outcome, err
		}
		results, setAside, books := outcome.Outputs["summaries"], outcome.Outputs["set-aside"], Books{SetAside: map[string]int64{}}
		for _, checkpoint := range outcome.Checkpoints {
			ledger, _ := settings.ReadLedger(checkpoint.Logic)
			books.Add(ledger.Books)
		}
		rows := lastRows(results)
		return outcome, cmp.Or(
			testenv.Unless(!backlog || len(setAside) == 0, "%s: %d events of a backlog were set aside: %v", windowing, len(setAside), books),
			testenv.Unless(!job.Final || len(results) == len(rows), "%s: %d results for %d windows", windowing, len(results), len(rows)),
			testenv.Unless(int(books.Read) == len(records) && int(books.Read-books.Counted-books.Duplicate) == len(setAside), "the books are %+v", books),
			diffRows(rows, modelRows(job, records, setAside, everySale)),
		)
	}).Pass(t)
}

type panicker struct{}

func (panicker) Helper()           {}
func (panicker) Fatal(args ...any) { panic(fmt.Sprint(args...)) }

func (f *fleet) feed(records []stream.Record, random *rand.Rand) (outputs []stream.Record) {
	for _, r := range records {
		if f.rigs[r.Partition].Append(InputEvents, r); random.IntN(10) == 0 {
			outputs = append(outputs, f.run()...)
			f.disturb([]string{"cached", "restarted", "rebuilt"}[random.IntN(3)])
		}
	}
	return append(outputs, f.run()...)
}

func TestOrderCannotMatterAndAReplayCountsWhatAChangedFileWould(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 7))
		windowing, in := windowings[seed%5], []string{"id: id, ", ""}[seed/5%2]
		f, records := newDeclaredFleet(t, salesJob(windowing, in+"where: x < 6"), 3), randomSales(random, 150, 3, 0)
		f.setNow(day.AddDate(0, 0, 1))
		random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		want := modelRows(f.settings.Job(), records, nil, func(s sale) bool { return s.X < 6 })
		if err := diffRows(lastRows(f.feed(records, random)), want); err != nil {
			t.Fatalf("seed %d, %s: %v", seed, windowing, err)
		}

		f.declare(salesJob(windowing, in+"where: x > 2"))
		findings, recounted := f.audit(make([]int64, 3))
		f.mend(slices.DeleteFunc(findings, func(f Finding) bool { return !f.StateDiffers }), recounted)
		// The mended state goes on as if it had always had that file.
		more := slices.Concat(records[:30], randomSales(rand.New(rand.NewPCG(seed, 8)), 200, 3, 0)[170:])
		f.feed(more, random)
		want = modelRows(f.settings.Job(), slices.Concat(records, more), f.outputs(), func(s sale) bool { return s.X > 2 })
		if err := diffRows(lastRows(f.outputs()), want); err != nil {
			t.Fatalf("seed %d, %s, after the replay: %v", seed, windowing, err)
		}
		f.books()
	}
}

func TestHoppingWindowsAndSessionsEqualThoseOfKafkaStreams(t *testing.T) {
	t.Parallel()
	var cases []testenv.StreamsCase
	var files []string
	for seed := range uint64(30) {
		file, job := "session: 4m", "kind=sessions gap=240000"
		if advance := []int{7, 15, 60}[seed%3]; seed%2 == 0 {
			file, job = fmt.Sprintf("window: 1h, advance: %dm", advance), fmt.Sprintf("kind=hopping window=3600000 advance=%d", advance*60_000)
		}
		records := randomSales(rand.New(rand.NewPCG(seed, 9)), 200, 1, time.Duration(seed/10*5)*time.Minute)
		for i := range records {
			var s sale
			must(t, json.Unmarshal(records[i].Value, &s))
			records[i].Key, records[i].TimeMs = []byte(s.Shop), s.At.UnixMilli()
		}
		cases, files = append(cases, testenv.StreamsCase{Job: job + " grace=86400000 in=events store=memory", Records: records}), append(files, file)
	}
	for seed, theirs := range testenv.DriveStreams(t, cases) {
		for i := range theirs {
			theirs[i].Topic = "summaries"
		}
		f := newDeclaredFleet(t, files[seed]+", measures: {n: count()}", 1)
		f.setNow(day.AddDate(0, 0, 1))
		got := map[string]string{}
		for _, value := range lastRows(f.feed(cases[seed].Records, rand.New(rand.NewPCG(0, 0)))) {
			var row struct {
				Key   string    `json:"key"`
				Start time.Time `json:"window_start"`
				End   time.Time `json:"window_end"`
				N     int       `json:"n"`
			}
			must(t, json.Unmarshal([]byte(value), &row))
			got[fmt.Sprint(row.Key, " ", row.Start.UnixMilli(), row.End.UnixMilli())] = fmt.Sprint(row.N)
		}
		if err := diffRows(got, lastRows(theirs)); err != nil {
			t.Errorf("seed %d, %s: %v", seed, files[seed], err)
		}
	}
}
