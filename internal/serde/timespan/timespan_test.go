package timespan

import "testing"

func TestParseRoundAndFormat(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0s", "1500ms": "1.5s", "1m": "60s", "15 m": "15m", "1d": "24h", "168h": "7d", "30.001s": "31s", "49h1s": "50h", "500h": "21d",
	} {
		if d, err := Parse(text); err != nil || Format(RoundUp(d)) != want {
			t.Errorf("%s: got %s, %v; want %s", text, Format(RoundUp(d)), err, want)
		}
	}
	for _, text := range []string{"", "5", "-1s", "1.5d", "99999999d", "soon"} {
		if d, err := Parse(text); err == nil {
			t.Errorf("%q was read as %s", text, d)
		}
	}
}
