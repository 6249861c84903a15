package app

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/joiner"
	"github.com/rekap/rekap/services/perekam"
	"github.com/rekap/rekap/services/sink"
)

const maxFolderFiles = 1000

// WrongFile is a file of the folder that is left out.
type WrongFile struct {
	Path  string
	Cause error
}

// cause is without the path, with which most errors start.
func (w WrongFile) cause() string { return strings.TrimPrefix(w.Cause.Error(), w.Path+": ") }

func (w WrongFile) Error() string { return w.Path + ": " + w.cause() }

// addFolder takes .yaml and .yml for summaries and joins, and .json and .properties for connectors.
func (j *Jobs) addFolder(f JobFiles) error {
	entries, err := os.ReadDir(f.Folder)
	if err != nil {
		return fmt.Errorf("%w; name a folder of job files", err)
	}
	found := 0
	for _, entry := range entries {
		path := filepath.Join(f.Folder, entry.Name())
		// Editors and Kubernetes keep hidden files beside the real ones.
		if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		switch strings.ToLower(filepath.Ext(path)) {
		case ".yaml", ".yml":
			err = j.addYAML(path, f.Prefix)
		case ".json", ".properties":
			err = j.addConnector(path)
		default:
			continue
		}
		if found++; found > maxFolderFiles {
			return fmt.Errorf("%s has over %d job files; share them among several processes", f.Folder, maxFolderFiles)
		}
		if err != nil {
			j.Wrong = append(j.Wrong, WrongFile{path, err})
		}
	}
	if found == 0 && !f.Sensors {
		return fmt.Errorf("%s has no file that ends in .yaml, .yml, .json or .properties; folders within it are not searched", f.Folder)
	}
	return nil
}

func (j *Jobs) addYAML(path, prefix string) error {
	file := summary.File{Path: path, Prefix: prefix}
	if text, _, _ := file.ReadText(); settings.HasKey(text, "left", "right") { // the error comes again below
		return j.addJoin(joiner.File{Path: path, Prefix: prefix}, true)
	}
	return j.addSummary(file, true)
}

func (j *Jobs) addConnector(path string) error {
	connector, err := connect.ReadFile(path)
	if err != nil {
		return err
	}
	if !slices.Contains(slices.Concat(sink.Classes(), perekam.Classes()), connector.Class()) {
		return fmt.Errorf("connector.class: no service runs %.200q, only %s and %s", connector.Class(), sink.Classes()[0], perekam.Classes()[0])
	}
	connector.Isolated = true
	j.Connectors = append(j.Connectors, connector)
	return nil
}

// WrongFiles returns one error for all that are left out, or nil.
func (j *Jobs) WrongFiles() (err error) {
	for _, wrong := range j.Wrong {
		err = errors.Join(err, wrong)
	}
	return err
}
