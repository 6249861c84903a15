package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

const maxJobFileBytes = 64 << 10

// JobFile is a job's YAML file, in an environment. J is the kind of job.
type JobFile[J any, P job[J]] struct {
	Path string
	// Prefix goes before the job's name and before each topic that the file names.
	Prefix string
}

type job[J any] interface {
	*J
	// Noun names the kind of job in messages.
	Noun() string
	// Fill reads the file's document, and leaves its errors with the reader.
	Fill(r *Reader, document ast.Node)
	// Names are the job's own and those of its topics.
	Names() []*string
}

func (f JobFile[J, P]) String() string { return f.Path }

// Read returns an error that names the file, the wrong key and how to correct it.
func (f JobFile[J, P]) Read() (*J, error) {
	_, j, err := f.ReadText()
	return j, err
}

// ReadText is Read that also returns the file's bytes.
func (f JobFile[J, P]) ReadText() ([]byte, *J, error) {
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
func (f JobFile[J, P]) Parse(text []byte) (*J, error) { return f.read(bytes.NewReader(text)) }

func (f JobFile[J, P]) read(source io.Reader) (*J, error) {
	j := P(new(J))
	document, err := readDocument(source, j.Noun())
	if err == nil {
		var reader Reader
		j.Fill(&reader, document)
		err = reader.First()
	}
	if err != nil && f.Path != "" {
		err = fmt.Errorf("%s: %w", f.Path, err)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range j.Names() {
		if *name != "" {
			*name = f.Prefix + *name
		}
	}
	return j, nil
}

// HasKey reports whether a job's file has any of the keys at its top, which tells the kinds of job apart.
func HasKey(text []byte, keys ...string) bool {
	document, _ := readDocument(bytes.NewReader(text), "job") // reading the job reports the error
	top, ok := document.(*ast.MappingNode)
	return ok && slices.ContainsFunc(top.Values, func(entry *ast.MappingValueNode) bool { return slices.Contains(keys, entry.Key.GetToken().Value) })
}

// readDocument takes UTF-8, or UTF-16 with a byte order mark.
func readDocument(source io.Reader, noun string) (ast.Node, error) {
	text, err := Read(source, maxJobFileBytes)
	if errors.Is(err, ErrTooLarge) || bytes.ContainsRune(text, 0) {
		return nil, fmt.Errorf("this is not a %s: a %[1]s is a few lines of YAML, saved as UTF-8", noun)
	}
	if err != nil {
		return nil, err
	}
	// Text copied from a page brings no-break spaces, which YAML does not count as spaces.
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(strings.ToValidUTF8(string(text), "\uFFFD")))
	file, err := parser.ParseBytes(text, 0)
	if err != nil {
		return nil, fmt.Errorf("not valid YAML: %s; a value that has a colon, or starts with a quote, goes in single quotes", yaml.FormatError(err, false, false))
	}
	documents := slices.DeleteFunc(file.Docs, func(d *ast.DocumentNode) bool { return d.Body == nil })
	if len(documents) != 1 {
		return nil, fmt.Errorf("it describes %d jobs; write one %s in each file", len(documents), noun)
	}
	return documents[0].Body, nil
}
