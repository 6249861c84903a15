package stream

import (
	"errors"
	"fmt"
)

// FatalError is an error that a retry cannot cure. It stops the service.
type FatalError struct{ error }

// Fatalf makes a FatalError. The message should name the cause and the way out.
func Fatalf(format string, args ...any) error { return FatalError{fmt.Errorf(format, args...)} }

func (e FatalError) Unwrap() error { return e.error }

// IsFatal reports whether err wraps a FatalError.
func IsFatal(err error) bool { return errors.As(err, new(FatalError)) }

// Damaged is the error for state that no commit can have made. The format continues "the state ".
func Damaged(format string, args ...any) error {
	return Fatalf("the state %w; empty the working copy, and it is rebuilt from the changelog", fmt.Errorf(format, args...))
}

type aborted struct{ err error }

// Abort unwinds the logic up to the runtime, which fails with err. It does nothing if err is nil. Every
// error ends a task and discards its uncommitted work, so logic has nothing to do with one but pass it on.
func Abort(err error) {
	if err != nil {
		panic(aborted{err})
	}
}

// Recover turns an Abort into an error. Whatever calls logic defers it.
func Recover(err *error) {
	switch cause := recover().(type) {
	case nil:
	case aborted:
		*err = cause.err
	default:
		panic(cause)
	}
}
