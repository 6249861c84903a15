package serde

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

var timeSamples = [][2]string{
	{"", "2026-11-07T08:05:00.25+07:00"}, {"", "2026-10-25 02:30"}, {"", "1794038700123"}, {"", "1.7940387e9"}, {"%s", "-86400.5"}, {"%Q", "1500"},
	{"%d/%m/%Y %I:%M %p", "7/11/2026 8:05 AM"}, {"%F %T.%f%z", "2026-11-07 15:05:00.25+07:00"}, {"%Y%m%d%H%M", "202603290230"},
}

// dependsOnTheZoneAsItSays reads a time in two zones that are two hours apart.
func dependsOnTheZoneAsItSays(format, text string) error {
	if _, err := CheckTimeFormat(format); format != "" && err != nil {
		return nil //nolint:nilerr // the job's file is refused
	}
	read := func(zone *time.Location) (time.Time, bool, error) {
		reader := NewTimeReader("in", format, zone)
		return reader.Read(Field{Kind: Text, Text: text})
	}
	inUTC, isLocal, err := read(time.UTC)
	inEast, _, eastErr := read(time.FixedZone("", 2*60*60))
	_, _, errWithoutZone := read(nil)
	switch apart := inUTC.Sub(inEast); {
	case (err == nil) != (eastErr == nil):
		return fmt.Errorf("it is read in only one zone: %w, %w", err, eastErr)
	case err != nil && !strings.Contains(err.Error(), "in.time_format"):
		return fmt.Errorf("the error names no cure: %w", err)
	case err != nil:
		return nil //nolint:nilerr // it is refused
	case isLocal && (apart != 2*time.Hour || errWithoutZone == nil), !isLocal && (apart != 0 || errWithoutZone != nil):
		return fmt.Errorf("local is %t, but it reads as %s and %s, and without a zone gives %w", isLocal, inUTC, inEast, errWithoutZone)
	default:
		return nil
	}
}

func TestDamagedTimesNeverTakeAZoneUnawares(t *testing.T) {
	const characters = "0123456789-+:.TZ e%YmdHzf"
	random := rand.New(rand.NewPCG(1, 2))
	for _, sample := range timeSamples {
		for range 2000 {
			damaged := sample
			part := &damaged[min(random.IntN(4), 1)]
			at, c := random.IntN(len(*part)+1), random.IntN(len(characters))
			*part = (*part)[:at] + characters[c:c+random.IntN(2)] + (*part)[min(len(*part), at+random.IntN(2)):]
			if err := dependsOnTheZoneAsItSays(damaged[0], damaged[1]); err != nil {
				t.Fatalf("%q: %v", damaged, err)
			}
		}
	}
}

func FuzzTime(f *testing.F) {
	for _, sample := range timeSamples {
		f.Add(sample[0], sample[1])
	}
	f.Fuzz(func(t *testing.T, format, text string) {
		if err := dependsOnTheZoneAsItSays(format, text); err != nil {
			t.Fatal(err)
		}
	})
}
