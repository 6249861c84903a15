package settings

import "fmt"

// UsageError is a mistake in the command line, also one that shows only once a flag is used.
type UsageError struct{ error }

// Usagef returns a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Require returns a UsageError that states the rule, unless it holds.
func Require(holds bool, rule string) error {
	if holds {
		return nil
	}
	return Usagef("%s", rule)
}
