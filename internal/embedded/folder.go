// Package embedded gives one process its own broker and database in a folder,
// and the way to commit that is safe on that broker.
package embedded

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/rekap/rekap/internal/embedded/folder"
)

var dataFolder = folder.Kind{
	Name: "data folder", Flag: "--data", Format: "rekap data folder, format 2",
	IfTaken:    "send it files with `rekap import`, stop it",
	Migrations: map[string]func(string) error{"rekap data folder, format 1": makePrivate},
}

// makePrivate leaves the folder itself, and what else is in it, since it may be any of the user's.
func makePrivate(path string) error {
	for _, pattern := range []string{"kafka", "spool", "positions", "state.db*", "rangkuman_suhu.db*", "running", "lock", "format", "last-commit", "losses.txt"} {
		names, _ := fs.Glob(os.DirFS(path), pattern) // the patterns are valid
		for _, name := range names {
			info, err := os.Stat(filepath.Join(path, name))
			if err == nil {
				err = os.Chmod(filepath.Join(path, name), info.Mode().Perm()&0o700)
			}
			if err != nil && !errors.Is(err, fs.ErrPermission) { // only a file's owner can change that
				return err
			}
		}
	}
	return nil
}

// A disk with less room than this counts as full. It is the size of the largest batch that a topic takes by default.
const roomBytes = 1 << 20

// Folder is a data folder that this process has to itself.
type Folder struct {
	path    string
	log     *slog.Logger
	release func() error
	losses  *folder.Losses
	// closedCleanly means that the broker saved everything when it last stopped.
	closedCleanly bool
	broker        *Broker // nil until it is started
}

// OpenFolder creates the folder if need be, and locks it.
func OpenFolder(path string, log *slog.Logger) (*Folder, error) {
	release, err := dataFolder.Claim(path)
	if err != nil {
		return nil, err
	}
	f := &Folder{path: path, log: log, release: release, losses: folder.NewLosses(path, log)}
	// The broker writes that file last, and removes it when it starts. One that had no groups writes none, and is recovered for nothing.
	f.closedCleanly = !exists(runningMark(path)) && exists(filepath.Join(f.brokerDir(), "session_state.json"))
	if err := f.forgetBrokerAddress(); err != nil {
		return nil, errors.Join(dataFolder.Explain(path, err), release())
	}
	return f, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (f *Folder) brokerDir() string { return filepath.Join(f.path, "kafka") }

// Broker returns nil unless one has been started.
func (f *Folder) Broker() *Broker { return f.broker }

// CheckRoom fails if a data folder, which another process may hold, is on a full disk.
func CheckRoom(path string) error {
	if err := dataFolder.Disk(path, roomBytes, slog.New(slog.DiscardHandler)).Probe(); folder.IsNoRoom(err) {
		return err
	}
	return nil
}

// HistoryPath is the SQLite file of the summaries in a data folder, which another process may hold.
func HistoryPath(path string) string { return filepath.Join(path, "rangkuman_suhu.db") }

// StatePath is the SQLite file of the tasks' state in a data folder, which another process may hold.
func StatePath(path string) string { return filepath.Join(path, "state.db") }

// SpoolPath is the folder of perekam's spool.
func (f *Folder) SpoolPath() string { return filepath.Join(f.path, "spool") }

// ConnectorsPath is the folder of the connectors that were registered over REST.
func (f *Folder) ConnectorsPath() string { return filepath.Join(f.path, "connectors") }

// Close unlocks the folder.
func (f *Folder) Close() error { return f.release() }
