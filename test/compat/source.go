package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// sourceChanges compares what programs may import, which is pkg and proto.
func (t tree) sourceChanges() (_ []change, err error) {
	work, err := os.MkdirTemp("", "compat")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	released, current := filepath.Join(work, "released"), filepath.Join(work, "current")
	if err := errors.Join(unzip(t.path(releaseSource), released), t.copyPublicSource(current)); err != nil {
		return nil, err
	}
	ofGo, goErr := t.goChanges(released, current)
	ofProtos, protosErr := t.protoChanges(released)
	return slices.Concat(ofGo, ofProtos), errors.Join(goErr, protosErr)
}

func unzip(path, dir string) error {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	return os.CopyFS(dir, archive)
}

// copyPublicSource makes a module without the services, whose exported Go is for the command alone.
func (t tree) copyPublicSource(dir string) error {
	for _, name := range []string{"pkg", "proto"} {
		if err := os.CopyFS(filepath.Join(dir, name), os.DirFS(t.path(name))); err != nil {
			return err
		}
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(t.path(name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// output runs a program outside any Go workspace. It returns the output also if the program fails.
func output(dir, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.Command(program, args...)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), "GOWORK=off"), &stderr
	out, err := command.Output()
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; run scripts/tools", err)
	} else if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(program), strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

var (
	// apidiff writes "- ./pkg/client.(*Client).Drain: removed" and "- package MODULE/pkg/client: removed".
	goBreak = regexp.MustCompile(`^- (?:\./|package )([^ ,:]+)(?:,[^:]*)?: (.*)`)
	// A service may gain an RPC, although that adds a method to the interface of its generated client.
	addedRPC = regexp.MustCompile(`^- \./proto/\S+ServiceClient\.\w+: added\n`)
)

func (t tree) goChanges(released, current string) (changes []change, _ error) {
	module, err := output(released, "go", "list", "-m")
	if err != nil {
		return nil, err
	}
	module = strings.TrimSpace(module)
	exports := filepath.Join(released, "exports")
	if _, err := output(released, t.apidiff, "-m", "-w", exports, module); err != nil {
		return nil, err
	}
	report, err := output(current, t.apidiff, "-m", "-incompatible", exports, module)
	if err != nil {
		return nil, err
	}
	plainName := strings.NewReplacer(module+"/", "", "(*", "", ")", "")
	for line := range strings.Lines(report) {
		match := goBreak.FindStringSubmatch(line)
		if match == nil {
			return nil, fmt.Errorf("apidiff's report has a line of an unknown form: %q", line)
		}
		if !addedRPC.MatchString(line) {
			changes = append(changes, change{name: plainName.Replace(match[1]), detail: match[2]})
		}
	}
	return changes, nil
}

// buf exits with this status when it has findings.
const bufFindings = 100

// protoSubject finds the definition in a message of buf, such as `… field "3" with name "a" on message "B" was deleted.`
var protoSubject = regexp.MustCompile(`\b(?:message|enum|service|file) "([^"]+)"`)

func (t tree) protoChanges(released string) (changes []change, _ error) {
	report, err := output(t.root, t.buf, "breaking", "--against", released, "--error-format", "json")
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != bufFindings) {
		return nil, err
	}
	for line := range strings.Lines(report) {
		var finding struct{ Path, Type, Message string }
		if err := json.Unmarshal([]byte(line), &finding); err != nil || finding.Type == "COMPILE" {
			return nil, fmt.Errorf("buf cannot compare the protos: %s", line)
		}
		c := change{name: finding.Path, detail: finding.Message}
		if match := protoSubject.FindStringSubmatch(finding.Message); match != nil {
			c.name = match[1]
		}
		changes = append(changes, c)
	}
	return changes, nil
}
