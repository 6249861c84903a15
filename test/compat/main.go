// Compat compares the commands, the exported Go and the protos with those of the pinned release,
// and fails on a break that CHANGELOG.md does not name. Run it at the repository's root, after scripts/tools:
//
//	go run ./test/compat
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/cli"
)

// scripts/pin-release writes these, so the check needs no git history.
const (
	releaseName     = "test/compat/release/name"
	releaseCommands = "test/compat/release/commands.jsonl"
	releaseSource   = "test/compat/release/source.zip"
)

// change is a break: something that a program written for the release may rely on is gone or different.
type change struct {
	// name is what the changelog must say.
	name   string
	detail string
}

// tree is what is compared with the release that it has pinned.
type tree struct {
	root    string
	grammar *kong.Application
	// apidiff and buf are the paths of those programs.
	apidiff, buf string
}

func main() {
	list := flag.Bool("list", false, "print this tree's commands and flags, for scripts/pin-release")
	flag.Parse()
	if err := run(*list); err != nil {
		fmt.Fprintln(os.Stderr, "compat:", err)
		os.Exit(1)
	}
}

func run(list bool) error {
	if list {
		return writeUsages(os.Stdout, usagesOf(cli.Grammar()))
	}
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	bin := filepath.Join(root, "bin")
	return tree{root: root, grammar: cli.Grammar(), apidiff: filepath.Join(bin, "apidiff"), buf: filepath.Join(bin, "buf")}.check(os.Stdout)
}

func (t tree) path(name string) string { return filepath.Join(t.root, name) }

// check prints each break that the changelog does not name, and fails if there is one.
func (t tree) check(out io.Writer) error {
	pinned, err := os.ReadFile(t.path(releaseName))
	if err != nil {
		return fmt.Errorf("%w; run this at the repository's root", err)
	}
	release := strings.TrimSpace(string(pinned))
	changelog, changelogErr := os.ReadFile(t.path("CHANGELOG.md"))
	ofCommands, commandsErr := t.commandChanges()
	ofSource, sourceErr := t.sourceChanges()
	if err := errors.Join(changelogErr, commandsErr, sourceErr); err != nil {
		return err
	}
	changes, notes, unnamed := slices.Concat(ofCommands, ofSource), breakingNotes(string(changelog), release), 0
	for _, c := range changes {
		if !notes.name(c.name) {
			fmt.Fprintf(out, "`%s`: %s\n", c.name, c.detail)
			unnamed++
		}
	}
	if unnamed > 0 {
		return fmt.Errorf("CHANGELOG.md does not name the %d above, of %d breaks since %s; undo each, or give its name in backticks "+
			"under %q, with the upgrade step", unnamed, len(changes), release, breakingHeading)
	}
	fmt.Fprintf(out, "breaks since %s: %d, and CHANGELOG.md names each\n", release, len(changes))
	return nil
}
