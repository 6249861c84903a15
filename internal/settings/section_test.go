package settings

import (
	"maps"
	"testing"
)

func TestAnUnknownKeyGetsTheNearestKnownOne(t *testing.T) {
	s := new(Reader).Properties(map[string]string{"insert.mod": "x", "Topics": "x", "ab": "x", "other": "x", "log.level": "x", "blank": ""})
	s.Text("insert.mode")
	got := maps.Collect(s.Unknown("topics", "id", "log.*"))
	want := map[string]string{"insert.mod": " (did you mean insert.mode?)", "Topics": " (did you mean topics?)", "ab": "", "other": ""}
	if !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestEveryWrongPropertyIsNamed(t *testing.T) {
	var r Reader
	s := r.Properties(map[string]string{"mode": " UPSERT ", "blank": " ", "create": "yes"})
	if mode, blank, create := s.Choice("mode", "insert", "upsert"), s.Flag("blank"), s.Flag("create"); mode != "upsert" || blank || create {
		t.Error(mode, blank, create)
	}
	s.Require("topics", false, "list one")
	if got, want := r.All().Error(), "create is \"yes\"; it must be one of false, true\ntopics: list one"; got != want {
		t.Errorf("got %q", got)
	}
}
