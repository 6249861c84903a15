package join

import (
	"errors"
	"fmt"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/debezium"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// open returns the record that is joined in the place of an input's own. If it fails, that is the record itself.
func (d *Decoder) open(side spec.Side, r *stream.Record) (*stream.Record, error) {
	in, other := &d.join.Inputs[side], &d.join.Inputs[side.Other()]
	// A key that is compared with a field must be what it means. Otherwise it stays bytes, whatever they start with.
	meetsField := in.KeyField == "" && (other.KeyField != "" || other.Debezium)
	if !in.Debezium && !meetsField {
		return r, nil
	}
	opened := *r
	var err error
	if r.Key != nil {
		if opened.Key, err = d.openKey(r, in.Debezium); err != nil {
			return r, fmt.Errorf("the key %w", err)
		}
	}
	if in.Debezium && r.Value != nil {
		if opened.Value, err = d.rowAfter(r); err != nil {
			return r, fmt.Errorf("the value %w", err)
		}
	}
	return &opened, nil
}

// openKey takes a key of Debezium's that has one column for that column's value.
func (d *Decoder) openKey(r *stream.Record, isDebezium bool) ([]byte, error) {
	field, err := serde.KeyField(d.schemas, r.KeyText())
	if isDebezium && err == nil {
		if key, notJSON := serde.Decode(d.schemas, r.KeyText()); notJSON == nil && key.Shape == serde.ObjectShape && len(key.Items) == 1 {
			field, err = key.Items[0].At(nil, key.Items[0].Name)
		}
	}
	if err != nil || field.Kind == serde.JSON || field.Kind == serde.Boolean {
		return []byte(field.Text), err
	}
	return serde.Key(field)
}

var errNoChange = errors.New("is no change event of Debezium's, as it lacks op and after; if a transform has unwrapped it, leave debezium out")

// rowAfter returns the row as JSON, or nil if it was deleted.
func (d *Decoder) rowAfter(r *stream.Record) ([]byte, error) {
	value, err := serde.Decode(d.schemas, r.Text())
	if err != nil || value.IsNull() {
		return nil, err
	}
	change, isEnvelope := debezium.Open(&value)
	if !isEnvelope {
		return nil, errNoChange
	}
	if err := change.CheckOperation(); err != nil || change.Operation == debezium.Delete {
		return nil, err
	}
	for i := range change.After.Items {
		if column := &change.After.Items[i]; debezium.IsUnavailable(column) {
			return nil, fmt.Errorf("lacks the column %.100q, which is large and did not change; give the source's table REPLICA IDENTITY FULL", column.Name)
		}
	}
	return change.After.AppendJSON(nil, "")
}
