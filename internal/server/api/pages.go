package api

import (
	"encoding/base64"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	defaultPageSize = 1000
	// MaxPageSize keeps a page of the longest device ids under gRPC's usual 4 MiB.
	MaxPageSize = 5000
	// MaxPageBytes ends a page of larger items early.
	MaxPageBytes = 3 << 20
)

// Page is a request for part of a sorted list.
type Page struct {
	Size int
	// After is the sort key of the previous page's last item, or nil on the first page.
	After []string
	query int64
}

// ReadPage checks a request's paging fields. The list's sort key has keyParts
// parts, and query is whatever must not change between pages.
func ReadPage(size int32, token string, keyParts int, query ...any) (Page, error) {
	if size < 0 {
		return Page{}, InvalidField("page_size", "is negative; leave it out for the default of %d", defaultPageSize)
	}
	if size == 0 {
		size = defaultPageSize
	}
	page := Page{Size: min(int(size), MaxPageSize), query: int64(xxh3.HashString(fmt.Sprintf("%q", query)))}
	if token == "" {
		return page, nil
	}
	data, err := base64.RawURLEncoding.DecodeString(token)
	u := stream.Unpacker{Data: data}
	tokenQuery := u.Int()
	for range keyParts {
		page.After = append(page.After, string(u.Bytes()))
	}
	if err != nil || u.Done() != nil || tokenQuery != page.query {
		return Page{}, ForeignToken()
	}
	return page, nil
}

// Cut takes up to Size+1 items, and returns the page with its next token.
func Cut[T any](page Page, items []T, sortKey func(T) []string) ([]T, string) {
	if len(items) <= page.Size {
		return items, ""
	}
	return items[:page.Size], page.Token(sortKey(items[page.Size-1])...)
}

// Token returns the token of the page that follows a sort key.
func (p Page) Token(sortKey ...string) string {
	token := stream.PackInts(nil, p.query)
	for _, part := range sortKey {
		token = stream.PackString(token, part)
	}
	return base64.RawURLEncoding.EncodeToString(token)
}

// ForeignToken refuses a page token that the list did not give out.
func ForeignToken() error {
	return InvalidField("page_token", "does not belong to this query; pass next_page_token as it came, and change no other field but page_size")
}
