package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// dump returns a query's rows in order, one a line.
func dump(t *testing.T, address, query string) string {
	t.Helper()
	db, err := database.Open(address)
	testenv.Must(t, err)
	defer db.Close()
	var lines []string
	testenv.Must(t, db.View(t.Context(), func(tx *sql.Tx) error {
		return database.Each(t.Context(), tx, query, nil, func(rows *sql.Rows) error {
			names, _ := rows.Columns()
			cells, targets := make([]any, len(names)), make([]any, len(names))
			for i := range cells {
				targets[i] = &cells[i]
			}
			err := rows.Scan(targets...)
			lines = append(lines, fmt.Sprintln(cells...))
			return err
		})
	}))
	return strings.Join(slices.Sorted(slices.Values(lines)), "")
}

// storedHistory is the rows and the offsets.
func storedHistory(t *testing.T, db string) string {
	t.Helper()
	return dump(t, db, `SELECT * FROM rangkuman`) + dump(t, db, `SELECT * FROM rekap_offsets`)
}

// sixReadings are those of one hour of the fridge.
func sixReadings(idPrefix string, hour int, celsius float64) (events []event.Event) {
	for n := range 6 {
		events = append(events, reading(fmt.Sprint(idPrefix, hour, n), "fridge", fmt.Sprintf("%02d:%d0", hour, n), celsius))
	}
	return events
}

const coldHours = csvHeader + "fridge,2020-01-01T08:00:00Z,6,4.00,4.00,4.00\nfridge,2020-01-01T09:00:00Z,6,4.00,4.00,4.00\n"

func (s *system) sendHeldBack(events ...event.Event) {
	s.t.Helper()
	_, err := s.client().Ingest.RecordEvents(s.t.Context(), &rekapv1.RecordEventsRequest{Events: messages(events...), HeldBack: true})
	testenv.Must(s.t, err)
}

// fillColdHours returns a stopped `rekap up` that has filled a database outside its folder.
func fillColdHours(t *testing.T) (s *system, db string) {
	db = testenv.Database(t)
	s = newEmbedded(t, "REKAP_DB="+db, "REKAP_HORIZON=36500d").start("up")
	s.sendHeldBack(slices.Concat(sixReadings("cold", 8, 4), sixReadings("cold", 9, 4))...)
	s.expectSummaries(coldHours)
	s.processes["up"].stop()
	return s, db
}

// sendWarmReadings sends one that a stored row would mask, and six that would overwrite another.
func (s *system) sendWarmReadings() {
	s.sendLive(reading("warm", "fridge", "08:55", 25))
	s.sendHeldBack(sixReadings("warm", 9, 9)...)
}

// expectRefused fails at once if the process gets ready instead.
func (p *process) expectRefused(parts ...string) {
	p.t.Helper()
	testenv.Eventually(p.t, func() error {
		if log := p.Stderr.String(); strings.Contains(log, `msg="ready`) || strings.Contains(log, "msg=ready") {
			p.t.Fatalf("%s was not refused", p.Command.Args[1:])
		}
		return testenv.Unless(p.Exited(), "it still runs")
	})
	expectContains(p.t, p.expectExit(1).Stderr.String(), parts...)
}

var waysOut = []string{"data folder or cluster that filled it", "--table", "--db", "--take-over", "the stored rows then stay"}

func TestAnotherDataFolderIsRefusedTheTableUntilItTakesItOver(t *testing.T) {
	t.Parallel()
	first, db := fillColdHours(t)
	before := storedHistory(t, db)
	second := newEmbedded(t, "REKAP_DB="+db, "REKAP_HORIZON=36500d")
	up := second.spawn("up")
	up.expectRefused(append(waysOut, `table "m8-suhu-rangkuman"`, "job m8-perekap-streams")...)
	if strings.Contains(up.Stderr.String(), "msg=listening") {
		t.Error("it could have accepted events")
	}
	expectText(t, storedHistory(t, db), before)

	first.start("up").expectSummaries(coldHours)
	first.processes["up"].stop()

	second.spawn("up", "--take-over").awaitReady()
	second.sendWarmReadings()
	const takenOver = csvHeader + "fridge,2020-01-01T08:00:00Z,6,4.00,4.00,4.00\nfridge,2020-01-01T09:00:00Z,6,9.00,9.00,9.00\n"
	second.expectSummaries(takenOver)
	second.restart()
	second.expectSummaries(takenOver)
	if warnings := fmt.Sprint(second.status().Warnings); strings.Contains(warnings, "created again") {
		t.Errorf("the hand-over is reported as a loss: %s", warnings)
	}
	second.processes["up"].stop()

	before = storedHistory(t, db)
	first.spawn("up").expectRefused(waysOut...)
	expectContains(t, first.expectChecks("history fail", "--only", "history"), "the table of another job or state", "--take-over")
	expectContains(t, first.inspect("replay", "--apply").expectExit(1).Stderr.String(), waysOut...)
	expectText(t, storedHistory(t, db), before)
}

func TestANewClusterIsRefusedTheTable(t *testing.T) {
	t.Parallel()
	_, db := fillColdHours(t)
	expectNewClusterRefused(t, db)
}

// expectNewClusterRefused starts the sink first, when no job has claimed the topic yet.
func expectNewClusterRefused(t *testing.T, db string) {
	before := storedHistory(t, db)
	s := newDeployed(t, "REKAP_DB="+db, "REKAP_TABLE=m8-suhu-rangkuman")
	sink := s.spawn("sink")
	if sink.AwaitLog(`(msg=ready|no job has claimed)`) == "msg=ready" {
		t.Fatal("the sink does not wait for the topic's owner")
	}
	s.start("perekam", "perekap").sendWarmReadings()
	sink.expectRefused(append(waysOut, "job "+s.group)...)
	expectContains(t, s.expectChecks("history fail", "--only", "history"), "the table of another job or state")
	expectText(t, storedHistory(t, db), before)

	for _, role := range []string{"perekam", "perekap"} {
		s.processes[role].stop()
	}
	fresh := newDeployed(t, "REKAP_DB="+db, "REKAP_TABLE=m8-suhu-rangkuman")
	up := fresh.spawn("up")
	up.expectRefused(waysOut...)
	if strings.Contains(up.Stderr.String(), "msg=listening") {
		t.Error("it could have accepted events")
	}
}

func TestATableThatAReleaseFilledIsRefusedToAnotherState(t *testing.T) {
	test := func(useDB func(*sample) string) func(*sample) {
		return func(s *sample) {
			db := useDB(s)
			before := storedHistory(s.t, db)
			s.spawn("up").expectRefused(append(waysOut, "filled from another topic")...)
			expectText(s.t, storedHistory(s.t, db), before)
			expectNewClusterRefused(s.t, db)
		}
	}
	withSamples(t, map[string]func(*sample){
		"PostgreSQL": test((*sample).usePostgres),
		"SQLite": test(func(s *sample) string {
			return s.set("REKAP_DB", "sqlite:"+filepath.Join(s.dir, "data", "rangkuman_suhu.db"))
		}),
	})
}

func TestAFolderRestoredBesideANewerTableIsRefused(t *testing.T) {
	t.Parallel()
	s, db := fillColdHours(t)
	backup := t.TempDir()
	testenv.Must(t, os.CopyFS(backup, os.DirFS(s.setting("REKAP_DATA"))))
	s.start("up").sendHeldBack(sixReadings("cold", 10, 4)...)
	const threeHours = coldHours + "fridge,2020-01-01T10:00:00Z,6,4.00,4.00,4.00\n"
	s.expectSummaries(threeHours)
	s.processes["up"].stop()

	before := storedHistory(t, db)
	s.settings = append(s.settings, "REKAP_DATA="+backup)
	s.spawn("up").expectRefused(append(waysOut, "the state is older than the table")...)
	expectText(t, storedHistory(t, db), before)

	s.spawn("up", "--take-over").awaitReady()
	s.expectSummaries(threeHours)
	s.restart()
}

func TestASecondJobCannotAddToTheTable(t *testing.T) {
	t.Parallel()
	s := newDeployed(t, "REKAP_HORIZON=36500d").start("perekam", "perekap", "sink")
	var events []event.Event
	for n := range 700 {
		events = append(events, reading(fmt.Sprint(n), fmt.Sprint("d", n%7), fmt.Sprintf("08:%02d", 1+n%50), 4))
	}
	s.sendHeldBack(events...)
	s.drain()
	db, other := s.setting("REKAP_DB"), []string{"--window", "1m", "--group", s.group + "-other"}
	const total = `SELECT SUM(jumlah) FROM rangkuman`
	expectText(t, dump(t, db, total), "700\n")
	before := storedHistory(t, db)

	s.spawn("perekap-other", other...).expectRefused("job "+s.group+" ", "--take-over")
	expectText(t, storedHistory(t, db), before)

	// The topic is handed over, but not the table.
	s.spawn("perekap-other", append(other, "--take-over")...).awaitReady()
	expectContains(t, s.processes["sink"].expectExit(1).Stderr.String(), append(waysOut, "job "+s.group+" ", "job "+s.group+"-other")...)
	expectText(t, dump(t, db, total), "700\n")

	s.processes["perekap"].expectExit(1)
	s.spawn("sink", "--take-over").awaitReady()
	awaitCell(t, db, total, "1400")
}

func TestASinkThatHasLostItsTableStops(t *testing.T) {
	t.Parallel()
	first := newDeployed(t, "REKAP_TABLE=history").start("perekam", "perekap")
	first.spawn("sink", "--take-over").awaitReady()
	first.sendLive(reading("1", "a", "08:00", 1))
	first.drain()

	second := newDeployed(t, "REKAP_TABLE=history", "REKAP_DB="+first.setting("REKAP_DB")).start("perekap")
	second.spawn("sink").expectRefused("job "+first.group, "job "+second.group)
	second.spawn("sink", "--take-over").AwaitLog("took the table over")
	// The first has not used its --take-over yet, so each gets the table once.
	second.processes["sink"].expectExit(1)
	second.spawn("sink", "--take-over")
	expectContains(t, first.processes["sink"].expectExit(1).Stderr.String(), "holds the summaries of job "+second.group)
	second.processes["sink"].awaitReady()
}

func TestARegisteredConnectorFailsOnAForeignTableAndTheServiceGoesOn(t *testing.T) {
	t.Parallel()
	_, db := fillColdHours(t)
	before := dump(t, db, `SELECT * FROM rangkuman`)
	s := newDeployed(t, "REKAP_DB="+db, "REKAP_VIEW=").start("perekam", "perekap", "sink")
	sink, name := s.processes["sink"], s.group+"-registered"
	sink.callConnect("PUT /connectors/"+name+"/config", fmt.Sprintf(`{"connector.class": "JdbcSinkConnector", "topics": %q, "table.name.format": "m8-suhu-rangkuman",
		"insert.mode": "upsert", "pk.mode": "record_value", "pk.fields": "data.id_perangkat,data.jam_window"}`, s.summaries), http.StatusCreated)
	s.sendWarmReadings()
	s.drain()
	sink.awaitTaskState(name, "--take-over")
	sink.awaitTaskState(name, "FAILED")
	s.awaitHealth("sink", true)
	expectText(t, dump(t, db, `SELECT * FROM rangkuman`), before)

	sink.stop()
	s.spawn("sink", "--take-over").awaitReady()
	awaitCell(t, db, `SELECT CAST(MAX(suhu_max) AS INTEGER) FROM rangkuman`, "9")
}

func TestAStagingSinkUnderProductionsNameIsRefusedBeforeItJoins(t *testing.T) {
	t.Parallel()
	s := newDeployed(t, "REKAP_SUMMARIES_PARTITIONS=2").start("perekam", "perekap", "sink")
	s.sendLive(reading("1", "a", "08:00", 1), reading("2", "b", "08:00", 1), reading("3", "c", "08:00", 1), reading("4", "d", "08:00", 1))
	s.drain()
	other := testenv.Database(t)
	s.spawn("sink-database", "--db", other)
	s.spawn("sink-table", "--table", "staging", "--view", "staging_view")
	for _, role := range []string{"sink-database", "sink-table"} {
		s.processes[role].expectRefused("group connect-"+s.group, "--connector-name")
		s.forget(role)
	}
	if joins := strings.Count(s.processes["sink"].Stderr.String(), "taking partitions"); joins != 1 {
		t.Errorf("production's sink took partitions %d times", joins)
	}

	s.start("sink-second")
	s.processes["sink-second"].stop()
	s.processes["sink"].Kill()
	s.spawn("sink", "--db", other).awaitReady()
	awaitCell(t, other, `SELECT COUNT(*) FROM rangkuman`, "4")
}

func TestSummariesBehindAnOpenTransactionFailTheHistoryCheck(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		open := kafkatest.OpenTransaction(t, s.brokers, stream.Record{Topic: s.summaries, Value: []byte("{}")})
		s.sendLive(reading("1", "a", "08:00", 1))
		named := "open transaction at offset 0 of " + s.summaries
		s.awaitBooksRead(1)
		output := s.inspect("check", "--only", "history", "--sink-patience", "100ms").expectExit(1).Stdout.String()
		expectContains(t, output, "offsets behind", named)
		expectContains(t, s.inspect("replay", "--sink-patience", "100ms").expectExit(1).Stderr.String(), "the sink is")
		s.awaitWarning(named)

		open.Abort()
		s.expectChecks("", "--only", "history,replay")
	})
}

func (s *system) awaitBooksRead(read int64) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		books := s.status().Books
		return testenv.Unless(books != nil && books.Read == read, "the books are %v", books)
	})
}
