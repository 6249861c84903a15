package cli

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/testing/testenv"
)

var rewrite = flag.Bool("rewrite", false, "write the flags into docs/reference/configuration.md")

// flagTables lists each flag of the services once, under the services that take it.
func flagTables(model *kong.Application) string {
	services := []string{"perekam", "perekap", "sink", "joiner"}
	takers, flags := map[string][]string{}, []*kong.Flag(nil)
	for _, command := range model.Leaves(true) {
		for _, f := range command.Flags {
			if !slices.Contains(services, command.Name) {
				continue
			}
			if takers[f.Name] == nil {
				flags = append(flags, f)
			}
			takers[f.Name] = append(takers[f.Name], command.Name)
		}
	}
	var headings []string
	rows := map[string]string{}
	for _, f := range flags {
		heading, initial := strings.Join(takers[f.Name], " and "), ""
		if len(takers[f.Name]) == len(services) {
			heading = "Every service"
			if f.Group != nil {
				heading += ": " + strings.ToLower(f.Group.Title)
			}
		}
		if rows[heading] == "" {
			headings = append(headings, heading)
		}
		if f.Default != "" {
			initial = "`" + f.Default + "`"
		} else if strings.HasPrefix(f.PlaceHolder, "127.") {
			initial = "`" + f.PlaceHolder + "`"
		}
		rows[heading] += fmt.Sprintf("| `--%s` | %s | %s |\n", f.Name, initial, f.Help)
	}
	var tables strings.Builder
	for _, heading := range headings {
		fmt.Fprintf(&tables, "\n## %s\n\n| flag | default | meaning |\n|---|---|---|\n%s", heading, rows[heading])
	}
	return tables.String()
}

func TestTheManualHasEveryFlagOfTheServices(t *testing.T) {
	path := testenv.Path("docs/reference/configuration.md")
	page, err := os.ReadFile(path)
	testenv.Must(t, err)
	introduction, _, _ := strings.Cut(string(page), "\n## ")
	want := introduction + flagTables(testParser(t).Model)
	if *rewrite {
		testenv.Must(t, os.WriteFile(path, []byte(want), 0o600))
	} else if string(page) != want {
		t.Error("docs/reference/configuration.md is stale; run go test ./internal/cli -run Manual -rewrite")
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(testenv.Path("docs/*/*.md"))
	testenv.Must(t, errors.Join(err, testenv.Unless(len(pages) > 0, "the manual has moved")))
	contents, err := os.ReadFile(testenv.Path("docs/README.md"))
	testenv.Must(t, err)
	for _, page := range pages {
		if name, _ := filepath.Rel(testenv.Path("docs"), page); !strings.Contains(string(contents), "("+name+")") {
			t.Errorf("docs/README.md does not list %s", name)
		}
	}
	link, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`[^a-z0-9 _-]`)
	hasHeading := func(path, anchor string) bool {
		text, _ := os.ReadFile(path)
		return slices.ContainsFunc(strings.Split(strings.ToLower(string(text)), "\n"), func(line string) bool {
			return strings.HasPrefix(line, "#") && strings.ReplaceAll(strings.TrimSpace(punctuation.ReplaceAllString(line, "")), " ", "-") == anchor
		})
	}
	for _, page := range append(pages, testenv.Path("README.md"), testenv.Path("CHANGELOG.md"), testenv.Path("docs/README.md")) {
		text, err := os.ReadFile(page)
		testenv.Must(t, err)
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !hasHeading(target, anchor) {
				t.Errorf("%s: %s leads nowhere", filepath.Base(page), match[0])
			}
		}
	}
}
