package cli

import (
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestAPrefixGoesBeforeDefaultsButNotBeforeNamesThatAreGiven(t *testing.T) {
	for line, want := range map[string]string{
		"":                                  "m8-suhu-kejadian m8-suhu-rangkuman m8-perekap-streams sink-jdbc-suhu rangkuman",
		"--prefix=eu-1":                     "eu-1-m8-suhu-kejadian eu-1-m8-suhu-rangkuman eu-1-m8-perekap-streams eu-1-sink-jdbc-suhu eu_1_rangkuman",
		"REKAP_PREFIX=a_":                   "a_m8-suhu-kejadian a_m8-suhu-rangkuman a_m8-perekap-streams a_sink-jdbc-suhu a_rangkuman",
		"--prefix=a --group=g REKAP_VIEW=":  "a-m8-suhu-kejadian a-m8-suhu-rangkuman g a-sink-jdbc-suhu ",
		"--prefix=a- REKAP_EVENTS_TOPIC=in": "in a-m8-suhu-rangkuman a-m8-perekap-streams a-sink-jdbc-suhu a_rangkuman",
	} {
		t.Run(line, func(t *testing.T) {
			args := []string{"up"}
			for word := range strings.FieldsSeq(line) {
				if name, value, _ := strings.Cut(word, "="); strings.HasPrefix(name, "REKAP_") {
					t.Setenv(name, value)
				} else {
					args = append(args, word)
				}
			}
			parsed, err := newParser(t.Context(), &console{out: io.Discard, err: io.Discard}, func() {}).Parse(args)
			testenv.Must(t, err)
			up, _ := reflect.TypeAssert[upCommand](parsed.Selected().Target)
			got := fmt.Sprintln(up.Pipeline.EventsTopic, up.Pipeline.SummariesTopic, up.Perekap.Names.Group, up.Sink.ConnectorName, up.Sink.View)
			if got != want+"\n" {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestAPrefixThatCannotNameATableIsRefused(t *testing.T) {
	for _, text := range []string{"Prod", "a.b", "1st", "a b", strings.Repeat("a", 33)} {
		if new(prefix).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q is taken", text)
		}
	}
}
