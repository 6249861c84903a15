package spec

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// File is a join's file, in an environment.
type File struct {
	Path string
	// Prefix goes before the join's name and before each topic that the file names.
	Prefix string
}

func (f File) String() string { return f.Path }

// Read returns an error that names the file, the wrong key and how to correct it.
func (f File) Read() (*Join, error) {
	_, j, err := f.ReadText()
	return j, err
}

// ReadText is Read that also returns the file's bytes.
func (f File) ReadText() ([]byte, *Join, error) {
	file, err := os.Open(f.Path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	var text bytes.Buffer
	j, err := f.read(io.TeeReader(file, &text))
	return text.Bytes(), j, err
}

// Parse is Read for bytes that are at hand.
func (f File) Parse(text []byte) (*Join, error) { return f.read(bytes.NewReader(text)) }

func (f File) read(source io.Reader) (*Join, error) {
	j, err := Read(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	for _, name := range []*string{&j.Name, &j.Inputs[Left].Topic, &j.Inputs[Right].Topic, &j.OutTopic, &j.UnmatchedTopic} {
		if *name != "" {
			*name = f.Prefix + *name
		}
	}
	return j, nil
}
