// Package embedded gives one process its own broker and database in a folder,
// and the way to commit that is safe on that broker.
package embedded

import (
	"errors"
	"path/filepath"

	"github.com/rekap/rekap/internal/folder"
)

var dataFolder = folder.Kind{
	Name: "data folder", Flag: "--data", Format: "rekap data folder, format 1",
	IfTaken: "send it files with `rekap import`, stop it",
}

// Folder is a data folder that this process has to itself.
type Folder struct {
	path    string
	release func() error
}

// OpenFolder creates the folder if need be, and locks it.
func OpenFolder(path string) (*Folder, error) {
	release, err := dataFolder.Claim(path)
	if err != nil {
		return nil, err
	}
	f := &Folder{path: path, release: release}
	if err := f.forgetBrokerAddress(); err != nil {
		return nil, errors.Join(err, release())
	}
	return f, nil
}

// HistoryPath is the SQLite file of the summaries in a data folder, which another process may hold.
func HistoryPath(path string) string { return filepath.Join(path, "rangkuman_suhu.db") }

// StatePath is the SQLite file of the tasks' state in a data folder, which another process may hold.
func StatePath(path string) string { return filepath.Join(path, "state.db") }

// SpoolPath is the folder of perekam's spool.
func (f *Folder) SpoolPath() string { return filepath.Join(f.path, "spool") }

// Close unlocks the folder.
func (f *Folder) Close() error { return f.release() }
