package transform

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/debezium"
)

const unwrapClass = "io.debezium.transforms.ExtractNewRecordState"

// onDelete is what becomes of the event of a deleted row.
type onDelete int

const (
	dropDelete onDelete = iota
	deleteAsTombstone
	markDelete
)

// unwrapper puts the row in the place of a change event.
type unwrapper struct {
	onDelete
	keepsTombstones bool
	added           []addedField
}

type addedField struct {
	name string
	path []string
}

var deleteModes = map[string]unwrapper{
	"tombstone": {onDelete: deleteAsTombstone}, "drop": {}, "delete-to-tombstone": {onDelete: deleteAsTombstone},
	"rewrite": {onDelete: markDelete}, "rewrite-with-tombstone": {onDelete: markDelete, keepsTombstones: true},
}

// Unwrap is what Debezium's own JDBC sink does to a record.
func Unwrap(r *Record) error {
	return (&unwrapper{onDelete: deleteAsTombstone, keepsTombstones: true}).apply(r)
}

func readUnwrap(o options) func(*Record) error {
	const modeKey = "delete.tombstone.handling.mode"
	u := deleteModes[o.choice(modeKey, "tombstone", "drop", "delete-to-tombstone", "rewrite", "rewrite-with-tombstone")]
	// Before Debezium 2.5, these two said the same.
	deletes, dropsTombstones := o.choice("delete.handling.mode", "drop", "none", "rewrite"), o.choice("drop.tombstones", "true", "false")
	if o.text(modeKey) == "" && o.text("delete.handling.mode")+o.text("drop.tombstones") != "" {
		u = unwrapper{onDelete: map[string]onDelete{"none": deleteAsTombstone, "rewrite": markDelete}[deletes], keepsTombstones: dropsTombstones == "false"}
	}
	prefix := o.all.TextOr(o.prefix+"add.fields.prefix", "__")
	for _, item := range o.list("add.fields") {
		path, name, _ := strings.Cut(item, ":")
		u.added = append(u.added, addedField{prefix + cmp.Or(name, strings.ReplaceAll(path, ".", "_")), envelopePath(path)})
	}
	// No header becomes a column.
	o.all.Ignore(o.prefix+"add.headers", o.prefix+"add.headers.prefix")
	o.require("route.by.field", o.text("route.by.field") == "", "a topic fills one table; have Debezium route the records to a topic for each")
	replacesNull := o.flag(ReplaceNull)
	return func(r *Record) error {
		if replacesNull {
			r.Value = r.Value.WithDefaults()
		}
		return u.apply(r)
	}
}

func envelopePath(field string) []string {
	switch {
	case strings.Contains(field, "."):
		return strings.SplitN(field, ".", 2)
	case slices.Contains([]string{"op", "ts_ms", "ts_us", "ts_ns"}, field):
		return []string{field}
	case slices.Contains([]string{"id", "total_order", "data_collection_order"}, field):
		return []string{"transaction", field}
	default:
		return []string{"source", field}
	}
}

// apply also knows an event without a schema, which Debezium's own class passes on as it is.
func (u *unwrapper) apply(r *Record) error {
	change, isEnvelope := debezium.Open(&r.Value)
	isDelete := change.Operation == debezium.Delete
	switch {
	case r.Value.IsNull() && !u.keepsTombstones, isEnvelope && isDelete && u.onDelete == dropDelete:
		return ErrDropped
	case !isEnvelope:
		return nil
	case isDelete && u.onDelete == deleteAsTombstone:
		r.Value = serde.Value{}
		return nil
	}
	if err := change.CheckOperation(); err != nil {
		return fmt.Errorf("the value %w", err)
	}
	row := change.After
	if isDelete {
		row = change.Before
	}
	if row.Shape != serde.ObjectShape {
		return fmt.Errorf("the value has the operation %q, but no row with fields", change.Operation)
	}
	members := slices.Clone(row.Items)
	if u.onDelete == markDelete {
		members = put(members, "__deleted", stringValue(fmt.Sprint(isDelete)))
	}
	for _, field := range u.added {
		member, err := r.Value, error(nil)
		for i := 0; i < len(field.path) && err == nil; i++ {
			member, err = take(&member, field.path[i])
		}
		if err != nil {
			return fmt.Errorf("the value %w for add.fields", err)
		}
		members = put(members, field.name, member)
	}
	r.Value = row.WithItems(members)
	return nil
}
