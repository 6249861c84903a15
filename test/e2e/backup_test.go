package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

func TestABackupUnderLoadIsExactOnceTheEventsAreSentAgain(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		backup := filepath.Join(t.TempDir(), "rekap.backup")
		l := startLoad(s)
		before := l.stored.Load()
		s.inspect("backup", backup).expectExit(0)
		l.finish()

		restored := newEmbedded(t)
		restored.inspect("restore", backup, "--partitions", "2").expectExit(0)
		restored.start("up")
		var again []event.Event
		for n := before; n < l.stored.Load(); n++ {
			again = append(again, loadEvent(n))
		}
		for some := range slices.Chunk(again, 1000) {
			restored.sendHeldBack(some...)
		}
		restored.expectSummaries(expectedOfLoad(l.stored.Load()))
		if counted := restored.status().Books.Counted; counted != l.stored.Load() {
			t.Errorf("%d events are counted, of %d", counted, l.stored.Load())
		}
		restored.expectChecks("", "--only", "backlog,history,replay")
	})
}

func TestABackupHoldsWhatWaitsAndWhatIsSetAside(t *testing.T) {
	t.Parallel()
	s := newDeployed(t, "REKAP_WINDOW=30m").start("perekam", "perekap")
	s.start("sink").processes["sink"].stop()
	s.sendLive(reading("1", "a", "10:10", 1), reading("2", "a", "08:10", 2))
	s.awaitBooksRead(2)
	s.processes["perekap"].stop()
	s.sendLive(reading("3", "a", "10:20", 3), reading("4", "a", "07:10", 4))
	backup := filepath.Join(t.TempDir(), "rekap.backup")
	s.inspect("backup", backup).expectExit(0)

	restored := newDeployedOn(t, s.brokers, "REKAP_WINDOW=30m")
	restored.start("perekap").processes["perekap"].stop() // one that has read nothing is empty too
	expectContains(t, restored.inspect("restore", backup, "--partitions", "4").expectExit(2).Stderr.String(), "exists with 3")
	restored.inspect("restore", backup).expectExit(0)
	restored.start("perekam", "perekap", "sink").expectSummaries(csvHeader + "a,2020-01-01T10:00:00Z,2,2.00,1.00,3.00\n")
	restored.expectBooks(4, 2, 0, 0, 2)
	restored.run("set-aside", "retry")
	restored.drain()
	expectContains(t, restored.run("summaries", "--format", "csv"), "T07:00:00Z,1,4.00", "T08:00:00Z,1,2.00")
	expectContains(t, restored.inspect("restore", backup).expectExit(1).Stderr.String(), "a restore fills only empty stores")
}

func TestABackupHoldsTheExtractsThatWaitForTheirOwner(t *testing.T) {
	t.Parallel()
	const shops, partitions = 20, 4
	j := declare(newDeployed(t, "REKAP_PARTITIONS=4", "REKAP_SESSION_TIMEOUT=5m"),
		"{name: totals, in: {topic: sales}, group_by: {shop: shop}, measures: {n: count(), total: sum(amount)}}")
	j.start("perekap", "perekap-2").awaitTwoTasksEach()
	j.start("sink")
	j.processes["perekap-2"].Signal(syscall.SIGSTOP)

	// Each shop has a sale in each partition, so one is counted at home, forwarded and counted, forwarded to wait, or unread.
	var sales []stream.Record
	var want string
	for shop := range shops {
		for partition := range int32(partitions) {
			sales = append(sales, stream.Record{Topic: j.prefix + "sales", Partition: partition, Value: fmt.Appendf(nil, `{"shop":"s%02d","amount":%d.%d}`, shop, shop, partition)})
		}
		want += fmt.Sprintf("s%02d,%d,%d.6\n", shop, partitions, partitions*shop)
	}
	cluster, running := j.kafka(), j.client("perekap").Status(t.Context())[0].Services[0].GetOwnedPartitions()
	cluster.Produce(sales...)
	testenv.Eventually(t, func() error {
		waits := slices.ContainsFunc(cluster.ReadAll(j.prefix+"totals-rekap-repartition"), func(bundle stream.Record) bool {
			return !slices.Contains(running, bundle.Partition) && strings.Contains(bundle.Text(), "\xffrkx")
		})
		return testenv.Unless(waits, "no extract waits for the paused instance")
	})

	moved := j.moveByBackup()
	moved.expectRows("totals", want)
	expectContains(t, moved.run("status"), "80 read = 80 counted")
}

func TestADamagedBackupIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	s.run("import", exampleFile, "--wait")
	s.processes["up"].stop()
	backup := filepath.Join(t.TempDir(), "rekap.backup")
	s.inspect("backup", backup).expectExit(0)
	s.inspect("backup", backup).expectExit(0)
	whole := readFile(t, backup)
	for name, content := range map[string]string{"cut": whole[:len(whole)-30], "changed": whole[:80] + "\x00\x00" + whole[82:], "other": "device,time\n"} {
		folder := filepath.Join(t.TempDir(), "new")
		expectContains(t, spawn(t, "", "restore", writeFile(t, name, content), "--data", folder).expectExit(1).Stderr.String(), "damaged, cut short or no backup")
		if _, err := os.Stat(folder); err == nil {
			t.Errorf("a %s backup has left a folder", name)
		}
	}
	readings := writeFile(t, "readings.csv", "device,time\n")
	expectContains(t, s.inspect("backup", readings).expectExit(1).Stderr.String(), "is not replaced")
	expectText(t, readFile(t, readings), "device,time\n")
}

func TestAJobWhoseRestoreWasCutShortDoesNotStart(t *testing.T) {
	t.Parallel()
	pilot, backup := newEmbedded(t), filepath.Join(t.TempDir(), "rekap.backup")
	pilot.inspect("up", exampleFile, "--once").expectExit(0)
	pilot.inspect("backup", backup).expectExit(0)
	s := newDeployed(t)
	s.start("sink").processes["sink"].stop()
	s.executeSQL(fmt.Sprintf(`DROP VIEW rangkuman; DROP TABLE %[1]q; CREATE TABLE %[1]q (unfit TEXT)`, s.summaries))
	expectContains(t, s.inspect("restore", backup).expectExit(1).Stderr.String(), "did not finish", "without the column")
	s.spawn("perekap").expectRefused("a restore that has not finished")
}

func TestJoinsMoveToAnotherEnvironmentWithMorePartitions(t *testing.T) {
	t.Parallel()
	servers := newDeployed(t)
	files := []string{
		writeFile(t, "a.yaml", "name: paid\nkind: stream-stream\nwindow: 1h\nleft: {topic: orders}\nright: {topic: payments}\nout: {topic: paid}\n"),
		writeFile(t, "b.yaml", "name: named\nkind: stream-table\nleft: {topic: visits, key: id}\nright: {topic: users, key: id}\nout: {topic: named}\n"),
	}
	const keys = 30
	start := func(prefix string, topics ...string) *joins {
		j := &joins{system: newSystem(t), role: "joiner", prefix: prefix + "-", origin: time.Now()}
		j.brokers, j.settings = servers.brokers, []string{"REKAP_KAFKA=" + servers.brokers, "REKAP_SESSION_TIMEOUT=6s", "REKAP_PREFIX=" + prefix}
		j.runJoins(files...)
		var records []stream.Record
		for n := range keys {
			records = append(records, j.record(topics[0], fmt.Sprint("k", n), topics[0], 0), j.record(topics[1], fmt.Sprint("row", n), fmt.Sprintf(`{"id":%d}`, n), 0))
		}
		j.kafka().Produce(records...)
		return j
	}
	old := start(testenv.Name(), "orders", "users")
	old.awaitRead(old.api(), "paid", keys)
	old.awaitRead(old.api(), "named", keys)
	backup := filepath.Join(t.TempDir(), "rekap.backup")
	expectContains(t, old.inspect("backup", backup, "--join", files[0]).expectExit(0).Stderr.String(), "1 other job that the backup lacks, such as "+old.prefix+"named")
	old.inspect("backup", backup).expectExit(0)

	prefix := testenv.Name()
	rekap(t, "restore", backup, "--kafka", servers.brokers, "--prefix", prefix, "--partitions", "5")
	moved := start(prefix, "payments", "visits")
	for _, name := range []string{"paid", "named"} {
		figures := moved.awaitRead(moved.api(), name, 2*keys)
		results := moved.kafka().ReadAll(moved.prefix + name)
		if len(results) != keys || figures.GetLeft().GetMatched() != keys || figures.GetLeft().GetWaiting() != 0 || !strings.Contains(results[0].Text(), "|") {
			t.Errorf("%s has %d results, and the figures %v", name, len(results), figures)
		}
	}
}
