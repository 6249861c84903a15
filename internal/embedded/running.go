package embedded

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// runningMark is a file that exists unless the broker was closed. It holds the
// broker's address and password once that is serving.
func runningMark(path string) string { return filepath.Join(path, "running") }

// RunningBroker reports whether a live process holds the data folder, and where its
// broker is. The address is empty while that process starts, or if it embeds no broker.
func RunningBroker(path string) (address, password string, running bool, err error) {
	if running, err = dataFolder.Taken(path); !running {
		return "", "", false, err
	}
	content, err := os.ReadFile(runningMark(path))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	address, password, _ = strings.Cut(string(content), "\n")
	return address, password, true, err
}

// forgetBrokerAddress empties the mark that a crash left, since the port may be another program's by now.
func (f *Folder) forgetBrokerAddress() error {
	if err := os.Truncate(runningMark(f.path), 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
