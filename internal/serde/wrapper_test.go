package serde

import (
	"fmt"
	"testing"
)

func TestARecordReadsTheSameWhetherOrNotItsSchemaIsRecent(t *testing.T) {
	const head = `{"schema":{"type":"struct","fields":[{"field":"n","type":"int32","name":"org.apache.kafka.connect.data.Date"}]},"payload":`
	read := func(text string, isRecent bool) string {
		prepare := func() {
			for i := range recentWrappers {
				recentWrappers[i].Store(nil)
			}
			if isRecent && !IsWrapped(head+"{}}") {
				t.Fatal("the head is no wrapper's")
			}
		}
		var picked, inWrapper [1]Field
		prepare()
		value, err := Decode(nil, text)
		written, _ := value.AppendJSON(nil, "")
		prepare()
		pickErr := NewPicker(nil, []FieldPath{{"n"}}).Pick(text, picked[:])
		prepare()
		wrapperErr := NewPicker(nil, []FieldPath{{"payload", "n"}}).Pick(text, inWrapper[:])
		return fmt.Sprint(string(written), err, picked, pickErr, inWrapper, wrapperErr)
	}
	for _, rest := range []string{`{"n":1}}`, ` {"n":1} } `, `null}`, `7}`, `}`, `{"n":1}`, `{"n":1}}}`, `{"n":1},"more":{}}`, `{"n":1,"n":2}}`, `{"n":"x"}}`} {
		if got, want := read(head+rest, true), read(head+rest, false); got != want {
			t.Errorf("%s: got %s, want %s", rest, got, want)
		}
	}
}
