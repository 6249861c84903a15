package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/importer/readings"
)

// fileSet is the files of one command, with its flags for reading them.
type fileSet struct {
	*console
	paths   []string
	options readings.Options
	// args is the command line, without the program's name.
	args []string
	// only is what check opened, if there is one file. Of several, each is opened again in its turn, which bounds the memory.
	only *opened
}

type opened struct {
	reader *readings.Reader
	err    error
}

func (f *fileSet) open(ctx context.Context, path string) (*readings.Reader, error) {
	if kept := f.only; kept != nil {
		f.only = nil
		return kept.reader, kept.err
	}
	// Opening waits for a pipe and reads all of a file, and a stop must not wait for either.
	done := make(chan opened, 1)
	go func() {
		reader, err := readings.Open(path, f.in, f.options)
		done <- opened{reader, err}
	}()
	select {
	case result := <-done:
		return result.reader, result.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// check reads the regular files, and fails with one refusal if any of them needs a flag. Their other faults are left for their turn.
func (f *fileSet) check(ctx context.Context) error {
	refusals := map[string]*readings.Refusal{}
	folders := folderByName{}
	for _, path := range f.paths {
		if info, err := os.Stat(path); path == "-" || err != nil || !info.Mode().IsRegular() {
			continue
		}
		reader, err := f.open(ctx, path)
		if ctx.Err() != nil {
			return interrupted(path)
		}
		refusal, isRefused := errors.AsType[*readings.Refusal](err)
		if clash := folders.add(path); clash != nil && f.options.DeviceFromName {
			if !isRefused {
				refusal, isRefused = &readings.Refusal{Example: new(f.options)}, true
			}
			refusal.Reasons = append(refusal.Reasons, clash.Error())
		}
		switch {
		case isRefused:
			refusals[path] = refusal
		case len(f.paths) == 1:
			f.only = &opened{reader, err}
			return nil
		}
		if reader != nil {
			_ = reader.Close() // it was only read
		}
	}
	if len(refusals) > 0 {
		return f.refuse("Nothing was sent.", refusals)
	}
	return nil
}

// folderByName finds the files that --device-from-name would make one device, though they lie in different folders.
type folderByName map[string]string

func (folders folderByName) add(path string) error {
	name, folder := readings.Stem(path), filepath.Dir(path)
	if other, isKnown := folders[name]; isKnown && other != folder {
		return fmt.Errorf("a file in %s has the same name, so --device-from-name would make both the device %q; give each folder's files a --device", other, name)
	}
	folders[name] = folder
	return nil
}

// refuse prints every reason, and the commands that would read all the files. Files that need the same flags share a command.
func (f *fileSet) refuse(consequence string, refusals map[string]*readings.Refusal) error {
	isComplete := true
	var codes []string
	for _, path := range f.paths {
		refusal := refusals[path]
		if refusal == nil {
			continue
		}
		for _, reason := range refusal.Reasons {
			f.say("%s: %s", path, reason)
		}
		isComplete = isComplete && refusal.Example != nil
		if refusal.Example != nil && refusal.Example.IgnoreValues != f.options.IgnoreValues {
			codes = append(codes, strings.Split(refusal.Example.IgnoreValues, ",")...)
		}
	}
	if !isComplete {
		f.say("%s", consequence)
		return errReported
	}
	folders, namesClash := folderByName{}, false
	for _, path := range f.paths {
		namesClash = folders.add(path) != nil || namesClash
	}
	var commands []string
	pathsOf, optionsOf := map[string][]string{}, map[string]*readings.Options{}
	for _, path := range f.paths {
		options := f.exampleFor(path, refusals[path], namesClash)
		if codes != nil {
			options.IgnoreValues = strings.Join(withoutRepeats(codes), ",")
		}
		key := commandLine(nil, &options, nil)
		if pathsOf[key] == nil {
			commands = append(commands, key)
		}
		pathsOf[key], optionsOf[key] = append(pathsOf[key], path), &options
	}
	f.say("%s The values that are added here are examples. Correct them, and run:", consequence)
	for _, key := range commands {
		others := slices.DeleteFunc(slices.Clone(f.paths), func(path string) bool { return slices.Contains(pathsOf[key], path) })
		f.say("  %s", commandLine(f.args, optionsOf[key], others))
	}
	return errReported
}

// exampleFor names the devices of several files so that no two are merged.
func (f *fileSet) exampleFor(path string, refusal *readings.Refusal, namesClash bool) readings.Options {
	options := f.options
	if refusal != nil {
		options = *refusal.Example
	}
	isNamedHere := options.Device != f.options.Device && options.Device == readings.Stem(path)
	switch {
	case namesClash && (isNamedHere || options.DeviceFromName):
		folder, _ := filepath.Abs(filepath.Dir(path)) // without it the name is shorter, which will do for an example
		options.Device, options.DeviceFromName = filepath.Base(folder)+"-"+readings.Stem(path), false
	case isNamedHere && len(f.paths) > 1:
		options.Device, options.DeviceFromName = "", true
	}
	return options
}

func withoutRepeats(items []string) (kept []string) {
	for _, item := range items {
		if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}
