//go:build upgrade

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// buildRelease needs the git history, which is why this file has a tag.
func buildRelease(t *testing.T) (binary string) {
	dir, release := t.TempDir(), strings.TrimSpace(readFile(t, testenv.Path("test/compat/release/name")))
	build := exec.CommandContext(t.Context(), "bash", "-o", "pipefail", "-c", `git archive "$1" | tar -x -C "$2" && go -C "$2" build ./cmd/rekap`, "-", release, dir)
	build.Dir = testenv.Path(".")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", release, err, output)
	}
	return filepath.Join(dir, "rekap")
}

// It follows the changelog: every instance stops, and the new ones start on the same stores.
func TestTheReleaseIsUpgradedWhileProducersWrite(t *testing.T) {
	testenv.NeedRealServers(t)
	release := buildRelease(t)
	for name, end := range map[string]func(*process){"stopped": (*process).stop, "killed": func(p *process) { p.Kill(); p.AwaitExit() }} {
		t.Run(name, func(t *testing.T) {
			j := &joins{system: newDeployed(t), role: "joiner", prefix: testenv.Name() + "-", origin: time.Now().Add(-time.Hour)}
			const window = "kind: stream-stream; window: 1s; grace: 1h"
			j.settings = append(j.settings, "REKAP_JOIN="+j.ordersJoin("paid", window)+","+j.ordersJoin("shuffled", window+"; repartition: true"))
			j.createTopics(3, "j-don", "j-tt")
			roles := []string{"perekam", "perekap", "perekap-2", "sink", "joiner"}
			t.Setenv("REKAP_TEST_BINARY", release)
			j.start(roles...)
			t.Setenv("REKAP_TEST_BINARY", "")

			events, orders := startEagerLoad(j.system), &orderLoad{joins: j}
			stopOrders := orders.flow()
			// Repeats without keys go through the shuffle, and must be known on either side of the upgrade.
			repeat := func() {
				var records []stream.Record
				for _, e := range loadEvents(0, events.stored.Load()) {
					records = append(records, stream.Record{Topic: j.events, Partition: 0, Value: e.AppendJSON(nil)})
				}
				j.kafka().Produce(records...)
			}
			awaitOrders := func(batches int64) {
				target := orders.batches.Load() + batches
				testenv.Eventually(t, func() error { return testenv.Unless(orders.batches.Load() >= target, "no orders are written") })
			}
			j.awaitRead(j.api(), "paid", 4000)
			j.awaitRead(j.api(), "shuffled", 4000)
			repeat()
			for _, role := range roles {
				end(j.processes[role])
			}
			before := events.stored.Load()
			awaitOrders(20)
			j.start(roles...)
			repeat()
			awaitOrders(100)
			stopOrders()

			events.finish()
			pairs := orders.finish("paid")
			orders.finish("shuffled")
			t.Logf("%d events, %d of them from before the upgrade, and %d pairs in each join are exact", events.stored.Load(), before, pairs)
		})
	}
}
