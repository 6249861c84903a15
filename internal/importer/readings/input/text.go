package input

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bufferBytes = 64 << 10

// ErrZip is returned by Text for a zip archive, which an xlsx workbook is.
var ErrZip = errors.New("this is a zip archive")

// foreignFormats are recognised by their first bytes, only to say what to do.
var foreignFormats = map[string]string{
	"\xd0\xcf\x11\xe0": "an .xls workbook, or one with a password; save it as .xlsx or CSV, without a password",
	"%PDF":             "a PDF document; export the readings as CSV",
	"PAR1":             "a Parquet file; export it as CSV",
	"SQLi":             "an SQLite database; export the table as CSV",
	"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
	"\xfd7zX":          "compressed with xz; unpack it first",
	"BZh9":             "compressed with bzip2; unpack it first",
	"\xff\xfe\x00\x00": "in UTF-32; save it as UTF-8",
	"\x00\x00\xfe\xff": "in UTF-32; save it as UTF-8",
}

// Text is one pass over a file.
type Text struct {
	reader  *bufio.Reader
	growing bool
}

// Text starts a pass, unpacks gzip, and decodes by the byte order mark or else from the given encoding.
func (f *File) Text(from encoding.Encoding) (*Text, error) {
	f.offset.Store(0)
	raw := bufio.NewReaderSize(f, bufferBytes)
	magic, _ := raw.Peek(4) // an error comes again with the first line
	switch format, isForeign := foreignFormats[string(magic)]; {
	case isForeign:
		return nil, errors.New("this is " + format)
	case string(magic) == "PK\x03\x04":
		return nil, ErrZip
	case strings.HasPrefix(string(magic), "\x1f\x8b"):
		unpacked, err := gzip.NewReader(raw)
		if err != nil {
			return nil, damagedGzip(err)
		}
		return decode(unpacking{unpacked}, from, f.growing), nil
	}
	return decode(raw, from, f.growing), nil
}

// GrowingLines splits a file while it is written. Unless it has a byte order mark, its bytes stay as they are.
func GrowingLines(content io.Reader) Source {
	return decode(bufio.NewReaderSize(content, bufferBytes), encoding.Nop, true).Lines()
}

func decode(raw io.Reader, from encoding.Encoding, growing bool) *Text {
	return &Text{bufio.NewReaderSize(transform.NewReader(raw, unicode.BOMOverride(from.NewDecoder())), bufferBytes), growing}
}

// unpacking says what an error of gzip means.
type unpacking struct{ *gzip.Reader }

func (u unpacking) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	return n, damagedGzip(err)
}

func damagedGzip(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return fmt.Errorf("the gzip data is damaged or cut short (%w); copy the file again", err)
}
