package window

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

// TestScenarios runs testdata/*.txt, in which each command is followed by its
// effects on lines that start with ">". Times are on 2026-11-07 unless they are
// whole, or start with a number of days to add, as in 7d09:00.
//
//	now TIME                          sets the wall clock, which stamps records
//	live|held|keyless ID DEVICE TIME TEMPERATURE [on=PARTITION] [stamp=TIME]
//	                                  sends an event, or one for each id in FIRST..LAST
//	distinct ID DEVICE …              sends it as a retry of a conflict does
//	stored ID DEVICE …                puts it in the log, for a state that is loaded
//	load FILE                         replaces the state: each line is a key and a value, in hex
//	raw TEXT                          puts any text on partition 0
//	partitions OWNERS TOTAL           comes first, if at all; the default is 1 1
//	replay                            compares with the log, and repairs
//	retract DEVICE [FROM TO]
//	late amend, valid MIN..MAX, restart, books, latest DEVICE, wrong-clocks, keys
//
// Each runs three ways, which must not differ: with everything cached, with a
// restart before each command, and with the state rebuilt before each command.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("no scenarios", err)
	}
	for _, file := range files {
		for _, way := range []string{"cached", "restarted", "rebuilt"} {
			t.Run(filepath.Base(file)+"/"+way, func(t *testing.T) { runScenario(t, file, way) })
		}
	}
}

func runScenario(t *testing.T, file, way string) {
	text, err := os.ReadFile(file)
	must(t, err)
	s := &scenario{fleet: newFleet(t, 1, 1)}
	testenv.Transcript(t, string(text), func(line string) []string {
		s.disturb(way)
		return s.do(strings.Fields(line))
	})
}

func (f *fleet) disturb(way string) {
	for _, rig := range f.rigs {
		if way == "rebuilt" {
			rig.EmptyStore()
		}
		if way != "cached" {
			rig.Task = nil
		}
	}
}

type scenario struct{ *fleet }

func (s *scenario) do(words []string) (effects []string) {
	switch command, args := words[0], words[1:]; command {
	case "partitions":
		s.fleet = newFleet(s.t, s.number(args[0]), s.number(args[1]))
	case "now":
		s.setNow(s.time(args[0]))
	case "late", "restart":
		s.settings.AmendLate = s.settings.AmendLate || command == "late"
		for _, rig := range s.rigs {
			rig.Task = nil
		}
	case "valid":
		must(s.t, s.settings.Valid.UnmarshalText([]byte(args[0])))
	case "live", "held", "keyless", "distinct", "stored":
		return s.sendEvents(command, args)
	case "load":
		s.load(args[0])
	case "replay":
		return s.replay()
	case "retract":
		return s.retractNow(args)
	case "raw":
		return s.send(0, stream.Record{Key: []byte("key"), Value: []byte(strings.Join(args, " ")), TimeMs: s.rigs[0].Now.UnixMilli()})
	case "books":
		s.run()
		b := s.books()
		effects = append(effects, fmt.Sprintf("read %d, counted %d, duplicate %d, invalid %d, late %d, retired %d, conflict %d",
			b.Read, b.Counted, b.Duplicate, b.SetAside[stream.ReasonInvalid], b.SetAside[stream.ReasonLate], b.SetAside[stream.ReasonRetired], b.SetAside[stream.ReasonConflict]))
	case "latest":
		key := ListedKey(args[0])
		heard, err := s.settings.ReadHeard(key, s.rigs[s.settings.Owner(args[0])].Journal.State()[key])
		must(s.t, err)
		effects = append(effects, describe(heard.Latest))
	case "wrong-clocks":
		for _, c := range slices.Concat(s.ledgers()[0].FastClocks, s.ledgers()[0].JumpedClocks) {
			effects = append(effects, fmt.Sprintf("%s: %d, the last by %s", c.Key, c.Events, time.Duration(c.LeadMs)*time.Millisecond))
		}
	case "keys":
		kinds := map[byte]int{}
		for key := range s.unembedded(s.rigs[0].Journal.State()) {
			kinds[key[0]]++
		}
		effects = append(effects, fmt.Sprintf("%d devices, %d windows, %d bitmaps", kinds[keyStatePrefix], kinds[windowPrefix], kinds[retiredPrefix]))
	default:
		s.t.Fatal("unknown command ", command)
	}
	return effects
}

func (s *scenario) load(file string) {
	text, err := os.ReadFile(filepath.Join("testdata", file))
	must(s.t, err)
	commit := new(task.Commit)
	for line := range strings.Lines(string(text)) {
		var change state.Change
		_, err := fmt.Sscanf(line, "%x %x", &change.Key, &change.Value)
		must(s.t, err)
		commit.Changes = append(commit.Changes, change)
	}
	s.rigs[0].Journal.Commits = []*task.Commit{commit}
}

func (s *scenario) replay() (effects []string) {
	findings, recounted := s.audit(make([]int64, len(s.rigs)))
	rows := lastSummaries(s.t, s.outputs())
	var differing []Finding
	for _, f := range findings {
		row := lastSummaries(s.t, []stream.Record{f.Correction})
		logged, err := event.ParseSummary(f.Correction.Text())
		must(s.t, err)
		if !f.Checkable {
			effects = append(effects, shorten("not checkable: "+f.Log.Key+" "+f.Log.Start.Format(time.RFC3339)))
		} else if f.StateDiffers || f.State.Events == 0 && row[windowName(logged)] != rows[windowName(logged)] {
			differing, effects = append(differing, f), append(effects, describe(logged))
		}
	}
	s.mend(differing, recounted)
	slices.Sort(effects)
	return effects
}

func (s *scenario) retractNow(args []string) (effects []string) {
	var span stream.Span
	if len(args) > 1 {
		span = stream.Span{From: new(s.time(args[1])), To: new(s.time(args[2]))}
	}
	s.run()
	s.retract(args[0], span)
	for _, r := range s.run() {
		if done := r.Retraction(); done != nil {
			effects = append(effects, fmt.Sprint(done.Windows, " windows"))
			continue
		}
		summary, err := event.ParseSummary(r.Text())
		if named, _ := r.RetractedSpan(); err != nil || summary.Count != 0 || named.String() != span.String() {
			s.t.Fatal("a retraction has written ", r)
		}
		effects = append(effects, shorten("removed "+windowName(summary)))
	}
	return effects
}

// sendEvents returns the effects of the last.
func (s *scenario) sendEvents(kind string, args []string) (effects []string) {
	first, last, isRange := strings.Cut(args[0], "..")
	if !isRange {
		return s.sendEvent(kind, args)
	}
	for id := s.number(first); id <= s.number(last); id++ {
		effects = s.sendEvent(kind, append([]string{fmt.Sprint(id)}, args[1:]...))
	}
	return effects
}

func (s *scenario) sendEvent(kind string, args []string) []string {
	r := stream.Record{Key: []byte(args[1]), TimeMs: s.rigs[0].Now.UnixMilli(), Value: fmt.Appendf(nil,
		`{"event_id":%q,"occurred_at":%q,"data":{"id_perangkat":%q,"suhu_c":%s}}`, args[0], s.time(args[2]).Format(time.RFC3339Nano), args[1], args[3])}
	switch kind {
	case "held", "stored":
		r.Headers = []stream.Header{{Key: stream.HeaderHeldBack}}
	case "distinct":
		e, err := event.Parse(r.Text())
		must(s.t, err)
		e.ID = e.DistinctID()
		r = heldBackRecord(e, s.rigs[0].Now)
	case "keyless":
		r.Key = nil
	}
	partition := s.settings.Owner(args[1])
	for _, option := range args[4:] {
		if name, value, _ := strings.Cut(option, "="); name == "on" {
			partition = s.number(value)
		} else {
			r.TimeMs = s.time(value).UnixMilli()
		}
	}
	if kind == "stored" {
		s.rigs[partition].Append(InputEvents, r)
		return nil
	}
	return s.send(partition, r)
}

func (s *scenario) send(partition int32, sent stream.Record) (effects []string) {
	duplicates := s.books().Duplicate
	s.rigs[partition].Append(InputEvents, sent)
	for _, r := range s.run() {
		if r.Topic == s.settings.SummaryTopic {
			summary, err := event.ParseSummary(r.Text())
			if must(s.t, err); string(r.Key) != summary.Device {
				s.t.Fatal("a summary has the key ", string(r.Key))
			}
			effects = append(effects, describe(summary))
			continue
		}
		carried, _ := shuffle.Unbundle(nil, &r)
		copied, log := carried[0], s.rigs[partition].Logs[InputEvents]
		if len(carried) != 1 || copied.Origin() != log[len(log)-1].Origin() || copied.Text() != sent.Text() || string(copied.Key) != string(sent.Key) {
			s.t.Fatal(fmt.Sprintf("the copy on %s is not the original with its origin: %+v", r.Topic, r))
		}
		if reason, ok := r.Header(stream.HeaderReason); ok {
			detail, _ := r.Header(stream.HeaderDetail)
			effects = append(effects, shorten(fmt.Sprintf("%s: %s", reason, detail)))
		} else {
			effects = append(effects, fmt.Sprint("forwarded to ", r.Partition))
		}
	}
	if s.books().Duplicate > duplicates {
		effects = append(effects, "duplicate")
	}
	return effects
}

func describe(s event.Summary) string {
	return shorten(fmt.Sprintf("%s %s: count %d, mean %s, min %s, max %s",
		s.Device, s.WindowStart.Format(time.RFC3339), s.Count, s.Mean.Fixed(), s.Min.Fixed(), s.Max.Fixed()))
}

var shorten = strings.NewReplacer("2026-11-07T", "", ":00Z", "").Replace

func (s *scenario) number(text string) int32 {
	n, err := strconv.Atoi(text)
	must(s.t, err)
	return int32(n)
}

func (s *scenario) time(text string) time.Time {
	date := day
	if days, clock, ok := strings.Cut(text, "d"); ok {
		date, text = day.AddDate(0, 0, int(s.number(days))), clock
	}
	if len(text) == len("08:00") {
		text += ":00"
	}
	if !strings.Contains(text, "T") {
		text = date.Format(time.DateOnly) + "T" + text + "Z"
	}
	at, err := time.Parse(time.RFC3339, text)
	must(s.t, err)
	return at
}
