package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets garbage grow as large as the live heap. A burst of clients would then count twice, so above
// leastGarbageBytes it gets up to garbageSavedBytes less. A large state hardly notices that.
const leastGarbageBytes, garbageSavedBytes = 64 << 20, 112 << 20

// paceCollector sets the collector's target after each collection, unless the user has chosen one.
func paceCollector() {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(int64(sample[0].Value.Uint64()), leastGarbageBytes)
	debug.SetGCPercent(int(100 * max(leastGarbageBytes, live-garbageSavedBytes) / live))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
