package cli

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/services/joiner"
)

type prefixFlag struct {
	Prefix prefix `placeholder:"NAME" help:"Name of the environment. It goes before the default names of topics, groups, Redis keys and tables, and before all names in a job's file."`
}

// prefix is empty, or ends with its separator.
type prefix string

// A table's name must stay within PostgreSQL's 63 bytes, and SQLite ignores its case.
var prefixPattern = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,31}$`)

func (p *prefix) UnmarshalText(text []byte) error {
	switch *p = prefix(text); {
	case len(text) == 0:
	case !prefixPattern.Match(text):
		return errors.New("write up to 32 lower-case letters, digits, hyphens and underscores, starting with a letter")
	case strings.TrimRight(string(text), "-_") == string(text):
		*p += "-"
	}
	return nil
}

func (p prefix) joinFile(path string) joiner.File { return joiner.File{Path: path, Prefix: string(p)} }

func (p prefix) joinFiles(paths []string) (files []joiner.File) {
	for _, path := range paths {
		files = append(files, p.joinFile(path))
	}
	return files
}

// prefixedDefault gives a flag with the tag "prefixed" its default under --prefix. The tag's value replaces the prefix's hyphens.
func prefixedDefault(parsed *kong.Context, _ *kong.Path, flag *kong.Flag) (value any, _ error) {
	isSet := func(variable string) bool { _, ok := os.LookupEnv(variable); return ok }
	if !flag.Tag.Has("prefixed") || slices.ContainsFunc(flag.Envs, isSet) {
		return value, nil
	}
	for _, other := range parsed.Flags() {
		if p, ok := parsed.FlagValue(other).(prefix); ok {
			value = strings.ReplaceAll(string(p), "-", flag.Tag.Get("prefixed")) + flag.Default
		}
	}
	return value, nil
}
