package event

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestParseTemperature(t *testing.T) {
	for _, c := range []struct {
		text string
		unit Unit
		want Temperature
	}{
		{"24.5", Celsius, 24_500_000},
		{"-0", Celsius, 0},
		{"+.5", Celsius, 500_000},
		{"010", Kelvin, -263_150_000},
		{"74.93588199999998", Celsius, 74_935_882},
		{"0.0000005", Celsius, 1},
		{"-0.0000005", Celsius, -1},
		{"0.00000049999", Celsius, 0},
		{"2.45E1", Celsius, 24_500_000},
		{"-5e-7", Celsius, -1},
		{"1e-99999999999999999999", Celsius, 0},
		{"39.02", Fahrenheit, 3_900_000},
		{"0", Fahrenheit, -17_777_778},
		{"32.0000009", Fahrenheit, 1},
		{"300", Kelvin, 26_850_000},
	} {
		if got, err := ParseTemperature(c.text, c.unit); err != nil || got != c.want {
			t.Errorf("%q in unit %d: got %d, %v; want %d", c.text, c.unit, got, err, c.want)
		}
	}
}

func TestParseTemperatureRefuses(t *testing.T) {
	for _, text := range []string{
		"", "-", ".", "NaN", "Inf", "1/3", "0x10", "1_0", "1,5", " 1", "1e", "--1", "1.2.3",
		"1e13", "1e999999999999999999999", "0." + strings.Repeat("1", 400),
	} {
		if got, err := ParseTemperature(text, Celsius); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestFixedRoundsHalfAwayFromZero(t *testing.T) {
	for f, want := range map[float64]string{
		25.125: "25.13", -25.125: "-25.13", 2.675: "2.68", 1.005: "1.01", 24: "24.00",
		-0.004: "0.00", -0.005: "-0.01", 99.995: "100.00", 1e-7: "0.00",
	} {
		if got, err := FromFloat(f); err != nil || got.Fixed() != want {
			t.Errorf("%v: got %s, %v; want %s", f, got.Fixed(), err, want)
		}
	}
	if _, err := FromFloat(math.NaN()); err == nil {
		t.Error("NaN was accepted")
	}
}

func FuzzTemperature(f *testing.F) {
	for _, seed := range []string{"24.5", "-0.0000005", "100", "0", "999999999999.9999995", "1e3", "007."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseTemperature(text, Celsius)
		if err != nil {
			return
		}
		exact, err := parseExact(text)
		if err != nil {
			t.Fatalf("only the quick path reads %q: %v", text, err)
		}
		if want, _ := roundToMillionths(exact); got != want {
			t.Fatalf("%q: the quick path gives %d, exact arithmetic %d", text, got, want)
		}
		if again, _ := ParseTemperature(got.String(), Celsius); again != got {
			t.Fatalf("%d prints as %s, which reads as %d", got, got, again)
		}
	})
}

func TestAFloatIsReadAsItsShortestText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		f := float64(random.Int64N(2e10)-1e10) / math.Pow10(random.IntN(12))
		for _, f := range []float64{f, math.Nextafter(f, 0)} {
			want, wantErr := ParseTemperature(strconv.FormatFloat(f, 'g', -1, 64), Celsius)
			if got, err := FromFloat(f); got != want || (err == nil) != (wantErr == nil) {
				t.Fatalf("%v gave %d, %v; want %d, %v", f, got, err, want, wantErr)
			}
		}
	}
}
