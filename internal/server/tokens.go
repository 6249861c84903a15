package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

const (
	minTokenLength, maxTokenLength = 16, 1024
	// Fewer different characters than this are a placeholder, not a secret.
	minTokenAlphabet = 5
)

// CheckToken says why a secret cannot be a token, without quoting it.
func CheckToken(secret string) error {
	switch {
	case strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("a token must be printable ASCII without spaces")
	case len(secret) < minTokenLength || len(secret) > maxTokenLength:
		return fmt.Errorf("a token must have %d to %d characters", minTokenLength, maxTokenLength)
	case len(slices.Compact(slices.Sorted(slices.Values([]byte(secret))))) < minTokenAlphabet:
		return errors.New("this token is too easy to guess")
	default:
		return nil
	}
}

// Tokens has the kind of each token by its digest, so that the time of a comparison does not depend on the length.
type Tokens map[[sha256.Size]byte]Rights

// Add admits the bearer of a secret.
func (t Tokens) Add(kind Rights, secret string) error {
	const advice = "; make one with `openssl rand -hex 32`"
	if err := CheckToken(secret); err != nil {
		return fmt.Errorf("%w"+advice, err)
	}
	digest := sha256.Sum256([]byte(secret))
	if other := t[digest]; other != 0 && other != kind {
		return fmt.Errorf("this token is also the %s token; each kind needs its own"+advice, other)
	}
	t[digest] = kind
	return nil
}

// token is one that the server admits now.
type token struct {
	digest [sha256.Size]byte
	kind   Rights
	// valid ends when the token is withdrawn, and with it the calls that it admitted.
	valid    context.Context
	withdraw context.CancelFunc
}

// keyring is read by every call, and replaced by one goroutine.
type keyring struct{ tokens atomic.Pointer[[]token] }

// inUse stays true when the last token is withdrawn, which must close the server and not open it.
func (k *keyring) inUse() bool { return k.tokens.Load() != nil }

func (k *keyring) list() []token {
	if tokens := k.tokens.Load(); tokens != nil {
		return *tokens
	}
	return nil
}

// find returns a token of no kind for an unknown secret.
func (k *keyring) find(secret string) (found token) {
	digest := sha256.Sum256([]byte(secret))
	for _, known := range k.list() {
		if subtle.ConstantTimeCompare(digest[:], known.digest[:]) == 1 {
			found = known
		}
	}
	return found
}

func (k *keyring) replace(wanted Tokens) (added, withdrawn int) {
	var next, gone []token
	kept := Tokens{}
	for _, known := range k.list() {
		if wanted[known.digest] == known.kind {
			next, kept[known.digest] = append(next, known), known.kind
		} else {
			gone = append(gone, known)
		}
	}
	for digest, kind := range wanted {
		if kept[digest] == 0 {
			valid, withdraw := context.WithCancel(context.Background())
			next = append(next, token{digest, kind, valid, withdraw})
		}
	}
	k.tokens.Store(&next)
	for _, known := range gone {
		known.withdraw()
	}
	return len(next) - len(kept), len(gone)
}
