package cli

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/importer"
	"github.com/rekap/rekap/internal/importer/readings"
)

// explainRefusal prints every reason of an importer.Refused, and the commands that would read all the files. Files that
// need the same flags share a command. Other errors pass unchanged. Args is the command line, without the program's name.
func (c *console) explainRefusal(err error, files *importer.Files, args []string) error {
	refused, ok := errors.AsType[*importer.Refused](err)
	if !ok {
		return err
	}
	given, isComplete := files.Options, true
	var codes []string
	for _, path := range refused.Paths {
		refusal := refused.ByPath[path]
		if refusal == nil {
			continue
		}
		for _, reason := range refusal.Reasons {
			c.say("%s: %s", path, reason)
		}
		isComplete = isComplete && refusal.Example != nil
		if refusal.Example != nil && refusal.Example.IgnoreValues != given.IgnoreValues {
			codes = append(codes, strings.Split(refusal.Example.IgnoreValues, ",")...)
		}
	}
	if !isComplete {
		c.say("%s", refused.Consequence)
		return errReported
	}
	folders, namesClash := importer.FolderByName{}, false
	for _, path := range refused.Paths {
		namesClash = folders.Add(path) != nil || namesClash
	}
	var commands []string
	pathsOf, optionsOf := map[string][]string{}, map[string]*readings.Options{}
	for _, path := range refused.Paths {
		options := exampleFor(given, refused, path, namesClash)
		if codes != nil {
			options.IgnoreValues = strings.Join(withoutRepeats(codes), ",")
		}
		key := commandLine(nil, &options, nil)
		if pathsOf[key] == nil {
			commands = append(commands, key)
		}
		pathsOf[key], optionsOf[key] = append(pathsOf[key], path), &options
	}
	c.say("%s The values that are added here are examples. Correct them, and run:", refused.Consequence)
	for _, key := range commands {
		others := slices.DeleteFunc(slices.Clone(refused.Paths), func(path string) bool { return slices.Contains(pathsOf[key], path) })
		c.say("  %s", commandLine(args, optionsOf[key], others))
	}
	return errReported
}

// exampleFor names the devices of several files so that no two are merged.
func exampleFor(given readings.Options, refused *importer.Refused, path string, namesClash bool) readings.Options {
	options := given
	if refusal := refused.ByPath[path]; refusal != nil {
		options = *refusal.Example
	}
	isNamedHere := options.Device != given.Device && options.Device == readings.Stem(path)
	switch {
	case namesClash && (isNamedHere || options.DeviceFromName):
		folder, _ := filepath.Abs(filepath.Dir(path)) // without it the name is shorter, which will do for an example
		options.Device, options.DeviceFromName = filepath.Base(folder)+"-"+readings.Stem(path), false
	case isNamedHere && len(refused.Paths) > 1:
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
