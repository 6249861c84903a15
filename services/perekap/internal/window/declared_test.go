package window

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// parseJob adds the name and the input topic to a file in YAML's flow style.
func parseJob(t failer, yaml string) *summary.Job {
	t.Helper()
	if !strings.Contains(yaml, "in: {") {
		yaml = "in: {}, " + yaml
	}
	job, err := summary.File{}.Parse([]byte("{name: summaries, " + strings.Replace(yaml, "in: {", "in: {topic: events, ", 1) + "}"))
	must(t, err)
	return job
}

func newDeclaredFleet(t failer, yaml string, partitions int32) *fleet {
	f := newFleet(t, partitions, partitions)
	f.declare(yaml)
	return f
}

// declare restarts the tasks with a file.
func (f *fleet) declare(yaml string) {
	f.settings.Declare(parseJob(f.t, yaml), nil)
	for _, rig := range f.rigs {
		rig.Task = nil
		rig.Config.Shuffle.Heartbeat, rig.Config.Shuffle.Senders, rig.Config.Shuffle.Owners = f.settings.Heartbeat(), int32(len(f.rigs)), f.settings.Owners
	}
}

// sample tells a task where its partition stands, as the engine does with each heartbeat.
func (f *fleet) sample(partition int, at stream.Frontier) {
	rig := f.rigs[partition]
	if rig.Task == nil {
		must(f.t, rig.Open())
	}
	ends := map[int32]int64{}
	for i, other := range f.rigs {
		ends[int32(i)] = int64(len(other.Logs[InputEvents]))
	}
	rig.Task.AwaitFrontier(ends, at)
}

// lastRows returns what a table would hold: each result's value by its key.
func lastRows(outputs []stream.Record) map[string]string {
	rows := map[string]string{}
	for _, r := range outputs {
		if r.Topic == "summaries" && r.Value == nil {
			delete(rows, string(r.Key))
		} else if r.Topic == "summaries" {
			rows[string(r.Key)] = string(r.Value)
		}
	}
	return rows
}

// TestDeclaredScenarios runs testdata/declared/*.txt as TestScenarios does its own. In a value, @TIME stands for that time as a string.
//
//	job PARTITIONS YAML            starts afresh; the name and the input topic are added
//	change YAML                    restarts with another file
//	send VALUE [on=PARTITION] [key=KEY] [stamp=TIME] [HEADER=VALUE]
//	idle [PARTITION [COMPLETE]]    the origins, or one, are caught up; with a time, another job writes them and has got that far
//	once                           writes every window that has ended
//	now TIME, retract KEY [FROM TO], replay, books, explain, hold, keys
func TestDeclaredScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/declared/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("no scenarios", err)
	}
	for _, file := range files {
		for _, way := range []string{"cached", "restarted", "rebuilt"} {
			t.Run(filepath.Base(file)+"/"+way, func(t *testing.T) {
				text, err := os.ReadFile(file)
				must(t, err)
				s := &scenario{fleet: newFleet(t, 1, 1)}
				testenv.Transcript(t, string(text), func(line string) []string {
					s.disturb(way)
					command, rest, _ := strings.Cut(line, " ")
					return s.doDeclared(command, rest)
				})
			})
		}
	}
}

func (s *scenario) doDeclared(command, rest string) (effects []string) {
	switch args := strings.Fields(rest); command {
	case "job":
		s.fleet = newDeclaredFleet(s.t, strings.TrimPrefix(rest, args[0]), s.number(args[0]))
		for partition := range s.rigs {
			s.sample(partition, stream.Frontier{ArrivalMs: stream.BeforeAll, CompleteMs: stream.AfterAll})
		}
	case "change":
		s.declare(rest)
		if err := s.rigs[0].Open(); err != nil {
			refusal, _, _ := strings.Cut(err.Error(), ", which")
			return []string{refusal}
		}
	case "now":
		s.setNow(s.time(args[0]))
		return nil
	case "send":
		s.appendValue(args)
	case "idle":
		at := stream.Frontier{ArrivalMs: s.rigs[0].Now.UnixMilli(), CompleteMs: stream.AfterAll}
		if len(args) > 1 {
			at.CompleteMs = s.time(args[1]).UnixMilli()
		}
		for partition := range s.rigs {
			if len(args) == 0 || args[0] == fmt.Sprint(partition) {
				s.sample(partition, at)
			}
		}
	case "once":
		for _, r := range s.settings.CloseCommands(s.rigs[0].Now) {
			s.rigs[r.Partition].Append(InputRepartition, r)
		}
	case "retract":
		r := stream.Retraction{Key: args[0]}
		if len(args) > 1 {
			r.From, r.To = new(s.time(args[1])), new(s.time(args[2]))
		}
		s.rigs[s.settings.Owner(r.Key)].Append(InputRepartition, r.Record("repartition", 0))
	case "replay":
		before := len(s.outputs())
		findings, recounted := s.audit(make([]int64, len(s.rigs)))
		s.mend(slices.DeleteFunc(findings, func(f Finding) bool { return !f.StateDiffers }), recounted)
		return s.describeOutputs(s.outputs()[before:])
	default:
		return s.show(command)
	}
	return s.describeOutputs(s.run())
}

func (s *scenario) appendValue(args []string) {
	r, partition := stream.Record{TimeMs: s.rigs[0].Now.UnixMilli()}, int32(0)
	if before, after, hasTime := strings.Cut(args[0], "@"); hasTime {
		end := strings.IndexAny(after, ",}")
		args[0] = fmt.Sprintf("%s%q%s", before, summary.FormatTime(s.time(after[:end])), after[end:])
	}
	if args[0] != "tombstone" {
		r.Value = []byte(args[0])
	}
	for _, option := range args[1:] {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "on":
			partition = s.number(value)
		case "key":
			r.Key = []byte(value)
		case "stamp":
			r.TimeMs = s.time(value).UnixMilli()
		default:
			r.Headers = append(r.Headers, stream.Header{Key: "rekap-" + name, Value: []byte(cmp.Or(value, "true"))})
		}
	}
	s.rigs[partition].Append(InputEvents, r)
}

var shortenRow = strings.NewReplacer(`"window_start":`, "from ", `"window_end":`, "to ", "2026-11-07T", "", ":00Z", "", `"`, "", "{", "", "}", "", ",", " ")

func (s *scenario) describeOutputs(outputs []stream.Record) (effects []string) {
	for _, r := range outputs {
		switch reason, _ := r.Header(stream.HeaderReason); {
		case r.Topic == "set-aside" && string(reason) == stream.ReasonInvalid:
			detail, _ := r.Header(stream.HeaderDetail)
			cause, _, _ := strings.Cut(string(detail), ";")
			effects = append(effects, "invalid: "+cause)
		case r.Topic == "set-aside":
			effects = append(effects, string(reason))
		case r.Topic == "summaries" && r.Value == nil:
			effects = append(effects, strings.TrimSpace("removed "+shortenRow.Replace(string(r.Key))))
		case r.Topic == "summaries":
			effects = append(effects, shortenRow.Replace(string(r.Value)))
		}
	}
	return effects
}

func (s *scenario) show(what string) []string {
	switch s.run(); what {
	case "books":
		b := s.books()
		maps.DeleteFunc(b.SetAside, func(_ string, count int64) bool { return count == 0 })
		return []string{fmt.Sprintf("read %d, counted %d, duplicate %d, filtered %d, %v", b.Read, b.Counted, b.Duplicate, b.Filtered, b.SetAside)}
	case "explain":
		var sum Evidence
		for _, ledger := range s.ledgers() {
			sum.Add(ledger.Evidence)
		}
		return s.settings.Explain(&sum)
	case "hold":
		checkpoint, err := s.rigs[0].Checkpoint()
		must(s.t, err)
		return []string{shortenRow.Replace(formatMs(checkpoint.Hold.FromMs))}
	case "keys":
		kinds := map[string]int{}
		for key := range s.state() {
			if groupKeyIn(key) != "" {
				kinds[key[:1]]++
			}
		}
		return []string{fmt.Sprint(kinds)}
	default:
		s.t.Fatal("no such command: ", what)
		return nil
	}
}
