package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/settings"
)

const tokenFileInterval = time.Second

// readTokens returns every token that it can read, also with an error about the others.
func (f *Access) readTokens() (server.Tokens, error) {
	tokens := server.Tokens{}
	return tokens, errors.Join(
		addTokens(tokens, server.Read, f.ReadToken, f.ReadTokenFile),
		addTokens(tokens, server.Write, f.WriteToken, f.WriteTokenFile),
		addTokens(tokens, server.Admin, f.AdminToken, f.AdminTokenFile),
	)
}

// addTokens returns the first error.
func addTokens(tokens server.Tokens, kind server.Rights, token, path string) (first error) {
	flag := "--" + kind.String() + "-token"
	if token != "" {
		if err := tokens.Add(kind, strings.TrimSpace(token)); err != nil {
			first = settings.Usagef("%s: %w", flag, err)
		}
	}
	if path == "" {
		return first
	}
	lines, err := readSecretLines(flag+"-file", path)
	for i, line := range lines {
		if err := tokens.Add(kind, line); err != nil && first == nil {
			first = settings.Usagef("%s-file: token %d: %w", flag, i+1, err)
		}
	}
	return cmp.Or(first, err)
}

// reloadTokens makes the server admit what the files hold, until ctx ends. A file that is emptied, removed
// or partly wrong admits only what can be read of it, so no mistake keeps a withdrawn token alive.
func (f *Access) reloadTokens(ctx context.Context, access *server.Access, log *slog.Logger) {
	if f.ReadTokenFile == "" && f.WriteTokenFile == "" && f.AdminTokenFile == "" {
		return
	}
	var previous server.Tokens
	reported := fmt.Sprint(nil)
	for ticks := time.Tick(tokenFileInterval); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		tokens, err := f.readTokens()
		if !maps.Equal(tokens, previous) { // an editor may be halfway through the file
			previous = tokens
			continue
		}
		if added, withdrawn := access.SetTokens(tokens); added+withdrawn > 0 {
			log.Info("reloaded the tokens", "added", added, "withdrawn", withdrawn)
		}
		if err != nil && err.Error() != reported {
			log.Warn("only the tokens that can be read are admitted", "cause", strings.ReplaceAll(err.Error(), "\n", "; "))
		}
		reported = fmt.Sprint(err)
	}
}

// tokenSource returns a client's token. That of a file follows the file, as long as the file holds a token.
func (f *Credentials) tokenSource() (func() string, error) {
	token, err := f.readToken()
	if err != nil || f.TokenFile == "" {
		return func() string { return token }, err
	}
	var mu sync.Mutex
	readAt := time.Now()
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) > tokenFileInterval {
			readAt = time.Now()
			if next, err := f.readToken(); err == nil {
				token = next
			}
		}
		return token
	}, nil
}

func (f *Credentials) readToken() (string, error) {
	token, err := Secret("--token", strings.TrimSpace(f.Token), f.TokenFile)
	if err != nil || token == "" {
		return "", err
	}
	if err := server.CheckToken(token); err != nil {
		return "", settings.Usagef("--token: %w; give one of the server's", err)
	}
	return token, nil
}
