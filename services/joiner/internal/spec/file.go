package spec

import (
	"fmt"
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
	file, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	j, err := Read(file)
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
