package database

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"
)

// The failures that Explain recognizes. Test for them with errors.Is.
var (
	ErrFull     = errors.New("is on a full disk; free some space there, and rekap goes on by itself")
	ErrDisk     = errors.New("cannot be read or written; check that its disk has free space and works, and that its files are there and writable")
	ErrDamaged  = errors.New("is damaged; stop rekap, and restore it from a backup")
	ErrReadOnly = errors.New("is read-only; make it writable, and rekap goes on by itself")
	ErrDenied   = errors.New("denies this role a privilege; start the sink once as a role that may create tables, and grant this one SELECT, INSERT, UPDATE and DELETE on them")
	ErrLocked   = errors.New("is locked by another session; end that session's transaction, and rekap goes on by itself")
)

var (
	postgresFailures = map[string]error{
		"53100": ErrFull, "58030": ErrDisk, "58P01": ErrDamaged, "XX001": ErrDamaged, "XX002": ErrDamaged, "25006": ErrReadOnly, "55P03": ErrLocked,
		"42501": ErrDenied,
	}
	sqliteFailures = map[int]error{
		sqlitecodes.SQLITE_FULL: ErrFull, sqlitecodes.SQLITE_IOERR: ErrDisk, sqlitecodes.SQLITE_CANTOPEN: ErrDisk,
		sqlitecodes.SQLITE_CORRUPT: ErrDamaged, sqlitecodes.SQLITE_NOTADB: ErrDamaged,
		sqlitecodes.SQLITE_READONLY: ErrReadOnly, sqlitecodes.SQLITE_BUSY: ErrLocked,
	}
)

// Explain adds the database's name, the cause and the fix to an error that means one of those failures.
// Other errors pass unchanged. Update, View, Ping and CreateIfMissing call it themselves.
func (l Location) Explain(err error) error {
	failure := postgresFailures[postgresCode(err)]
	if !l.IsPostgres() {
		failure = sqliteFailures[sqliteCode(err)]
	}
	if failure == nil || errors.Is(err, failure) {
		return err
	}
	return fmt.Errorf("%s %w (%w)", l.Name, failure, err)
}

// Wrap is Explain for an error that must name the database in any case. The action reads like "writing to".
func (l Location) Wrap(action string, err error) error {
	if err == nil || postgresFailures[postgresCode(err)] != nil || sqliteFailures[sqliteCode(err)] != nil {
		return l.Explain(err)
	}
	return fmt.Errorf("%s %s: %w", action, l.Name, err)
}

func (l Location) unreachable(err error) error {
	if sqliteFailures[sqliteCode(err)] != nil {
		return l.Explain(err)
	}
	return fmt.Errorf("%s does not answer: %w", l.Name, err)
}

// IsDataError reports whether a statement failed for the values in it, so that trying again cannot help.
func IsDataError(err error) bool {
	if code := postgresCode(err); code != "" {
		const repeatedKey, badData, brokenConstraint, tooLarge, raisedByTrigger = "21", "22", "23", "54", "P0"
		return slices.Contains([]string{repeatedKey, badData, brokenConstraint, tooLarge, raisedByTrigger}, code[:2])
	}
	return slices.Contains([]int{sqlitecodes.SQLITE_CONSTRAINT, sqlitecodes.SQLITE_MISMATCH, sqlitecodes.SQLITE_TOOBIG}, sqliteCode(err))
}

// Constraint is a rule of a table that a row has broken.
type Constraint struct {
	Kind ConstraintKind
	// Name and Column are empty unless PostgreSQL gives them. SQLite's message has what it knows.
	Name, Column string
}

// ConstraintKind is zero for an error that is about no constraint.
type ConstraintKind int

// The kinds.
const (
	NotNull ConstraintKind = iota + 1
	Unique
	ForeignKey
	Check
	Trigger
)

var (
	postgresConstraints = map[string]ConstraintKind{"23502": NotNull, "23505": Unique, "23P01": Unique, "21000": Unique, "23503": ForeignKey, "23514": Check, "P0001": Trigger}
	sqliteConstraints   = map[int]ConstraintKind{
		sqlitecodes.SQLITE_CONSTRAINT_NOTNULL: NotNull, sqlitecodes.SQLITE_CONSTRAINT_UNIQUE: Unique, sqlitecodes.SQLITE_CONSTRAINT_PRIMARYKEY: Unique,
		sqlitecodes.SQLITE_CONSTRAINT_FOREIGNKEY: ForeignKey, sqlitecodes.SQLITE_CONSTRAINT_CHECK: Check, sqlitecodes.SQLITE_CONSTRAINT_TRIGGER: Trigger,
	}
)

// BrokenConstraint describes an error for which IsDataError holds.
func BrokenConstraint(err error) Constraint {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return Constraint{postgresConstraints[pgErr.Code], pgErr.ConstraintName, pgErr.ColumnName}
	}
	if sqliteErr, ok := errors.AsType[*sqlite.Error](err); ok {
		return Constraint{Kind: sqliteConstraints[sqliteErr.Code()]}
	}
	return Constraint{}
}

// IsNotRowID reports whether SQLite refused a value for an INTEGER PRIMARY KEY.
func IsNotRowID(err error) bool { return sqliteCode(err) == sqlitecodes.SQLITE_MISMATCH }

// IsMissingSchema reports whether a statement named a PostgreSQL schema that does not exist.
func IsMissingSchema(err error) bool { return postgresCode(err) == "3F000" }

// IsMissingUniqueKey reports whether ON CONFLICT named columns that have no unique index.
func IsMissingUniqueKey(err error) bool {
	return postgresCode(err) == "42P10" || sqliteCode(err) == sqlitecodes.SQLITE_ERROR && strings.Contains(err.Error(), "ON CONFLICT clause does not match")
}

// postgresCode returns the SQLSTATE, or "" for an error that is not the server's.
func postgresCode(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// sqliteCode returns the primary result code, or 0 for an error that is not SQLite's.
func sqliteCode(err error) int {
	if sqliteErr, ok := errors.AsType[*sqlite.Error](err); ok {
		return sqliteErr.Code() & 0xff
	}
	return 0
}
