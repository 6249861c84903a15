package testenv

import (
	"slices"
	"strings"
	"testing"
)

// Transcript runs a scenario: commands, each followed by the effects that it must
// have on lines that start with "> ". Blank lines and those with "#" are skipped.
func Transcript(t testing.TB, text string, do func(command string) (effects []string)) {
	t.Helper()
	lines := strings.Split(text+"\n", "\n")
	for i, line := range lines {
		if line == "" || line[0] == '#' || line[0] == '>' {
			continue
		}
		var want []string
		for j := i + 1; strings.HasPrefix(lines[j], "> "); j++ {
			want = append(want, lines[j][2:])
		}
		if got := do(line); !slices.Equal(got, want) {
			t.Fatalf("line %d: %s\n got: %s\nwant: %s", i+1, line, strings.Join(got, "\n      "), strings.Join(want, "\n      "))
		}
	}
}
