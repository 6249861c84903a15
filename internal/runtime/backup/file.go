// Package backup copies jobs to a file and back: their state by key, so that any number of tasks can take it, and records of their topics.
package backup

import (
	"archive/zip"
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// A backup is a zip archive, for its checksums and the directory at its end. It has the manifest, and
// sections of entries, each of which follows its length.
const (
	formatVersion = 1
	manifestName  = "rekap-backup.json"
	// No record or value of state is larger.
	maxEntryBytes = 16 << 20
)

// Manifest says what a backup holds.
type Manifest struct {
	Version  int       `json:"version"`
	Time     time.Time `json:"time"`
	Jobs     []*Job    `json:"jobs"`
	Sections []string  `json:"sections"`
}

// Writer makes a backup, which takes its name only once it is whole.
type Writer struct {
	Manifest
	path    string
	file    *os.File
	archive *zip.Writer
}

// Create refuses to replace a file that is no backup.
func Create(path string) (*Writer, error) {
	if earlier, err := open(path); err == nil {
		_ = earlier.Close() // it was only read
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s exists and is no backup of this rekap's, so it is not replaced; name another file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return nil, fmt.Errorf("cannot write beside %s: %w", path, errors.Unwrap(err))
	}
	return &Writer{Manifest: Manifest{Version: formatVersion, Time: time.Now().UTC()}, path: path, file: file, archive: zip.NewWriter(file)}, nil
}

// Section writes the entries that fill adds.
func (w *Writer) Section(name string, fill func(add func(entry []byte) error) error) error {
	section, err := w.archive.Create(name)
	if err != nil {
		return err
	}
	w.Sections = append(w.Sections, name)
	return fill(func(entry []byte) error {
		if len(entry) > maxEntryBytes {
			return fmt.Errorf("%s has a record of %d bytes, and a backup takes up to %d", name, len(entry), maxEntryBytes)
		}
		_, err := section.Write(append(binary.AppendUvarint(nil, uint64(len(entry))), entry...))
		return err
	})
}

// Commit finishes the backup.
func (w *Writer) Commit() error {
	manifest, err := w.archive.Create(manifestName)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(manifest).Encode(w.Manifest), w.archive.Close(), w.file.Sync()); err != nil {
		return err
	}
	if err := os.Rename(w.file.Name(), w.path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(w.path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Close removes a backup that was not committed.
func (w *Writer) Close() error {
	if err := os.Remove(w.file.Name()); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, w.file.Close())
	}
	return w.file.Close()
}

// Reader reads a backup.
type Reader struct {
	Manifest
	archive *zip.ReadCloser
}

// Close closes the file.
func (r *Reader) Close() error { return r.archive.Close() }

// Open reads the whole file once, and refuses it if it is damaged or cut.
func Open(path string) (*Reader, error) {
	r, err := open(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == path {
		return nil, fmt.Errorf("%s: %w; check the path", path, pathErr.Err)
	}
	if err == nil && r.Version != formatVersion {
		return nil, errors.Join(fmt.Errorf("%s has format version %d, and this rekap knows %d; run the rekap that wrote it, or a newer one",
			path, r.Version, formatVersion), r.Close())
	}
	for i := 0; err == nil && i < len(r.Sections); i++ {
		if err = r.Each(r.Sections[i], func([]byte) error { return nil }); err != nil {
			_ = r.Close() // it was only read
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged, cut short or no backup (%w), so nothing was written; copy it again, or use an earlier one", path, err)
	}
	return r, nil
}

func open(path string) (*Reader, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{archive: archive}
	var text []byte
	manifest, err := archive.Open(manifestName)
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(manifest, 4*maxEntryBytes)) // the checksum is compared at the end
	} else {
		err = errors.New("it has no manifest")
	}
	if err == nil {
		err = json.Unmarshal(text, &r.Manifest)
	}
	if err != nil {
		return nil, errors.Join(err, archive.Close())
	}
	return r, nil
}

// Each visits the entries of a section, and lets visit keep them.
func (r *Reader) Each(name string, visit func(entry []byte) error) error {
	section, err := r.archive.Open(name)
	if err != nil {
		return err
	}
	defer section.Close()
	for in := bufio.NewReader(section); ; {
		size, err := binary.ReadUvarint(in)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case size > maxEntryBytes:
			return fmt.Errorf("%s has an entry of %d bytes", name, size)
		}
		entry := make([]byte, size)
		if _, err := io.ReadFull(in, entry); err != nil {
			return err
		}
		if err := visit(entry); err != nil {
			return err
		}
	}
}
