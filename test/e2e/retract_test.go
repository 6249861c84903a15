package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func (s *system) command(args ...string) *process {
	s.t.Helper()
	return spawn(s.t, "", append(args, s.addrSetting())...)
}

func TestARetractionReachesEverythingAndItsEventsCountAgain(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		const glob = `*a[?\` // Redis finds a device's keys by a pattern
		events := []event.Event{reading("1", glob, "08:10", 1), reading("2", glob, "09:10", 2), reading("3", glob, "10:10", 3)}
		s.sendLive(append(events, reading("1", "x"+glob, "09:10", 9))...)
		s.kafka().Produce(s.keyless((stream.PartitionFor(glob, 3)+1)%3, reading("4", glob, "09:20", 4)))
		s.drain()
		row := func(hour, figures string) string { return glob + ",2020-01-01T" + hour + ":00:00Z," + figures + "\n" }
		first, other := row("08", "1,1.00,1.00,1.00"), "x"+row("09", "1,9.00,9.00,9.00")
		later := row("09", "2,3.00,2.00,4.00") + row("10", "1,3.00,3.00,3.00")
		d := newDashboard(t)
		testenv.Must(t, d.watch(s.client(), isLive))

		retract := []string{"retract", "--device", glob, "--format", "csv"}
		expectContains(t, s.command(append(retract, "--from", "2020-01-01T09:30", "--apply")...).expectExit(2).Stderr.String(),
			"--from lies inside a window of 60m", "2020-01-01T09:00:00Z or 2020-01-01T10:00:00Z")
		preview := s.command(append(retract, "--from", "2020-01-01T09:00")...).expectExit(0)
		expectText(t, preview.Stdout.String(), csvHeader+later)
		expectContains(t, preview.Stderr.String(), "2 windows with 3 events would go")
		expectContains(t, s.run("summaries", "--format", "csv"), row("10", "1,3.00,3.00,3.00"))

		s.run(append(retract, "--from", "2020-01-01T09:00", "--apply")...)
		expectText(t, s.run("summaries", "--format", "csv"), csvHeader+first+other)
		expectContains(t, s.run("latest", "--format", "csv"), strings.TrimSpace(first)+",2020-01-01T08:10:00Z,1\n")
		testenv.Must(t, d.watch(s.client(), isLive))
		expectText(t, d.String(), glob+"@09=0 "+glob+"@10=0 x"+glob+"@09=1")

		role := s.perekapRole()
		s.processes[role].Kill()
		s.start(role).sendLive(events...)
		s.expectSummaries(csvHeader + first + row("09", "1,2.00,2.00,2.00") + other + row("10", "1,3.00,3.00,3.00"))
		s.expectChecks("", "--only", "backlog,history,replay")
		expectContains(t, s.inspect("replay").expectExit(0).Stderr.String(), "0 of 4 windows differ")

		s.run(append(retract, "--apply")...)
		s.expectSummaries(csvHeader + other)
		for _, list := range []string{"devices", "latest"} {
			if lines := strings.Split(s.run(list, "--format", "csv"), "\n"); len(lines) != 3 || !strings.HasPrefix(lines[1], "x") {
				t.Errorf("%s has %q", list, lines)
			}
		}
		s.expectChecks("", "--only", "backlog,history,replay")
		page, err := s.client().Summaries.ListRetractions(t.Context(), &rekapv1.ListRetractionsRequest{PageSize: 1})
		testenv.Must(t, err)
		next, err := s.client().Summaries.ListRetractions(t.Context(), &rekapv1.ListRetractionsRequest{PageToken: page.GetNextPageToken()})
		testenv.Must(t, err)
		if a, b := page.GetRetractions(), next.GetRetractions(); len(a) != 1 || len(b) != 1 || a[0].GetWindowCount() != 2 || b[0].GetWindowCount() != 3 ||
			b[0].GetStartTime() != nil || time.Since(b[0].GetRetractTime().AsTime()) > testenv.Timeout {
			t.Errorf("the list is %v and %v", page, next)
		}
	})
}

func TestARetractionRemovesRowsThatAnEarlierSystemWrote(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("perekam", "perekap", "sink")
	for hour := range 3 {
		summary := event.Summary{Device: "old", WindowStart: time.Date(2020, 1, 1, 8+hour, 0, 0, 0, time.UTC), Count: 1}
		s.kafka().Produce(stream.Record{Topic: s.summaries, Key: []byte("old"), Value: summary.AppendFlatJSON(nil)})
	}
	s.drain()
	s.run("retract", "--device", "old", "--to", "2020-01-01T10:00", "--apply")
	s.expectSummaries(csvHeader + "old,2020-01-01T10:00:00Z,1,0.00,0.00,0.00\n")
	s.expectChecks("", "--only", "history")
}

func TestAnImportSaysWhenItsUndoWouldRemoveMore(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	importing := func(rows string) string {
		return spawn(t, "device,time,temp_c\n"+rows, "import", "-", "--wait", s.addrSetting()).expectExit(0).Stderr.String()
	}
	first := importing("it's,2020-01-01T08:10:00Z,1\n-b,2020-01-01T09:10:00Z,1\n")
	expectContains(t, first, `rekap retract --device=-b --device='it'\''s' --from 2020-01-01T08:00:00Z --to 2020-01-01T10:00:00Z --addr `+s.addressOf("up")+" --apply\n")
	if strings.Contains(first, "other event") {
		t.Errorf("the first import has no others beside it:\n%s", first)
	}
	// Under load, the import may run out of time for counting them.
	expectContains(t, importing("-b,2020-01-01T09:20:00Z,2\n"), "other event")
}
