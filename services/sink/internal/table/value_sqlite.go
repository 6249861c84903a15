package table

import (
	"encoding/hex"
	"strings"

	"github.com/rekap/rekap/internal/serde"
)

// SQLite's affinities. Its INTEGER affinity stores what NUMERIC does.
const (
	affinityNone, affinityText, affinityReal, affinityNumeric = "none", "text", "real", "numeric"
)

// affinity follows section 3.1 of sqlite.org/datatype3.html.
func affinity(declared string, strict bool) string {
	declared = strings.ToUpper(declared)
	has := func(part string) bool { return strings.Contains(declared, part) }
	switch {
	case has("INT"):
		return affinityNumeric
	case has("CHAR") || has("CLOB") || has("TEXT"):
		return affinityText
	case has("BLOB") || declared == "" || strict && declared == "ANY":
		return affinityNone
	case has("REAL") || has("FLOA") || has("DOUB"): //nolint:misspell // SQLite's own rule
		return affinityReal
	default:
		return affinityNumeric
	}
}

func sqliteValue(f serde.Field, column columnType, inKey bool) (any, error) {
	switch {
	case f.Kind == serde.Bytes:
		return hex.DecodeString(f.Text)
	case column.base == affinityText, column.base == affinityNone && !f.Kind.IsNumber() && f.Kind != serde.Boolean:
		return f.Text, nil
	case f.Kind == serde.Boolean:
		return f.Text == "true", nil
	}
	text, _, _ := strings.Cut(f.Text, "\x00") // SQLite may stop reading there
	n, isNumber := parseNumber(text)
	if !isNumber { // any column keeps such text as it is
		return f.Text, nil
	}
	if !f.Kind.IsNumber() && !n.isSpelled(f.Text, max(0, n.decimals())) {
		return nil, errRespelled
	}
	if integer, ok := n.integer(64); ok && column.base != affinityReal {
		return integer, nil
	}
	if column.base == affinityNone && !strings.ContainsAny(f.Text, ".eE") { // a long id is never shown as 1.8e+19
		return f.Text, nil
	}
	// A column without affinity can keep every digit, so it is as strict as a key.
	if float, ok := n.float(f, 64, inKey || column.base == affinityNone); ok {
		return float, nil
	}
	if column.base == affinityNone {
		return f.Text, nil
	}
	return nil, errLosesDigits
}
