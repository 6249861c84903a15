package cli

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func testParser(t *testing.T) *kong.Kong {
	return newParser(t.Context(), &console{out: io.Discard, err: io.Discard}, func() { t.Error("the parser printed help") })
}

func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	var out, errs strings.Builder
	if exit := Run(t.Context(), args, nil, &out, &errs); exit != exitDone || errs.Len() > 0 {
		t.Fatalf("%s exited with %d: %s", args, exit, errs.String())
	}
	return out.String()
}

// examplesIn returns the arguments of each rekap command in the indented lines, pipelines included.
func examplesIn(help string) (examples [][]string) {
	for line := range strings.Lines(help) {
		line, _, _ = strings.Cut(line, " #")
		line, _, _ = strings.Cut(line, " >")
		for command := range strings.SplitSeq(line, "|") {
			if words := strings.Fields(command); strings.HasPrefix(line, "    ") && len(words) > 1 && words[0] == "rekap" {
				examples = append(examples, words[1:])
			}
		}
	}
	return examples
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, command := range testParser(t).Model.Leaves(true) {
		own := 0
		for _, args := range examplesIn(command.Detail) {
			parsed, err := testParser(t).Parse(args)
			if err != nil {
				t.Errorf("rekap %s: %v", strings.Join(args, " "), err)
			} else if parsed.Selected().Path() == command.Path() {
				own++
			}
		}
		if help := mustRun(t, append(strings.Fields(command.Path()), "--help")...); own == 0 || !strings.Contains(help, "    rekap ") {
			t.Errorf("the help of %s shows no example; give it a Help method", command.Path())
		}
	}
}

func TestVersion(t *testing.T) {
	t.Setenv("REKAP_VERSION", "1.2.3")
	if got := mustRun(t, "--version"); !strings.HasPrefix(got, "rekap ") || strings.Contains(got, "1.2.3") {
		t.Errorf("--version printed %q", got)
	}
	if got := mustRun(t, "completion", "bash"); got != completionScripts["bash"] {
		t.Errorf("with REKAP_VERSION set, a command printed %q", got)
	}
	version = "v9.8.7"
	defer func() { version = "" }()
	if got := mustRun(t, "--version"); !strings.HasPrefix(got, "rekap v9.8.7 (go") {
		t.Errorf("--version printed %q", got)
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"rekap su":                 "summaries",
		"rekap summaries --ev":     "--every",
		"rekap summaries --every ": "day month week",
		"rekap watch --format ":    "csv json table",
		"rekap completion ":        "bash fish zsh",
		"rekap import read":        "", // the shell goes on to file names
	} {
		t.Setenv("COMP_LINE", line)
		if got := strings.Join(slices.Sorted(strings.FieldsSeq(mustRun(t, "rekap", "", ""))), " "); got != want {
			t.Errorf("%q is completed by %q, want %q", line, got, want)
		}
	}
}

// One environment may serve every command, so a value that suits one flag must not be nonsense to another.
func TestFlagsThatShareAVariableTakeTheSameValues(t *testing.T) {
	kinds := map[string]string{}
	for _, command := range testParser(t).Model.Leaves(false) {
		for _, flag := range command.Flags {
			kind := strings.TrimLeft(flag.Target.Type().String(), "[]*")
			for _, variable := range flag.Envs {
				if other, shared := kinds[variable]; shared && other != kind {
					t.Errorf("%s is a %s for %s, and a %s elsewhere; give one flag an env tag", variable, kind, command.Path(), other)
				}
				kinds[variable] = kind
			}
		}
	}
}
