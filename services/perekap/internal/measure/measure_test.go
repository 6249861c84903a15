package measure

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/expression"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// compute adds the values of the field x to several windows in a random order, and then stores, loads and merges those.
func compute(t *testing.T, measures string, values []string, random *rand.Rand) (results []string) {
	t.Helper()
	job, err := summary.File{}.Parse([]byte("{name: j, in: {topic: t}, measures: {" + measures + "}}"))
	testenv.Must(t, err)
	plan := NewPlan(job.Measures)
	parts := make([]Figures, 1+random.IntN(3))
	for i := range parts {
		parts[i] = plan.New()
	}
	read := make([]Value, plan.Values())
	for _, i := range random.Perm(len(values)) {
		env := expression.Env{Fields: []serde.Field{{Kind: serde.Text, Text: values[i]}}}
		plan.Read(&env, read)
		testenv.Must(t, env.Err)
		parts[random.IntN(len(parts))].Add(read, time.Time{})
	}
	all := plan.New()
	for _, part := range parts {
		u := stream.Unpacker{Data: part.Pack(nil)}
		all.Merge(Unpack(&u))
		testenv.Must(t, u.Done())
	}
	for _, field := range plan.Results(all, int64(len(values))) {
		results = append(results, field.Text)
	}
	return results
}

func TestPercentilesAreWithinOnePercentOfTheValueAtTheirRank(t *testing.T) {
	for seed := range uint64(120) {
		random := rand.New(rand.NewPCG(seed, 1))
		numbers, texts := make([]float64, 1+random.IntN([]int{3, 101, 3000}[seed%3])), []string{}
		for i := range numbers {
			number := []float64{random.NormFloat64() * 100, math.Pow(10, random.Float64()*26-9), float64(random.IntN(3) - 1), float64(random.IntN(200)) / 1e9}[seed%4]
			texts = append(texts, strconv.FormatFloat(number, 'f', 9, 64))
			numbers[i], _ = strconv.ParseFloat(texts[i], 64)
		}
		slices.Sort(numbers)
		const measures = "a: p0(x), b: p29(x), c: p50(x), d: p99(x), e: p99.9(x), f: p100(x)"
		results := compute(t, measures, texts, random)
		for i, perMille := range []int{0, 290, 500, 990, 999, 1000} {
			got, _ := strconv.ParseFloat(results[i], 64)
			if want := numbers[perMille*(len(numbers)-1)/1000]; math.Abs(got-want) > math.Abs(want)/100 {
				t.Fatalf("seed %d: at %d per mille of %d values: got %v, want %v", seed, perMille, len(numbers), got, want)
			}
		}
		if again := compute(t, measures, texts, random); !slices.Equal(again, results) {
			t.Fatalf("seed %d: %v in one order and %v in another", seed, results, again)
		}
	}
}

func TestDistinctIsExactForAThousandValuesAndThenWithinThreePercent(t *testing.T) {
	for seed, count := range []int{1, 999, 1000, 1001, 4096, 4097, 6000, 20_000, 80_000, 200_000} {
		random, values := rand.New(rand.NewPCG(uint64(seed), 2)), []string{}
		for i := range count + count/3 {
			values = append(values, fmt.Sprint(i%count))
		}
		for _, measures := range []string{"d: distinct(x)", "d: distinct(x), numbers: sum(x)"} {
			result := compute(t, measures, values, random)[0]
			got, _ := strconv.Atoi(result)
			if count <= 1000 && got != count || math.Abs(float64(got-count)) > 0.03*float64(count) || compute(t, measures, values, random)[0] != result {
				t.Errorf("%s: got %d for %d values, or another number in another order", measures, got, count)
			}
		}
	}
}

func TestExactMeasuresAtTheirLimits(t *testing.T) {
	const largest = "999999999999999999.999999999"
	for want, values := range map[string][]string{
		"[2999999999999999999.999999997 1000000000000000000 0]": {largest, largest, largest},
		"[0 0 1414213562373095048.801689]":                      {largest, "-" + largest},
		"[0.000001 0.000001 0.000001]":                          {"0", "0.000001"},
		"[-0.000001 -0.000001 0.000001]":                        {"0", "-0.000001"},
		"[0.000000999 0 0.000001]":                              {"0", "0.000000999"},
	} {
		if got := fmt.Sprint(compute(t, "s: sum(x), m: mean(x), d: stddev(x)", values, rand.New(rand.NewPCG(1, 1)))); got != want {
			t.Errorf("%v: got %s, want %s", values, got, want)
		}
	}
}
