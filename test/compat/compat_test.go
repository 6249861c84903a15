package main

import (
	"archive/zip"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/testing/testenv"
)

type releasedCommands struct {
	Up struct {
		Files  []string `arg:"" optional:""`
		Grace  string   `default:"5m"`
		Unit   string   `placeholder:"c|f|k"`
		Device string   `help:"Device (default: the file's name)."`
		HTTP   string   `placeholder:"127.0.0.1:7080" help:"Address (default: that one, or any port)."`
		Late   string   `default:"amend" enum:"amend,set-aside"`
		Join   []string
		Once   bool
		Store  string
		Group  string
		Data   string
		Table  string
		Quiet  bool `short:"q"`
	} `cmd:""`
	Watch struct{ Follow bool } `cmd:""`
	Aside struct {
		List struct{} `cmd:"" default:"1"`
	} `cmd:""`
	Status struct{} `cmd:""`
}

type brokenCommands struct {
	Up struct {
		Files  string `arg:"" optional:""`
		Grace  string `default:"1m"`
		Unit   string `placeholder:"c|f"`
		Device string `help:"Device."`
		HTTP   string `placeholder:"127.0.0.1:8080" help:"Address (default: that one, or any port)."`
		Late   string `default:"amend" enum:"amend"`
		Join   string
		Once   string
		Group  string `env:"REKAP_JOB"`
		Data   string `required:""`
		Table  string `default:"" enum:",a"`
		Quiet  bool
		Zone   string `required:""`
	} `cmd:""`
	Aside struct {
		List struct{} `cmd:""`
	} `cmd:""`
	Status struct {
		Name string `arg:""`
	} `cmd:""`
}

type grownCommands struct {
	Released releasedCommands `embed:""`
	Verbose  bool
	Clear    struct {
		Reason string `required:""`
	} `cmd:""`
}

const (
	eventGo  = "pkg/event/event.go"
	clientGo = "proto/v1/api.go"
	apiProto = "proto/v1/api.proto"
	serverGo = "services/sink/sink.go"
)

var releasedFiles = map[string]string{
	"go.mod":   "module example.com/rekap\n\ngo 1.26\n",
	"go.sum":   "",
	"buf.yaml": "version: v2\nmodules:\n  - path: proto\nbreaking:\n  use: [FILE]\n",
	eventGo: `package event
type Event struct{ ID string }
func (*Event) Check() {}
func Parse(string) {}
`,
	"pkg/client/client.go": "package client\n",
	clientGo:               "package v1\ntype Reading struct{ Device string }\ntype IngestServiceClient interface{ Record() }\n",
	apiProto: `syntax = "proto3";
package v1;
message Reading { string device = 1; }
service IngestService { rpc Record(Reading) returns (Reading); }
`,
	serverGo: "package sink\nfunc New() {}\n",
}

func grammarOf(commands any) *kong.Application {
	return kong.Must(commands, kong.Name("rekap"), kong.DefaultEnvars("REKAP")).Model
}

func (t tree) write(test *testing.T, name, content string) {
	testenv.Must(test, os.MkdirAll(filepath.Dir(t.path(name)), 0o700))
	testenv.Must(test, os.WriteFile(t.path(name), []byte(content), 0o600))
}

// pinnedTree returns a small project that is the same as its release.
func pinnedTree(t *testing.T) tree {
	project := tree{root: t.TempDir(), grammar: grammarOf(new(releasedCommands)), apidiff: testenv.Program(t, "apidiff"), buf: testenv.Program(t, "buf")}
	for name, content := range releasedFiles {
		project.write(t, name, content)
	}
	public := tree{root: t.TempDir()}
	testenv.Must(t, project.copyPublicSource(public.root))
	public.write(t, "buf.yaml", releasedFiles["buf.yaml"])
	var source, commands strings.Builder
	archive := zip.NewWriter(&source)
	testenv.Must(t, errors.Join(archive.AddFS(os.DirFS(public.root)), archive.Close(), writeUsages(&commands, usagesOf(project.grammar))))
	for name, content := range map[string]string{releaseName: "v1.0\n", releaseSource: source.String(), releaseCommands: commands.String(), "CHANGELOG.md": ""} {
		project.write(t, name, content)
	}
	return project
}

// edit takes pairs of old and new text.
func (t tree) edit(test *testing.T, name string, pairs ...string) {
	t.write(test, name, strings.NewReplacer(pairs...).Replace(releasedFiles[name]))
}

// unnamed runs the check with a changelog that lists some names, and returns those that it still asks for.
func (t tree) unnamed(test *testing.T, named ...string) []string {
	test.Helper()
	changelog := "## Unreleased\n\n" + breakingHeading + "\n\n"
	for _, name := range named {
		changelog += "- `" + name + "` has changed.\n"
	}
	t.write(test, "CHANGELOG.md", changelog)
	var out strings.Builder
	err := t.check(&out)
	names := map[string]bool{}
	for _, match := range codeSpan.FindAllStringSubmatch(out.String(), -1) {
		names[match[1]] = true
	}
	if (err != nil) != (len(names) > 0) {
		test.Fatalf("the check ended with %v, and printed:\n%s", err, &out)
	}
	return slices.Sorted(maps.Keys(names))
}

func TestABreakFailsUntilTheChangelogNamesIt(t *testing.T) {
	testenv.SkipIfShort(t)
	for kind, c := range map[string]struct {
		change func(*testing.T, *tree)
		names  []string
	}{
		"commands, flags, variables and defaults": {
			func(_ *testing.T, project *tree) { project.grammar = grammarOf(new(brokenCommands)) },
			[]string{
				"--data", "--device", "--grace", "--http", "--join", "--late", "--once", "--store", "--table", "--unit", "--zone", "-q",
				"REKAP_GROUP", "rekap aside", "rekap status", "rekap up", "rekap watch",
			},
		},
		"exported Go": {
			func(t *testing.T, project *tree) {
				project.edit(t, eventGo, "ID string", "ID int", "Check()", "check()", "Parse(string)", "Parse([]byte)")
				project.edit(t, clientGo, "Device", "Sensor", "Record()", "")
				testenv.Must(t, os.RemoveAll(project.path("pkg/client")))
			},
			[]string{
				"pkg/client", "pkg/event.Event.Check", "pkg/event.Event.ID", "pkg/event.Parse",
				"proto/v1.IngestServiceClient.Record", "proto/v1.Reading.Device",
			},
		},
		"protos": {
			func(t *testing.T, project *tree) {
				project.edit(t, apiProto, "device = 1", "device = 2", "rpc Record", "rpc Send", "package v1;", `package v1; option go_package = "other";`)
			},
			[]string{"IngestService", "Reading", apiProto},
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			project := pinnedTree(t)
			c.change(t, &project)
			for _, named := range []int{0, len(c.names) - 1, len(c.names)} {
				if got, want := project.unnamed(t, c.names[:named]...), c.names[named:]; !slices.Equal(got, want) {
					t.Errorf("with %d named, the check asks for %q, want %q", named, got, want)
				}
			}
		})
	}
}

func TestAdditionsAndChangesToTheServicesAreNoBreaks(t *testing.T) {
	t.Parallel()
	project := pinnedTree(t)
	project.grammar = grammarOf(new(grownCommands))
	project.edit(t, eventGo, "ID string", "ID, Device string")
	project.edit(t, clientGo, "Record()", "Record(); Clear()")
	project.edit(t, apiProto, "= 1;", "= 1; string id = 2;", "(Reading); }", "(Reading); rpc Clear(Reading) returns (Reading); }")
	project.edit(t, serverGo, "New()", "Open()")
	if names := project.unnamed(t); len(names) > 0 {
		t.Errorf("the check asks for %q", names)
	}
}

func TestSourceThatCannotBeComparedFailsTheCheck(t *testing.T) {
	for _, name := range []string{eventGo, apiProto} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			project := pinnedTree(t)
			project.edit(t, name, "string", "unknown")
			project.write(t, "CHANGELOG.md", breakingHeading+"\n`"+name+"`")
			if err := project.check(t.Output()); err == nil || !strings.Contains(err.Error(), "unknown") {
				t.Errorf("the check ended with %v", err)
			}
		})
	}
}

func TestOnlyBreakingChangesSinceTheReleaseNameABreak(t *testing.T) {
	changelog := strings.ReplaceAll(`# Changelog
## Unreleased
'--outside'
### Breaking changes
- Pass 'rekap import --unit=c' or 'REKAP_TZ=UTC', and not --bare. 'rekap set-aside
  retry' is gone.
'''sh
# a comment
rekap up --in-block
'''
#### Joins
- '--grace-period'
### Fixes
- '--fixed'
## v1.1
### Breaking changes
- '--between'
## 'v1.0' (January)
### Breaking changes
- '--earlier'
`, "'", "`")
	notes := breakingNotes(changelog, "v1.0")
	for name, want := range map[string]bool{
		"--unit": true, "REKAP_TZ": true, "rekap set-aside retry": true, "--grace-period": true, "--between": true,
		"--outside": false, "--bare": false, "--in-block": false, "--grace": false, "--fixed": false, "--earlier": false, "rekap import": false,
	} {
		if got := notes.name(name); got != want {
			t.Errorf("%s is named: %t, want %t", name, got, want)
		}
	}
}

func TestThePinnedReleaseHasStoredSamples(t *testing.T) {
	name, err := os.ReadFile(testenv.Path(releaseName))
	testenv.Must(t, err)
	if _, err := os.Stat(testenv.Path("test/e2e/testdata/stored/" + strings.TrimSpace(string(name)) + ".zip")); err != nil {
		t.Errorf("%v; run scripts/stored-samples", err)
	}
}
