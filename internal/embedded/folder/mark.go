package folder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync"
)

const markBytes = 1024

// Mark is a small file that says how much another file must hold at least, so that its loss is noticed.
// It is overwritten in place, which needs no room. A mark that is missing, damaged or out of date only claims less.
type Mark[T any] struct {
	path string

	mu   sync.Mutex
	file *os.File
}

// NewMark touches no file yet.
func NewMark[T any](path string) *Mark[T] { return &Mark[T]{path: path} }

// Read returns the zero value for a mark that is missing or damaged.
func (m *Mark[T]) Read() (value T) {
	content, _ := os.ReadFile(m.path)
	checksum, data, _ := bytes.Cut(bytes.TrimSpace(content), []byte(" "))
	if string(checksum) != checksumOf(data) || json.Unmarshal(data, &value) != nil {
		return *new(T)
	}
	return value
}

// Raise claims more, once that is durable. It does not sync.
func (m *Mark[T]) Raise(value T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = m.write(value) // the earlier claim still holds
}

// Lower claims less, and must return before anything is taken away. A mark that cannot be written is removed.
func (m *Mark[T]) Lower(value T) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.write(value) == nil && m.file.Sync() == nil {
		return nil
	}
	m.close()
	if err := os.Remove(m.path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// Close leaves the file.
func (m *Mark[T]) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.close()
}

func (m *Mark[T]) close() {
	if m.file != nil {
		_ = m.file.Close() // see Raise
		m.file = nil
	}
}

func (m *Mark[T]) write(value T) error {
	data, err := json.Marshal(value)
	if err == nil && m.file == nil {
		m.file, err = os.OpenFile(m.path, os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err == nil {
		_, err = m.file.WriteAt(fmt.Appendf(nil, "%-*s\n", markBytes-1, checksumOf(data)+" "+string(data)), 0)
	}
	return err
}

func checksumOf(data []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data)) }
