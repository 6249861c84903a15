package event

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// unwrap undoes what Kafka Connect's JsonConverter does to an envelope. It writes
// a line of a file as a JSON string, by default as the payload beside a schema.
func unwrap(text string) (envelope string, ok bool) {
	value := jsontext.Value(text)
	if strings.Contains(text, `"payload"`) && value.Kind() == '{' {
		var members map[string]jsontext.Value
		if json.Unmarshal(value, &members) != nil || len(members) != 2 || members["schema"] == nil {
			return "", false
		}
		value = members["payload"]
		if value.Kind() == '{' {
			return string(value), true
		}
	}
	ok = value.Kind() == '"' && json.Unmarshal(value, &envelope) == nil
	return envelope, ok
}
