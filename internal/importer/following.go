package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2/maybe"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/rekap/rekap/internal/importer/follow"
	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/internal/importer/readings/table"
	"github.com/rekap/rekap/internal/remote"
)

// followers is one `import --follow`.
type followers struct {
	remote    *remote.Client
	files     *Files
	data      string
	addresses []string
	group     *errgroup.Group
	failed    atomic.Bool
}

// Follow sends the files and the matches of patterns as they grow, until ctx ends or one of them cannot be followed.
// It keeps its positions in the data folder, apart for each list of addresses. See Importer.Failed for its result.
func Follow(ctx context.Context, r *remote.Client, files *Files, data string, addresses []string) (failed bool, err error) {
	f := &followers{remote: r, files: files, data: data, addresses: addresses}
	f.group, ctx = errgroup.WithContext(ctx)
	var patterns []string
	names := &matches{followers: f, folders: FolderByName{}, known: map[string]*match{}}
	for _, path := range files.Paths {
		if isPattern(path) {
			patterns = append(patterns, path)
		} else if err := names.folders.Add(path); err != nil && files.Options.DeviceFromName {
			return false, fmt.Errorf("%s: %w", path, err)
		}
	}
	for _, path := range files.Paths {
		if !slices.Contains(patterns, path) {
			f.group.Go(func() error { return f.follow(ctx, path, 0) })
		}
	}
	if len(patterns) > 0 {
		f.group.Go(func() error { return names.watch(ctx, patterns) })
	}
	err = f.group.Wait()
	return f.failed.Load(), err
}

// noBar is for a followed file, which has no end.
type noBar struct{}

func (noBar) Set64(int64) error { return nil }
func (noBar) Clear() error      { return nil }

// follow returns nil at a stop, and once the file has been still for as long as idle, unless that is 0.
func (f *followers) follow(ctx context.Context, path string, idle time.Duration) error {
	im := New(f.remote.WaitingForever(), f.files, func(string, int64) ProgressBar { return noBar{} })
	im.following = &following{positionPath: f.positionPath(path)}
	from, err := im.following.load(&f.files.Options)
	if err == nil {
		file := follow.File{
			FS: os.DirFS(filepath.Dir(path)), Name: filepath.Base(path), Idle: idle,
			Notify: func(notice string) { im.remote.Say("%s: %s", path, notice) },
		}
		im.remote.Say("%s: following, with its position in %s; stop with Ctrl-C", path, im.following.positionPath)
		err = file.Follow(ctx, from, func(pass *follow.Pass) error { return im.sendPass(ctx, path, pass) })
	}
	if im.failed {
		f.failed.Store(true)
	}
	if refusal, ok := errors.AsType[*readings.Refusal](err); ok && ctx.Err() == nil {
		return f.refuse(path, refusal)
	}
	if ctx.Err() != nil || errors.Is(err, follow.ErrIdle) {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}

// refuse gives the command for all the files and patterns, as one position folder serves them all.
func (f *followers) refuse(path string, refusal *readings.Refusal) error {
	if example := refusal.Example; example != nil && example.Device != f.files.Options.Device && !slices.Equal(f.files.Paths, []string{path}) {
		example.Device, example.DeviceFromName = "", example.DeviceColumn == ""
	}
	return &Refused{
		Consequence: "The import stopped there, and will go on from there.",
		Paths:       []string{path}, ByPath: map[string]*readings.Refusal{path: refusal},
	}
}

func (f *followers) positionPath(path string) string {
	absolute, _ := filepath.Abs(path) // without a working directory, the file cannot be opened either
	// Another rekap has had none of the file, so it has a position of its own.
	key := xxh3.HashString(strings.Join(append(slices.Sorted(slices.Values(f.addresses)), absolute), "\x00"))
	return filepath.Join(f.data, "positions", fmt.Sprintf("%.40s-%016x.json", filepath.Base(absolute), key))
}

// following is the pass that an importer reads, and the file in which its position is kept.
type following struct {
	pass         *follow.Pass
	positionPath string
	note         positionNote
}

// positionNote is what a restart needs beside the position.
type positionNote struct {
	// Head is that of the last file that had one.
	Head *table.Head `json:"head,omitempty"`
	// RepeatsCount says that the lines up to the position were sent with --repeats count.
	RepeatsCount bool `json:"repeats_count,omitempty"`
}

func (f *following) load(options *readings.Options) (position follow.Position, err error) {
	if err := os.MkdirAll(filepath.Dir(f.positionPath), 0o700); err != nil {
		return position, fmt.Errorf("cannot keep a position; choose another folder with --data: %w", err)
	}
	encoded, err := os.ReadFile(f.positionPath)
	if err == nil {
		position, err = follow.DecodePosition(encoded)
	}
	if err == nil && position.Note != "" {
		err = json.Unmarshal([]byte(position.Note), &f.note)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return position, fmt.Errorf("%w; delete %s to read the file from its start, which is safe", err, f.positionPath)
	}
	if options.Repeats == "count" && !f.note.RepeatsCount {
		position = position.Rewound() // the equal rows above the position have counted once so far
	}
	f.note.RepeatsCount = options.Repeats == "count"
	return position, nil
}

func (im *Importer) sendPass(ctx context.Context, path string, pass *follow.Pass) error {
	im.following.pass = pass
	reminder := time.AfterFunc(3*time.Second, func() {
		im.remote.Say("%s: waiting for rows that settle how to read it; `rekap import --dry-run` says what is missing", path)
	})
	reader, err := readings.Follow(path, pass, im.files.Options, readings.CarriedHead{Earlier: im.following.note.Head, Keep: im.following.keepHead})
	reminder.Stop()
	if errors.Is(err, table.ErrNoRows) && pass.Ended() { // the file was rotated away before its first row; the next may have rows
		im.failed = im.failed || !errors.Is(err, table.ErrEmpty)
		im.remote.Say("%s: %v", path, err)
		return nil
	}
	if err != nil {
		return err
	}
	im.sayNotes(path, reader)
	ended, err := im.sendFile(ctx, path, reader)
	if err != nil || errors.Is(ended, io.EOF) {
		return err
	}
	return ended
}

// unsent leaves out the lines that an earlier run has dealt with.
func (f *following) unsent(batch []*Line) []*Line {
	return slices.DeleteFunc(batch, func(l *Line) bool { return !f.pass.Take(l.Line) })
}

// keepHead stores the head at once unless a batch is sure to follow.
func (f *following) keepHead(head table.Head, hasRows bool) error {
	f.note.Head = &head
	if hasRows && !f.pass.IsResumed() {
		return nil
	}
	return f.keepPosition()
}

// keepPosition is for when all the lines that were taken are stored.
func (f *following) keepPosition() error {
	note, _ := json.Marshal(f.note) // strings always marshal
	position := f.pass.Position()
	position.Note = string(note)
	if err := maybe.WriteFile(f.positionPath, position.Encode(), 0o600); err != nil {
		return fmt.Errorf("cannot keep the position; make room, or choose another folder with --data: %w", err)
	}
	return nil
}
