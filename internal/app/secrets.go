package app

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/rekap/rekap/internal/settings"
)

const maxSecretFileBytes = 1 << 20

// ReadSecretFile returns a flag's file as text. Its errors leave out the path, which may be the secret itself by mistake.
func ReadSecretFile(flag, path string) (string, error) {
	var content []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		content, err = settings.Read(file, maxSecretFileBytes)
	}
	if errors.Is(err, settings.ErrTooLarge) {
		return "", settings.Usagef("%s: the file is over 1 MiB; check the path", flag)
	}
	if err != nil {
		return "", settings.Usagef("%s: cannot read the file: %w; give the path of one that this user may read", flag, cmp.Or(errors.Unwrap(err), err))
	}
	return string(content), nil
}

// readSecretLines returns at least one. Blank lines and those that start with # do not count.
func readSecretLines(flag, path string) (lines []string, err error) {
	text, err := ReadSecretFile(flag, path)
	if err != nil {
		return nil, err
	}
	for line := range strings.FieldsFuncSeq(text, isLineEnd) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines, settings.Require(len(lines) > 0, flag+": the file is empty; write the secret on a line of its own")
}

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' }

// Secret returns the value of a flag or, from the file of its -file twin, the first line.
func Secret(flag, value, path string) (string, error) {
	if path == "" {
		return value, nil
	}
	if value != "" {
		return "", settings.Usagef("give %s or %[1]s-file, not both; one may come from its REKAP_ variable", flag)
	}
	lines, err := readSecretLines(flag+"-file", path)
	if err != nil {
		return "", err
	}
	return lines[0], nil
}
