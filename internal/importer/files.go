package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/rekap/rekap/internal/importer/readings"
)

// Files are those of one import, with its flags for reading them.
type Files struct {
	// A path of "-" means Stdin.
	Paths   []string
	Stdin   io.Reader
	Options readings.Options

	// only is what Check opened, if there is one file. Of several, each is opened again in its turn, which bounds the memory.
	only *opened
}

// Refused means that some files need flags.
type Refused struct {
	// Consequence says how far the import got.
	Consequence string
	// Paths are the files that a corrected command must read, and ByPath has those that were refused.
	Paths  []string
	ByPath map[string]*readings.Refusal
}

func (r *Refused) Error() string { return "some files need flags. " + r.Consequence }

type opened struct {
	reader *readings.Reader
	err    error
}

func (f *Files) open(ctx context.Context, path string) (*readings.Reader, error) {
	if kept := f.only; kept != nil {
		f.only = nil
		return kept.reader, kept.err
	}
	return openUntil(ctx, func() (*readings.Reader, error) { return readings.Open(path, f.Stdin, f.Options) })
}

// openUntil lets a stop come through while opening waits for a pipe, or reads all of a file.
func openUntil[R any](ctx context.Context, open func() (*R, error)) (*R, error) {
	var reader *R
	done := make(chan error, 1)
	go func() {
		var err error
		reader, err = open()
		done <- err
	}()
	select {
	case err := <-done:
		return reader, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Check reads the regular files, and fails with one refusal if any of them needs a flag. Their other errors are left for their turn.
func (f *Files) Check(ctx context.Context) error {
	refusals := map[string]*readings.Refusal{}
	folders := FolderByName{}
	for _, path := range f.Paths {
		if info, err := os.Stat(path); path == "-" || err != nil || !info.Mode().IsRegular() {
			continue
		}
		reader, err := f.open(ctx, path)
		if ctx.Err() != nil {
			return interrupted(path)
		}
		refusal, isRefused := errors.AsType[*readings.Refusal](err)
		if clash := folders.Add(path); clash != nil && f.Options.DeviceFromName {
			if !isRefused {
				refusal, isRefused = &readings.Refusal{Example: new(f.Options)}, true
			}
			refusal.Reasons = append(refusal.Reasons, clash.Error())
		}
		switch {
		case isRefused:
			refusals[path] = refusal
		case len(f.Paths) == 1:
			f.only = &opened{reader, err}
			return nil
		}
		if reader != nil {
			_ = reader.Close() // closing a file that was only read loses nothing
		}
	}
	if len(refusals) > 0 {
		return &Refused{Consequence: "Nothing was sent.", Paths: f.Paths, ByPath: refusals}
	}
	return nil
}

// FolderByName finds the files that --device-from-name would make one device, though they lie in different folders.
type FolderByName map[string]string

// Add fails for a file whose name an earlier one has in another folder.
func (folders FolderByName) Add(path string) error {
	name, folder := readings.Stem(path), filepath.Dir(path)
	if other, isKnown := folders[name]; isKnown && other != folder {
		return fmt.Errorf("a file in %s has the same name, so --device-from-name would make both the device %q; give each folder's files a --device", other, name)
	}
	folders[name] = folder
	return nil
}
