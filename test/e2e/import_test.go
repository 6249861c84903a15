package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// Each NAME.expect has the flags, and below them the summaries of the file NAME.
func TestAwkwardExportsGiveTheirSummaries(t *testing.T) {
	t.Parallel()
	said := map[string]struct {
		exit int
		text string
	}{"clock-unset": {1, "clock-unset.csv:3: "}, "conflict": {0, "lines 3 and 4"}}
	files, _ := filepath.Glob("testdata/imports/*")
	if len(files) == 0 {
		t.Fatal("no files")
	}
	for _, file := range files {
		stem := strings.TrimSuffix(file, filepath.Ext(file))
		if filepath.Ext(file) == ".expect" {
			continue
		}
		t.Run(filepath.Base(stem), func(t *testing.T) {
			t.Parallel()
			flags, want, _ := strings.Cut(strings.TrimPrefix(readFile(t, stem+".expect"), "flags:"), "\n")
			path, _ := filepath.Abs(file)
			expected := said[filepath.Base(stem)]
			up := newEmbedded(t).spawn("up", append(strings.Fields(flags), path, "--once", "--format", "csv")...).expectExit(expected.exit)
			expectText(t, up.Stdout.String(), want)
			expectContains(t, up.Stderr.String(), expected.text)
		})
	}
}

// suggested returns the commands that a refusal gives, without the program's name.
func suggested(p *process) (commands [][]string) {
	for _, match := range regexp.MustCompile(`(?m)^  rekap (.*)$`).FindAllStringSubmatch(p.Stderr.String(), -1) {
		commands = append(commands, strings.Fields(match[1]))
	}
	if len(commands) == 0 {
		p.t.Fatalf("no command is suggested in:\n%s", p.Stderr.String())
	}
	return commands
}

func TestARefusalSendsNothingAndItsCommandWorks(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	open := writeFile(t, "fridge.csv", "time,temp\n01/02/20 08:05,4\n01/02/20 08:05,4\n01/02/20 08:05,7\n01/02/20 08:06,-127\n")
	refused := spawn(t, "", "import", exampleFile, open, "--wait", s.addrSetting()).expectExit(1)
	expectContains(t, refused.Stderr.String(), "Nothing was sent", "--tz", "--unit", "--device", "--day-first", "--repeats", "--ignore-values")
	s.expectSummaries(csvHeader)

	for range 2 {
		for _, command := range suggested(refused) {
			s.run(command...)
		}
		expectContains(t, s.run("summaries", "--device", "fridge", "--format", "csv"), ":00Z,3,5.00,4.00,7.00\n")
	}
	s.expectBooks(22, 10, 12, 0, 0)
}

func TestUpAssumesNoZoneUnitOrDevice(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t)
	up := s.spawn("up", writeFile(t, "fridge.csv", "time,temp\n2020-01-01 08:10,38.6\n"), "--once").expectExit(1)
	expectContains(t, strings.Join(suggested(up)[0], " "), "--device fridge", "--tz ", "--unit c")
	expectText(t, s.spawn("up", "--once", "--format", "csv").expectExit(0).Stdout.String(), csvHeader)
}

func TestFilesOfOneNameInTwoFoldersAreNotOneDevice(t *testing.T) {
	t.Parallel()
	s, root := newEmbedded(t).start("up"), t.TempDir()
	args := []string{"import", "--wait", "--device-from-name", s.addrSetting()}
	for folder, value := range map[string]string{"freezer": "-18", "kitchen": "21"} {
		testenv.Must(t, os.Mkdir(filepath.Join(root, folder), 0o700))
		args = append(args, filepath.Join(root, folder, "export.csv"))
		appendTo(t, args[len(args)-1], "time,temp_c\n2020-01-01T08:10:00Z,"+value+"\n")
	}
	for _, command := range suggested(spawn(t, "", args...).expectExit(1)) {
		s.run(command...)
	}
	s.expectSummaries(csvHeader + "freezer-export,2020-01-01T08:00:00Z,1,-18.00,-18.00,-18.00\nkitchen-export,2020-01-01T08:00:00Z,1,21.00,21.00,21.00\n")
}

func TestAPipeStopsAtTheRowThatNeedsAFlag(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	const rows = "device,time,temp_c\na,2020-01-01T08:00:00Z,4\na,2020-01-01T08:01:00Z,9999\na,2020-01-01T08:02:00Z,6\n"
	expectContains(t, spawn(t, rows, "import", "-", s.addrSetting()).expectExit(1).Stderr.String(), "line 3", "--ignore-values 9999")
	s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,1,4.00,4.00,4.00\n")
}

func TestAFileCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	const envelope = `{"event_id":"1","occurred_at":"2020-01-01T08:05:00Z","data":{"id_perangkat":"a","suhu_c":24.5}}` + "\n"
	for _, content := range []string{
		"device,time,\x1b[2Jtemp_c\na,2020-01-01T08:00Z,\x1b]0;x\a\na,\x9b1m,1\na,2020-01-01T08:00Z,1\n",
		"\x1b[2J,\u202eb\n2020-01-01,1\n",
		envelope + strings.Replace(envelope, "24.5", "\"\u009b2J\"", 1),
	} {
		said := spawn(t, content, "import", "-", "--dry-run").expectExit(1).Stderr.String()
		if said == "" || strings.ContainsAny(said, "\x1b\a\u009b\u202e") {
			t.Errorf("%q gave %q", content, said)
		}
	}
}
