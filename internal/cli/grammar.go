package cli

import (
	"context"
	"io"

	"github.com/alecthomas/kong"
)

// Grammar describes every command and flag, so that they can be compared with a release's.
func Grammar() *kong.Application {
	return newParser(context.Background(), &console{out: io.Discard, err: io.Discard}, func() {}).Model
}
