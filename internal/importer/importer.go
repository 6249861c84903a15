// Package importer sends files to a running rekap: readings, once or as they grow, and the rows of any table.
package importer

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/internal/remote"
)

// Importer reads files, and reports each error as it comes to it.
type Importer struct {
	remote    *remote.Client
	files     *Files
	newBar    func(path string, totalBytes int64) ProgressBar
	following *following // nil without --follow
	sent      *sentRows  // nil unless the import waits

	covered     coverage
	unreadFiles int
	failed      bool
}

// ProgressBar shows how many of a file's bytes are read. Its errors are ignored, as it only draws.
type ProgressBar interface {
	Set64(bytes int64) error
	Clear() error
}

// New takes the function that starts each file's progress bar. A total of 0 is not known.
func New(r *remote.Client, files *Files, newBar func(path string, totalBytes int64) ProgressBar) *Importer {
	return &Importer{remote: r, files: files, newBar: newBar}
}

// Failed reports whether an error was printed for some row or file, after which the import went on.
func (im *Importer) Failed() bool { return im.failed }

// ReadAny reports whether any of the files could be opened.
func (im *Importer) ReadAny() bool { return im.unreadFiles < len(im.files.Paths) }

// open returns no reader if the file cannot be read, and an error only if the other files must not go on.
func (im *Importer) open(ctx context.Context, path string) (*readings.Reader, error) {
	reader, err := im.files.open(ctx, path)
	if err != nil {
		im.unreadFiles++
		return nil, im.fail(path, err)
	}
	im.sayNotes(path, reader)
	return reader, nil
}

// fail reports the error that ended the reading of a file. It returns an error if that ends the import.
func (im *Importer) fail(path string, err error) error {
	if refusal, ok := errors.AsType[*readings.Refusal](err); ok {
		return &Refused{Consequence: "The import stopped there.", Paths: im.files.Paths, ByPath: map[string]*readings.Refusal{path: refusal}}
	}
	if errors.Is(err, context.Canceled) {
		return interrupted(path)
	}
	im.remote.Say("%s: %v", path, err)
	im.failed = true
	return nil
}

// finish is fail for a reader that may have come to its end.
func (im *Importer) finish(path string, ended error) error {
	if ended == nil || errors.Is(ended, io.EOF) {
		return nil
	}
	return im.fail(path, ended)
}

func interrupted(path string) error {
	return fmt.Errorf("%s: the import was interrupted; running it again is safe", path)
}

func (im *Importer) sayNotes(path string, reader *readings.Reader) {
	for _, note := range reader.Notes() {
		im.remote.Say("%s: %s", path, note)
	}
}

// nextLine returns io.EOF at the end of the file. Any error is final.
func nextLine(reader *readings.Reader) (*Line, error) {
	row, err := reader.Next()
	return &Line{Row: row}, err
}

func (im *Importer) report(path string, l *Line) {
	if l.Err != nil {
		im.failed = true
		im.remote.Say("%s:%d: %v", path, l.Line, l.Err)
	} else if l.Warning != "" {
		im.remote.Say("%s: warning: %s", path, l.Warning)
	}
}

const linesShown = 10

// Preview passes on the good rows among the first of each file, and sends nothing.
func (im *Importer) Preview(ctx context.Context, visit func(path string, row readings.Row)) error {
	for _, path := range im.files.Paths {
		reader, err := im.open(ctx, path)
		for shown := 0; reader != nil && err == nil && shown < linesShown; shown++ {
			var l *Line
			l, err = nextLine(reader)
			im.report(path, l)
			if err == nil && l.Err == nil {
				visit(path, l.Row)
			}
		}
		if reader != nil {
			err = errors.Join(im.finish(path, err), reader.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
