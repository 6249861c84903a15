package join

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Streams would otherwise thin out a table's updates, and look for expired records only once a second.
const withoutDelays = "statestore.cache.max.bytes=0 __emit.interval.ms.kstreams.outer.join.spurious.results.fix__=0"

// joinVariants are every kind and type, with each choice of versioned tables.
var joinVariants = []struct {
	kind      string
	types     []string
	versioned []string
	grace     bool
}{
	{kind: "stream-stream", types: []string{"inner", "left", "outer", "left", "outer"}},
	{kind: "stream-table", types: []string{"inner", "left"}},
	{kind: "stream-table", types: []string{"inner", "left"}, versioned: []string{"right"}},
	{kind: "stream-table", types: []string{"inner", "left"}, versioned: []string{"right"}, grace: true},
	{kind: "stream-global", types: []string{"inner", "left"}},
	{kind: "table-table", types: []string{"inner", "left", "outer"}},
	{kind: "table-table", types: []string{"inner", "left", "outer"}, versioned: []string{"left"}},
	{kind: "table-table", types: []string{"inner", "left", "outer"}, versioned: []string{"right"}},
	{kind: "table-table", types: []string{"inner", "left", "outer"}, versioned: []string{"left", "right"}},
}

// peerCase is one join in both notations.
type peerCase struct {
	testenv.StreamsCase
	yaml string
	seed uint64
}

// Both get each record in the same order, so their results must be the same in order too.
func TestResultsEqualThoseOfKafkaStreams(t *testing.T) {
	t.Parallel()
	var cases []peerCase
	var jobs []testenv.StreamsCase
	for seed := range uint64(4) {
		for _, c := range peerCases(seed) {
			cases, jobs = append(cases, c), append(jobs, c.StreamsCase)
		}
	}
	for i, theirs := range testenv.DriveStreams(t, jobs) {
		c := cases[i]
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			h := newHarness(t, c.yaml)
			var ours []stream.Record
			for _, r := range c.Records {
				h.Append(map[string]int{"l": 0, "r": 1}[r.Topic], r)
				ours = append(ours, results(h.run())...)
			}
			if len(theirs) == 0 {
				t.Errorf("seed %d, %q: no results to compare", c.seed, c.yaml)
			}
			got, want := testenv.DescribeResults(ours), testenv.DescribeResults(theirs)
			if h.settings.Kind == spec.StreamStream {
				got, want = nullsLast(got, want, disorderMs(c.Records) > h.settings.Grace.Milliseconds())
			}
			expectSame(t, c.seed, c.yaml, got, want)
		})
	}
}

// nullsLast allows for one difference: Streams may hold a null result for longer. So those
// come in another order, and a partner that is later than the grace may still be in time to prevent one.
func nullsLast(ours, theirs []string, beyondGrace bool) (got, want []string) {
	split := func(results []string) (pairs, nulls []string) {
		for _, r := range results {
			if strings.Contains(r, "=null|") || strings.Contains(r, "|null@") {
				nulls = append(nulls, r)
			} else {
				pairs = append(pairs, r)
			}
		}
		slices.Sort(nulls)
		return pairs, nulls
	}
	ourPairs, ourNulls := split(ours)
	theirPairs, theirNulls := split(theirs)
	values := regexp.MustCompile(`v\d+`)
	paired := values.FindAllString(strings.Join(ourPairs, " "), -1)
	ourNulls = slices.DeleteFunc(ourNulls, func(r string) bool {
		return beyondGrace && !slices.Contains(theirNulls, r) && slices.Contains(paired, values.FindString(r))
	})
	return append(ourPairs, ourNulls...), append(theirPairs, theirNulls...)
}

func disorderMs(records []stream.Record) (most int64) {
	var streamTimeMs int64
	for _, r := range records {
		streamTimeMs = max(streamTimeMs, r.TimeMs)
		most = max(most, streamTimeMs-r.TimeMs)
	}
	return most
}

func peerCases(seed uint64) (cases []peerCase) {
	random := rand.New(rand.NewPCG(seed, 0))
	for _, v := range joinVariants {
		// The test driver flushes RocksDB after every record, which is slow. But versioned tables have no
		// other store, and the window store in memory forgets records sooner than this, the default.
		store := "memory"
		if v.kind == "stream-stream" {
			store = "rocksdb"
		}
		if len(v.versioned) > 0 && seed > 1 {
			continue
		}
		for _, joinType := range v.types {
			job := fmt.Sprintf("kind=%s type=%s left=l right=r store=%s %s", v.kind, joinType, store, withoutDelays)
			yaml := fmt.Sprintf("kind: %s\ntype: %s", v.kind, joinType)
			set := func(key string, ms int64) {
				job, yaml = job+fmt.Sprintf(" %s=%d", key, ms), yaml+fmt.Sprintf("\n%s: %dms", key, ms)
			}
			historyMs := 20 + random.Int64N(60)
			for _, side := range v.versioned {
				job += fmt.Sprintf(" %s-versioned=%d", side, historyMs)
				yaml += fmt.Sprintf("\n%s: {topic: %.1[1]s, versioned: %dms}", side, historyMs)
			}
			switch {
			case v.kind == "stream-stream":
				set("before", random.Int64N(30))
				set("after", 1+random.Int64N(30))
				set("grace", random.Int64N(2)*random.Int64N(30))
			case v.kind == "stream-global":
				job, yaml = job+" left-key=row", yaml+"\nleft: {topic: l, key: row}"
			case v.grace:
				set("grace", 1+random.Int64N(historyMs-1))
			}
			records := peerRecords(random, v.kind == "stream-global")
			if v.grace { // docs/start/moving.md says how the two differ for these
				records = slices.DeleteFunc(records, func(r stream.Record) bool { return r.Topic == "l" && r.Key == nil })
			}
			cases = append(cases, peerCase{testenv.StreamsCase{Job: job, Records: records}, yaml, seed})
		}
	}
	return cases
}

// peerRecords have equal times, disorder beyond any grace, and absent keys and values.
func peerRecords(random *rand.Rand, namesRow bool) (records []stream.Record) {
	keys, jitterMs, nowMs := 1+random.IntN(10), []int64{0, 10, 40, 150}[random.IntN(4)], int64(1_000_000)
	for i := range 200 {
		nowMs += random.Int64N(6)
		r := stream.Record{
			Topic: []string{"l", "r"}[random.IntN(2)], TimeMs: nowMs - random.Int64N(jitterMs+1)*random.Int64N(2),
			Key: fmt.Append(nil, "k", random.IntN(keys)), Value: fmt.Append(nil, "v", i),
		}
		if namesRow && r.Topic == "l" {
			r.Value = fmt.Appendf(nil, `{"row":"k%d","n":%d}`, random.IntN(keys+1), i)
		}
		switch random.IntN(20) {
		case 0:
			r.Key = nil
		case 1, 2:
			r.Value = nil
		}
		records = append(records, r)
	}
	// The last one ends the wait of all others.
	return append(records, stream.Record{Topic: "l", TimeMs: nowMs + 1000, Key: []byte("last"), Value: []byte(`{"row":"last"}`)})
}
