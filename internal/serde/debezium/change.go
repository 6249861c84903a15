// Package debezium reads Debezium's change events.
package debezium

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/rekap/rekap/internal/serde"
)

// The operations that change one row.
const (
	Create = "c"
	Read   = "r"
	Update = "u"
	Delete = "d"
)

// Change is the envelope of one event.
type Change struct {
	Operation     string
	Before, After serde.Value
}

// Open reports false for a value that is no envelope.
func Open(value *serde.Value) (c Change, isEnvelope bool) {
	operation := value.Member("op")
	hasParts := value.Index("after") >= 0 || value.Index("before") >= 0 || value.Index("source") >= 0
	return Change{operation.Text, value.Member("before"), value.Member("after")}, operation.Shape == serde.StringShape && hasParts
}

// CheckOperation refuses an event that is not about one row. Its error completes a sentence about the value.
func (c *Change) CheckOperation() error {
	switch c.Operation {
	case Delete:
		return nil
	case Create, Read, Update:
		if c.After.IsNull() {
			return fmt.Errorf("has the operation %q, but no row in after", c.Operation)
		}
		return nil
	case "t":
		return errors.New("says that the source's table was truncated, and names no rows; remove the earlier rows by hand, " +
			"or have Debezium skip such events (skipped.operations=t)")
	default:
		return fmt.Errorf("has the operation %.20q, which changes no row", c.Operation)
	}
}

// placeholder is what Debezium writes by default for a large column that an update has left as it was.
const placeholder = "__debezium_unavailable_value"

// IsUnavailable reports whether a column holds the placeholder, in the form that its type takes.
func IsUnavailable(column *serde.Value) bool {
	switch items := column.Items; {
	case column.Shape < serde.ArrayShape:
		return column.Text == placeholder || column.Text == `{"`+placeholder+`":"`+placeholder+`"}`
	case len(items) == 1:
		return items[0].Text == placeholder
	case len(items) != len(placeholder):
		return column.Text == `["`+placeholder+`"]`
	}
	for i := range column.Items { // an array of integers has its bytes
		if column.Items[i].Text != strconv.Itoa(int(placeholder[i])) {
			return false
		}
	}
	return true
}
