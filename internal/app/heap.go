package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Go lets garbage grow as large as the live heap. A burst of clients would then count twice, so above
// leastGarbageBytes it gets up to garbageSavedBytes less. A large state hardly notices that.
const leastGarbageBytes, garbageSavedBytes = 48 << 20, 112 << 20

// A small heap under load would be collected many times a second. After so many quick cycles in a row, it gets more room.
const busyCycles, quickCycle, busyGarbageBytes, leastLiveBytes = 20, time.Second, 32 << 20, 8 << 20

// paceCollector sets the collector's target after each collection, unless the user has chosen one.
func paceCollector() {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") == "" {
		pace(0)
	}
}

func pace(quickCycles int) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(int64(sample[0].Value.Uint64()), leastLiveBytes)
	garbage := max(min(live, leastGarbageBytes), live-garbageSavedBytes)
	if quickCycles >= busyCycles {
		garbage = max(garbage, busyGarbageBytes)
	}
	debug.SetGCPercent(int(100 * garbage / live))
	runtime.AddCleanup(new(*byte), func(since time.Time) {
		if time.Since(since) < quickCycle {
			pace(quickCycles + 1)
		} else {
			pace(0)
		}
	}, time.Now())
}
