package serde

import (
	"encoding/base64"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendJSON writes what the value means as JSON that needs no schema. Bytes become base64. The name is for errors.
func (v *Value) AppendJSON(text []byte, name string) ([]byte, error) {
	switch isContainer := v.Shape >= ArrayShape && (v.Type == nil || v.Type.Kind() == JSON && logicalTypes[v.Type.Name].decode == nil); {
	case isContainer && v.Text != "":
		return append(text, v.Text...), nil
	case isContainer:
		return v.appendItems(text, name)
	}
	switch field, err := v.Field(name); {
	case err != nil:
		return nil, err
	case field.Null:
		return append(text, "null"...), nil
	case field.Kind == Bytes:
		return append(base64.StdEncoding.AppendEncode(append(text, '"'), []byte(v.Text)), '"'), nil
	case field.Kind == Boolean, field.Kind == JSON, field.Kind.IsNumber() && IsJSONNumber(field.Text):
		return append(text, field.Text...), nil
	default:
		return jsontext.AppendQuote(text, field.Text)
	}
}

func (v *Value) appendItems(text []byte, name string) (_ []byte, err error) {
	brackets := "[]"
	if v.Shape == ObjectShape {
		brackets = "{}"
	}
	text = append(text, brackets[0])
	for i := range v.Items {
		item, itemName := &v.Items[i], name
		if i > 0 {
			text = append(text, ',')
		}
		if v.Shape == ObjectShape {
			if text, err = jsontext.AppendQuote(text, item.Name); err != nil {
				return nil, errNotUnicode(item.Name)
			}
			if text = append(text, ':'); name == "" {
				itemName = item.Name
			}
		}
		if text, err = item.AppendJSON(text, itemName); err != nil {
			return nil, err
		}
	}
	return append(text, brackets[1]), nil
}
