// Package settings reads what people write by hand: small files, and the keys of a job file or a connector.
package settings

import (
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge means that a file is past its limit, and so probably the wrong one.
var ErrTooLarge = errors.New("the file is too large")

// Read returns the text without its byte order mark. The UTF-16 that Windows saves becomes UTF-8.
func Read(source io.Reader, maxBytes int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), int64(maxBytes)+1))
	if len(text) > maxBytes {
		return nil, ErrTooLarge
	}
	return text, err
}
