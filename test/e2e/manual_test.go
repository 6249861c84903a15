package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

var (
	// A block that follows a line ending in "`NAME`:" is that file.
	fencedBlock = regexp.MustCompile("(?s)(?:`([\\w-]+\\.(?:yaml|csv))`:\n\n)?```(\\w+)\n(.*?)```")
	rekapPrompt = regexp.MustCompile(`(?m)^\$ (?:go run \./cmd/)?rekap (.*)\n((?:[^$].*\n)*)`)
)

// Each page's commands run in turn, in one folder. Their results must be shown whole, and any other line must be among their messages.
func TestThePagesOnDeclaredSummariesShowWhatRekapPrints(t *testing.T) {
	t.Parallel()
	testenv.SkipIfShort(t)
	for page, least := range map[string]int{"README.md": 2, "docs/guides/summaries.md": 6, "docs/reference/summary-files.md": 3} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			reader := &pageReader{t: t, folder: t.TempDir(), address: testenv.FreeAddress(t)}
			testenv.Must(t, os.Symlink(testenv.Path("examples"), filepath.Join(reader.folder, "examples")))
			for _, block := range fencedBlock.FindAllStringSubmatch(strings.ReplaceAll(readFile(t, testenv.Path(page)), "\\\n", ""), -1) {
				if name := block[1]; name != "" {
					testenv.Must(t, os.WriteFile(filepath.Join(reader.folder, name), []byte(block[3]), 0o600))
				}
				for _, command := range rekapPrompt.FindAllStringSubmatch(block[3], -1) {
					reader.run(strings.Fields(command[1]), command[2])
				}
			}
			if reader.commands < least {
				t.Errorf("only %d commands were found", reader.commands)
			}
		})
	}
}

type pageReader struct {
	t               *testing.T
	folder, address string
	serving         *process
	commands        int
}

func (r *pageReader) run(args []string, shown string) {
	t, isUp := r.t, args[0] == "up"
	if r.commands++; isUp && r.serving != nil {
		r.serving.stop()
		r.serving = nil
	}
	p := spawn(t, "", append(args, "PWD="+r.folder, "REKAP_LISTEN="+r.address, "REKAP_ADDR="+r.address, "REKAP_HTTP=127.0.0.1:0", "REKAP_KAFKA_LISTEN=127.0.0.1:0", "REKAP_DATA=data")...)
	if isUp && !slices.Contains(args, "--once") {
		r.serving = p.awaitReady()
	} else {
		p.AwaitExit()
	}
	before, after, isShown := strings.Cut(shown, p.Stdout.String())
	if !isShown {
		t.Fatalf("rekap %s printed\n%s%s\nand the page has\n%s", args, p.Stdout.String(), p.Stderr.String(), shown)
	}
	expectContains(t, p.Stderr.String(), slices.Collect(strings.Lines(before+after))...)
}
