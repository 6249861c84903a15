package follow

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/zeebo/xxh3"
)

const (
	positionFormat = 1
	// A mark covers this much of a file's start, and as much before its offset.
	edgeBytes = 1024
)

// Position says which file was being read, and what has been taken from it. The zero value is the start.
type Position struct {
	mark
	cursor
	// Note is the consumer's own, and is stored with the position.
	Note string `json:"note,omitempty"`
}

// Rewound returns the start of the same file.
func (p Position) Rewound() Position {
	p.cursor = cursor{}
	return p
}

// mark recognises a file by what was read of it.
type mark struct {
	Offset int64  `json:"offset"`
	Digest uint64 `json:"digest,string"`
}

// cursor counts items, as one line may hold several.
type cursor struct {
	Line  int64 `json:"line"`
	Items int64 `json:"items"`
}

func (c cursor) isAfter(other cursor) bool {
	return c.Line > other.Line || c.Line == other.Line && c.Items > other.Items
}

// edges are the first and the last bytes that were read.
type edges struct {
	head, tail []byte
	offset     int64
}

func (e *edges) add(data []byte) {
	e.head = append(e.head, data[:min(len(data), edgeBytes-len(e.head))]...)
	e.tail = append(e.tail, data[max(0, len(data)-edgeBytes):]...)
	e.tail = e.tail[max(0, len(e.tail)-edgeBytes):]
	e.offset += int64(len(data))
}

func (e *edges) mark() mark {
	return mark{Offset: e.offset, Digest: xxh3.HashSeed(e.tail, xxh3.Hash(e.head))}
}

func (m mark) isIn(file io.ReaderAt) bool {
	size := min(m.Offset, edgeBytes)
	found := edges{head: make([]byte, size), tail: make([]byte, size), offset: m.Offset}
	_, headErr := file.ReadAt(found.head, 0)
	_, tailErr := file.ReadAt(found.tail, m.Offset-size)
	return headErr == nil && tailErr == nil && found.mark() == m
}

type storedPosition struct {
	Format int `json:"format"`
	Position
}

// Encode returns the position as it is stored.
func (p Position) Encode() []byte {
	encoded, _ := json.Marshal(storedPosition{positionFormat, p}) // numbers always marshal
	return encoded
}

// DecodePosition reads what Encode wrote.
func DecodePosition(encoded []byte) (Position, error) {
	var stored storedPosition
	if err := json.Unmarshal(encoded, &stored); err != nil || stored.Format != positionFormat || stored.Offset < 0 {
		return Position{}, fmt.Errorf("the position %.100q is damaged, or from a newer rekap", encoded)
	}
	return stored.Position, nil
}
