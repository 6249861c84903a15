package e2e

import (
	"encoding/csv"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// joins is a system that runs joins: `rekap up --join`, or `rekap joiner` on servers.
type joins struct {
	*system
	role   string
	prefix string
	// origin is an hour ago, so that no broker takes the tests' records for too old or too new.
	origin time.Time
}

func withJoiner(t *testing.T, test func(*testing.T, *joins), settings ...string) {
	t.Parallel()
	roles := []string{"joiner"}
	if !testenv.OnRealServers(t) { // as in inBothModes
		roles = append(roles, "up")
	}
	for _, role := range roles {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			j := &joins{role: role, prefix: testenv.Name() + "-", origin: time.Now().Add(-time.Hour)}
			if role == "up" {
				j.system = newEmbedded(t, settings...).start("up") // for its broker
			} else {
				j.system = newDeployed(t, settings...)
			}
			test(t, j)
		})
	}
}

// file writes a join. In the YAML, "; " is a line break and "@" the prefix that makes names unique.
func (j *joins) file(yaml string) string {
	return writeFile(j.t, "join.yaml", strings.NewReplacer("; ", "\n", "@", j.prefix).Replace(yaml))
}

// ordersJoin joins @j-don to @j-tt, into a topic with the join's name.
func (j *joins) ordersJoin(name, settings string) string {
	return j.file(fmt.Sprintf("name: @%s; left: {topic: @j-don}; right: {topic: @j-tt}; out: {topic: @%[1]s}; %s", name, settings))
}

func (j *joins) runJoins(files ...string) {
	j.t.Helper()
	if p := j.processes[j.role]; p != nil {
		p.stop()
	}
	j.settings = append(j.settings, "REKAP_JOIN="+strings.Join(files, ","))
	j.start(j.role)
}

func (j *joins) createTopics(partitions int32, names ...string) {
	for _, name := range names {
		_, err := j.kafka().EnsureTopic(j.t.Context(), kafka.TopicSpec{Name: j.prefix + name, Partitions: partitions})
		testenv.Must(j.t, err)
	}
}

func (j *joins) record(topic, key, value string, at time.Duration) stream.Record {
	return stream.Record{Topic: j.prefix + topic, Partition: stream.ByKey, Key: []byte(key), Value: []byte(value), TimeMs: j.origin.Add(at).UnixMilli()}
}

// orders are numbered from first, one each interval, with their payments a gap later.
func (j *joins) orders(first, count int, interval, gap time.Duration) (records []stream.Record) {
	for n := first; n < first+count; n++ {
		at := time.Duration(n) * interval
		records = append(records, j.record("j-don", fmt.Sprint("D", n), fmt.Sprint("don-", n), at), j.record("j-tt", fmt.Sprint("D", n), fmt.Sprint("tt-", n), at+gap))
	}
	return records
}

func (j *joins) api() rekapv1.JoinServiceClient { return j.client(j.role).Joins }

// awaitRead returns a join's figures once it has committed at least that many records.
func (j *joins) awaitRead(api rekapv1.JoinServiceClient, name string, records int) (figures *rekapv1.Join) {
	j.t.Helper()
	testenv.Eventually(j.t, func() error {
		response, err := api.ListJoins(j.t.Context(), new(rekapv1.ListJoinsRequest))
		for _, join := range response.GetJoins() {
			if join.GetName() == j.prefix+name {
				figures = join
			}
		}
		return testenv.Unless(figures.GetLeft().GetRead()+figures.GetRight().GetRead() >= int64(records), "%s has not read %d: %v, %v", name, records, figures, err)
	})
	return figures
}

// expectOrdersJoined reads the output as a read-committed consumer does.
func (j *joins) expectOrdersJoined(name string, count int) {
	j.t.Helper()
	figures := j.awaitRead(j.api(), name, 2*count)
	var got, want []string
	for _, r := range j.kafka().ReadAll(j.prefix + name) {
		got = append(got, fmt.Sprintf("%s %s", r.Key, r.Value))
	}
	for n := range count {
		want = append(want, fmt.Sprintf("D%d don-%[1]d|tt-%[1]d", n))
	}
	expectText(j.t, strings.Join(slices.Sorted(slices.Values(got)), "\n"), strings.Join(slices.Sorted(slices.Values(want)), "\n"))
	if n := int64(count); figures.GetResults() != n || figures.GetLeft().GetMatched() != n || figures.GetRight().GetRead() != n || len(figures.GetFindings()) > 0 {
		j.t.Errorf("the figures are %v", figures)
	}
}

func TestKafkaStreamsOwnCasesOneRecordAtATime(t *testing.T) {
	testenv.Shared(t, "reference/join-cases.json")
	withJoiner(t, func(t *testing.T, j *joins) {
		cases := testenv.JoinCases(t, j.origin)
		var files []string
		for i, c := range cases {
			files = append(files, j.file(c.YAML(fmt.Sprint("@", i), fmt.Sprint("@l", i), fmt.Sprint("@r", i), fmt.Sprint("@", i))))
		}
		j.runJoins(files...)
		cluster, api := j.kafka(), j.api()
		for n := 0; slices.ContainsFunc(cases, func(c testenv.JoinCase) bool { return n < len(c.Inputs) }); n++ {
			fed := map[string]testenv.JoinCase{}
			var records []stream.Record
			for i, c := range cases {
				if n < len(c.Inputs) {
					r := c.Inputs[n].Record
					r.Topic = fmt.Sprintf("%s%c%d", j.prefix, "lr"[c.Inputs[n].Side], i)
					records, fed[fmt.Sprint(j.prefix, i)] = append(records, r), c
				}
			}
			cluster.Produce(records...)
			testenv.Eventually(t, func() error {
				response, err := api.ListJoins(t.Context(), new(rekapv1.ListJoinsRequest))
				for _, f := range response.GetJoins() {
					c, ok := fed[f.GetName()]
					if want, checked := c.Checkpoints[n+1]; ok && f.GetLeft().GetRead()+f.GetRight().GetRead() <= int64(n) {
						return fmt.Errorf("%s has not read input %d", c.Name, n+1)
					} else if checked && f.GetResults() != int64(want) {
						t.Fatalf("%s: %d results after %d inputs, want %d", c.Name, f.GetResults(), n+1, want)
					}
				}
				return err
			})
		}
		for i, c := range cases {
			expectText(t, c.Name+fmt.Sprint(testenv.DescribeResults(cluster.ReadAll(fmt.Sprint(j.prefix, i)))), c.Name+fmt.Sprint(c.Expected))
		}
	}, "REKAP_PARTITIONS=1", "REKAP_COMMIT_INTERVAL=1ms", "REKAP_SESSION_TIMEOUT=30s")
}

func TestTwentyThousandOrdersMeetTheirPayments(t *testing.T) {
	withJoiner(t, func(_ *testing.T, j *joins) {
		j.createTopics(3, "j-don", "j-tt")
		j.kafka().Produce(j.orders(0, 20_000, 100*time.Millisecond, 2*time.Second)...)
		j.runJoins(j.ordersJoin("j-out", "kind: stream-stream; window: 5s"))
		j.expectOrdersJoined("j-out", 20_000)
	})
}

func TestAWindowThatIsTooShortIsExplainedAndMended(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		short := j.ordersJoin("short", "kind: stream-stream; window: 5s; grace: 1m")
		j.runJoins(short, j.ordersJoin("long", "kind: stream-stream; window: 60s"))
		j.kafka().Produce(j.orders(0, 5000, time.Millisecond, 30*time.Second)...)
		j.expectOrdersJoined("long", 5000)
		api := j.api()
		if figures := j.awaitRead(api, "short", 10_000); figures.GetResults() != 0 || figures.GetStateRecords() != 10_000 {
			t.Errorf("the figures are %v", figures)
		}
		j.processes[j.role].AwaitLog(`level=WARN.*too far apart for window: 5s: the gap was typically 30s.*window: 60s would have caught them`)
		expectContains(t, j.run("status"), "5000 of 5000 pairs were missed", "long: 5000 results", "short: 0 results; 10000 records in its state")
		expectContains(t, j.run("status", "--format", "json"), `j-don","read":5000,"matched":0,"waiting":5000,"expired":0`)
		expectContains(t, rekap(t, "advise", short, "--kafka", j.brokers), "p99 30s", "recommended window: 60s")

		held, err := api.ExplainKey(t.Context(), &rekapv1.ExplainKeyRequest{Join: j.prefix + "short", KeyForm: &rekapv1.ExplainKeyRequest_Key{Key: "D0"}})
		testenv.Must(t, err)
		if left := held.GetLeft(); len(left) != 1 || len(held.GetRight()) != 1 || left[0].GetValue() != "don-0" || left[0].GetState() != "waiting" ||
			left[0].GetWaitEndTime().AsTime().UnixMilli() != j.origin.Add(65*time.Second).UnixMilli() {
			t.Errorf("D0 is explained as %v", held)
		}
		_, err = api.ExplainKey(t.Context(), &rekapv1.ExplainKeyRequest{Join: "other"})
		expectCode(t, err, codes.NotFound, "ListJoins")

		j.runJoins(j.ordersJoin("short", "kind: stream-stream; window: 60s; grace: 1m"))
		j.kafka().Produce(j.orders(5000, 100, time.Millisecond, 30*time.Second)...)
		if figures := j.awaitRead(j.api(), "short", 10_200); figures.GetResults() != 100 || len(figures.GetFindings()) > 0 {
			t.Errorf("after mending, the figures are %v", figures)
		}
	})
}

func TestRealOrdersAndTheirApprovals(t *testing.T) {
	rows, err := csv.NewReader(strings.NewReader(readFile(t, testenv.Shared(t, "data/olist_orders.csv")))).ReadAll()
	testenv.Must(t, err)
	withJoiner(t, func(t *testing.T, j *joins) {
		var records []stream.Record
		j.createTopics(3, "sorted-1", "sorted-2", "unsorted-1", "unsorted-2")
		for column := 1; column <= 2; column++ {
			sorted := slices.SortedStableFunc(slices.Values(rows[1:]), func(a, b []string) int { return strings.Compare(a[column], b[column]) })
			for order, rows := range map[string][][]string{"sorted": sorted, "unsorted": rows[1:]} {
				for _, row := range rows {
					if row[column] != "" {
						records = append(records, j.record(fmt.Sprint(order, "-", column), row[0], fmt.Sprintf(`{"at":%q}`, row[column]), 0))
					}
				}
			}
		}
		j.kafka().Produce(records...)
		file := func(order, window string) string {
			return j.file(fmt.Sprintf("name: @%s%s; kind: stream-stream; window: %[2]s; out: {topic: @%[1]s%[2]s}; "+
				"left: {topic: @%[1]s-1, time: at, time_zone: UTC}; right: {topic: @%[1]s-2, time: at, time_zone: UTC}", order, window))
		}
		j.runJoins(file("sorted", "15m"), file("sorted", "1h"), file("sorted", "24h"), file("unsorted", "24h"))
		for name, want := range map[string]int{"sorted15m": 1418, "sorted1h": 2540, "sorted24h": 3259} {
			figures := j.awaitRead(j.api(), name, len(records)/2)
			if got := len(j.kafka().ReadAll(j.prefix + name)); got != want || figures.GetLeft().GetLate()+figures.GetRight().GetLate() > 0 {
				t.Errorf("%s: %d pairs, want %d; %v", name, got, want, figures)
			}
		}
		figures := j.awaitRead(j.api(), "unsorted24h", len(records)/2)
		if figures.GetResults() > 3259/20 || len(figures.GetFindings()) == 0 || !strings.Contains(figures.GetFindings()[0], "the input is out of order") {
			t.Errorf("in the file's order: %v", figures)
		}
		expectContains(t, rekap(t, "advise", file("unsorted", "1h"), "--kafka", j.brokers), " 1418 ", " 2540 ", " 3259 ", "out of order")
	})
}

func TestEachPairIsWrittenOnceThroughKillsAndFlushes(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		url := testenv.OwnRedis(t)
		admin := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(url, "redis://")})
		defer admin.Close()
		j.settings = append(j.settings, "REKAP_REDIS="+url)
		j.runJoins(j.ordersJoin("j-out", "kind: stream-stream; window: 5s; grace: 1m"))
		const rounds, perRound = 4, 1500
		for round := range rounds {
			// Each round's last payments wait for the next, so that pairs span every fault.
			records := j.orders(max(0, round*perRound-100), perRound+min(100, round*perRound), time.Millisecond, time.Second)
			records = slices.DeleteFunc(records, func(r stream.Record) bool {
				var n int
				_, _ = fmt.Sscanf(string(r.Key), "D%d", &n)
				if r.Topic == j.prefix+"j-don" {
					return n < round*perRound
				}
				return round < rounds-1 && n >= (round+1)*perRound-100
			})
			j.kafka().Produce(records...)
			if round%2 == 0 {
				j.processes[j.role].Kill()
				j.start(j.role)
			} else {
				testenv.Must(t, admin.FlushAll(t.Context()).Err())
			}
		}
		j.expectOrdersJoined("j-out", rounds*perRound)
	}, "REKAP_COMMIT_INTERVAL=1ms")
}

func TestPartitioningIsCheckedAndRepartitionMendsIt(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		j.createTopics(3, "j-don", "j-tt")
		j.createTopics(5, "five")
		// Half an hour of history, in a window of seconds: only a merge by time keeps every pair.
		var records []stream.Record
		for _, r := range j.orders(0, 2000, time.Second, time.Second) {
			if r.Topic == j.prefix+"j-tt" {
				r.Partition = int32(crc32.ChecksumIEEE(r.Key) % 3)
				records = append(records, stream.Record{Topic: j.prefix + "five", Partition: stream.ByKey, Key: r.Key, Value: r.Value, TimeMs: r.TimeMs})
			}
			records = append(records, r)
		}
		j.kafka().Produce(records...)
		const unequal = "name: @unequal; kind: stream-stream; window: 5s; left: {topic: @j-don}; right: {topic: @five}; out: {topic: @unequal}"
		if p := j.processes[j.role]; p != nil {
			p.stop()
		}
		expectContains(t, j.spawn(j.role, "--join", j.file(unequal)).expectExit(1).Stderr.String(), "j-don has 3 partitions", "five has 5", "repartition: true")
		j.forget(j.role)

		j.runJoins(j.ordersJoin("apart", "kind: stream-stream; window: 5s"),
			j.ordersJoin("together", "kind: stream-stream; window: 5s; repartition: true"), j.file(unequal+"; repartition: true"))
		expectContains(t, fmt.Sprint(j.awaitRead(j.api(), "apart", 4000).GetFindings()), "j-don is partitioned by murmur2", "j-tt by CRC32")
		j.expectOrdersJoined("together", 2000)
		j.expectOrdersJoined("unequal", 2000)
	})
}

func TestTablesAndIdleness(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		j.createTopics(3, "j-don", "j-tt")
		j.createTopics(2, "shops")
		var records []stream.Record
		for n := range 20 {
			key := fmt.Sprint("D", n)
			records = append(records, j.record("j-don", key, fmt.Sprintf(`{"shop":%d}`, n%4), 0), j.record("j-tt", key, "row", time.Minute))
		}
		for shop := range 4 {
			records = append(records, j.record("shops", fmt.Sprint(shop), fmt.Sprint("shop-", shop), time.Minute))
		}
		j.kafka().Produce(records...)
		j.runJoins(
			j.ordersJoin("trap", "kind: stream-table"), j.ordersJoin("preloaded", "kind: stream-table; preload: true"),
			j.file("name: @global; kind: stream-global; left: {topic: @j-don, key: shop}; right: {topic: @shops}; out: {topic: @global}"),
			j.file("name: @quiet; kind: stream-stream; type: left; window: 1s; idle: 100ms; unmatched: @unpaid; "+
				"left: {topic: @j-don}; right: {topic: @nothing}; out: {topic: @quiet}"),
		)
		api, cluster := j.api(), j.kafka()
		expectContains(t, fmt.Sprint(j.awaitRead(api, "trap", 40).GetFindings()), "20 of 20 events found no row", "preload: true")
		for topic, want := range map[string]string{"preloaded": `D7={"shop":3}|row`, "global": `D7={"shop":3}|shop-3`, "quiet": `D7={"shop":3}|null`, "unpaid": `D7={"shop":3}@`} {
			var got []string
			testenv.Eventually(t, func() error {
				got = testenv.DescribeResults(cluster.ReadAll(j.prefix + topic))
				return testenv.Unless(len(got) == 20, "%s has %s", topic, got)
			})
			expectContains(t, fmt.Sprint(got), want)
		}
		if figures := j.awaitRead(api, "global", 24); figures.GetRight().GetRead() != 4 {
			t.Errorf("a global table's rows should count once: %v", figures)
		}
	})
}

func TestTheJoinExampleFailsIsExplainedAndIsMended(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t, "REKAP_JOIN="+testenv.Path("examples/join/orders.yaml")).start("up")
	tool(t, "", "go", "run", testenv.Path("examples/join"), "-kafka", s.brokers)
	const warning = "100 of 100 pairs were missed because the partners were too far apart for window: 5s"
	testenv.Eventually(t, func() error {
		return testenv.Unless(strings.Contains(fmt.Sprint(s.status().Warnings), warning), "no warning")
	})

	s.processes["up"].stop()
	s.settings = append(s.settings, "REKAP_JOIN="+writeFile(t, "orders.yaml", strings.Replace(readFile(t, testenv.Path("examples/join/orders.yaml")), "window: 5s", "window: 60s", 1)))
	tool(t, "", "go", "run", testenv.Path("examples/join"), "-kafka", s.start("up").brokers)
	testenv.Eventually(t, func() error {
		status := s.run("status")
		return testenv.Unless(strings.Contains(status, "j-don-tt: 100 results") && !strings.Contains(status, "warning"), "%s", status)
	})
}
