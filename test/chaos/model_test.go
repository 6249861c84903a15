package chaos

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"
)

// The model uses nothing of rekap's: no parser, no arithmetic and no formatting.

type reading struct {
	id, device   string
	at           time.Time
	milliDegrees int64
}

func (r reading) envelope() string {
	return fmt.Sprintf(`{"event_id":%q,"occurred_at":%q,"data":{"id_perangkat":%q,"suhu_c":%s}}`,
		r.id, r.at.Format(time.RFC3339), r.device, big.NewRat(r.milliDegrees, 1000).FloatString(3))
}

// describe tells a reading from another with its id.
func (r reading) describe() string { return fmt.Sprint(r.id, " ", r.milliDegrees) }

// expectedRows summarizes readings, each of which counts once, as "device window count mean min max".
func expectedRows(readings []reading) (rows []string) {
	degrees := func(milliDegrees, divisor int64) string { // FloatString rounds half away from zero
		return strings.Replace(big.NewRat(milliDegrees, 1000*divisor).FloatString(2), "-0.00", "0.00", 1)
	}
	windows := map[string][]int64{}
	for _, r := range readings {
		key := fmt.Sprint(r.device, " ", r.at.Truncate(time.Hour).Unix())
		windows[key] = append(windows[key], r.milliDegrees)
	}
	for key, values := range windows {
		var sum int64
		for _, value := range values {
			sum += value
		}
		rows = append(rows, fmt.Sprintf("%s %d %s %s %s",
			key, len(values), degrees(sum, int64(len(values))), degrees(slices.Min(values), 1), degrees(slices.Max(values), 1)))
	}
	return rows
}

// newestOfEachDevice keeps the row of each device's latest window.
func newestOfEachDevice(rows []string) []string {
	newest := map[string]string{}
	for _, row := range rows {
		device, _, _ := strings.Cut(row, " ")
		newest[device] = max(newest[device], row) // every window's start has ten digits
	}
	return slices.Collect(maps.Values(newest))
}

func distinct(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }

// differences says what is missing from got, and what it has more often than want.
func differences(what string, got, want []string) (found []string) {
	surplus := map[string]int{}
	for _, line := range got {
		surplus[line]++
	}
	for _, line := range want {
		surplus[line]--
	}
	for _, line := range slices.Sorted(maps.Keys(surplus)) {
		if surplus[line] < 0 {
			found = append(found, fmt.Sprintf("%s: missing %s", what, line))
		} else if surplus[line] > 0 {
			found = append(found, fmt.Sprintf("%s: surplus %s", what, line))
		}
	}
	return found
}
