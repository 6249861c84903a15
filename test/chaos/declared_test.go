package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// One perekap runs three declared jobs on clicks. These have neither keys nor ids, so each crosses a shuffle, and nothing but the commits keeps it from counting twice.
const (
	clicksTopic                          = "clicks"
	hoppingJob, sessionsJob, finalJob    = "hopping", "sessions", "final"
	clickWindowMs, clickAdvanceMs, gapMs = 4000, 2000, 1000
)

var declaredJobs = map[string]string{
	hoppingJob:  fmt.Sprintf("window: %dms, advance: %dms", clickWindowMs, clickAdvanceMs),
	sessionsJob: fmt.Sprintf("session: %dms", gapMs),
	finalJob:    fmt.Sprintf("window: %dms, emit: final, grace: 2s", clickWindowMs),
}

type click struct {
	user           string
	timeMs, amount int64
}

// declaredOutputs is what the comparisons have read of those jobs.
type declaredOutputs struct {
	// rows are by job and key, and finals are all that the final job has written.
	rows   map[string]map[string]string
	finals []string
	// late are the clicks that it has set aside.
	late []click
}

func (s *system) writeDeclaredJobs() (setting string) {
	var files []string
	for name, windows := range declaredJobs {
		files = append(files, filepath.Join(s.t.TempDir(), name+".yaml"))
		testenv.Must(s.t, os.WriteFile(files[len(files)-1], fmt.Appendf(nil,
			"{name: %s, in: {topic: %s, time: at}, group_by: {user: user}, %s, measures: {n: count(), total: sum(amount)}}", name, clicksTopic, windows), 0o600))
	}
	return "REKAP_SUMMARY=" + strings.Join(files, ",")
}

// sendClicks dates some in the past, so that sessions merge and move their starts.
func (l *load) sendClicks(int64) {
	random := l.clicker.random
	var records []stream.Record
	for range 4 {
		c := click{fmt.Sprint("u", random.IntN(8)), time.Now().UnixMilli() - random.Int64N(1500), random.Int64N(1_000_000)}
		records, l.clicks = append(records, stream.Record{
			Topic: clicksTopic, Partition: random.Int32N(3), Value: fmt.Appendf(nil, `{"user":%q,"at":%d,"amount":%d}`, c.user, c.timeMs, c.amount),
		}), append(l.clicks, c)
	}
	if err := l.clicker.producer.Write(records); l.system.t.Context().Err() == nil {
		testenv.Must(l.system.t, err)
	}
}

// expectedClickRows gives "user start count total" for each window or session.
func expectedClickRows(job string, clicks []click) (rows []string) {
	groups := map[click][]click{}
	sessions := map[string]struct{ first, last int64 }{}
	for _, c := range slices.SortedFunc(slices.Values(clicks), func(a, b click) int { return int(a.timeMs - b.timeMs) }) {
		starts := []int64{c.timeMs / clickWindowMs * clickWindowMs}
		switch session := sessions[c.user]; job {
		case hoppingJob:
			starts = []int64{c.timeMs / clickAdvanceMs * clickAdvanceMs, c.timeMs/clickAdvanceMs*clickAdvanceMs - clickAdvanceMs}
		case sessionsJob:
			if c.timeMs-session.last > gapMs {
				session.first = c.timeMs
			}
			session.last = c.timeMs
			sessions[c.user], starts = session, []int64{session.first}
		}
		for _, start := range starts {
			groups[click{user: c.user, timeMs: start}] = append(groups[click{user: c.user, timeMs: start}], c)
		}
	}
	for group, members := range groups {
		var total int64
		for _, c := range members {
			total += c.amount
		}
		rows = append(rows, fmt.Sprint(group.user, " ", group.timeMs, len(members), total))
	}
	return rows
}

func (s *system) observeDeclared() {
	o := &s.declared
	for name := range declaredJobs {
		await(s.t, func() error {
			return s.services["declared"].instances[0].client.DrainJob(s.t.Context(), "perekap", name, callTimeout)
		})
		if o.rows[name] == nil {
			o.rows[name] = map[string]string{}
		}
		for _, r := range s.readOn(name) {
			value := gjson.ParseBytes(r.Value)
			row := fmt.Sprint(value.Get("user").Str, " ", value.Get("window_start").Time().UnixMilli(), value.Get("n").Int(), value.Get("total").Int())
			if o.rows[name][string(r.Key)] = row; r.Value == nil {
				delete(o.rows[name], string(r.Key))
			} else if name == finalJob {
				o.finals = append(o.finals, row)
			}
		}
	}
	for _, r := range s.readOn(finalJob + "-rekap-set-aside") {
		value := gjson.ParseBytes(r.Value)
		o.late = append(o.late, click{value.Get("user").Str, value.Get("at").Int(), value.Get("amount").Int()})
	}
}

// compareDeclared asks of the final job only that what it has written is right and there once, unless isOver.
func (s *system) compareDeclared(isOver bool) (found []string) {
	s.observeDeclared()
	o, clicks := &s.declared, s.load.clicks
	for _, name := range []string{hoppingJob, sessionsJob} {
		found = append(found, differences(name, slices.Collect(maps.Values(o.rows[name])), expectedClickRows(name, clicks))...)
	}
	onTime := slices.DeleteFunc(slices.Clone(clicks), func(c click) bool { return slices.Contains(o.late, c) })
	for _, difference := range differences(finalJob, o.finals, expectedClickRows(finalJob, onTime)) {
		if isOver || !strings.Contains(difference, "missing") {
			found = append(found, difference)
		}
	}
	if len(onTime)+len(o.late) != len(clicks) || len(o.late) > len(onTime) {
		found = append(found, fmt.Sprintf("final: %d of %d clicks are set aside, in %d records", len(clicks)-len(onTime), len(clicks), len(o.late)))
	}
	return found
}

// awaitFinalResults needs the load paused, and no further click.
func (s *system) awaitFinalResults() {
	await(s.t, func() error {
		found := s.compareDeclared(true)
		return testenv.Unless(len(found) == 0, "%q", found[:min(len(found), 10)])
	})
	s.t.Logf("%d clicks in %d hopping windows, %d sessions and %d final results; %d came after theirs",
		len(s.load.clicks), len(s.declared.rows[hoppingJob]), len(s.declared.rows[sessionsJob]), len(s.declared.finals), len(s.declared.late))
}

// killThenFreeze leaves the frozen instance's partitions to another, and then lets it wake as a zombie.
func killThenFreeze(s *system, name string, random *rand.Rand) {
	kill(s, name, random)
	service := s.services[name]
	service.awaitHealth()
	frozen := service.instances[0]
	frozen.Signal(syscall.SIGSTOP)
	heir := service.add()
	await(s.t, func() error {
		return testenv.Unless(strings.Count(heir.Stderr.String(), "taking partitions") >= len(declaredJobs), "not every job is taken over")
	})
	frozen.Signal(syscall.SIGCONT)
	service.awaitHealth()
	service.remove(random.IntN(2))
}
