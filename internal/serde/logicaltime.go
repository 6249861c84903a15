package serde

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const withoutOffset = "2006-01-02T15:04:05.999999999"

func sinceEpoch(unit time.Duration, layout string) func(*Value) (string, bool) {
	inSecond := int64(time.Second / unit)
	return func(v *Value) (string, bool) {
		n, ok := v.whole()
		return time.Unix(n/inSecond, n%inSecond*int64(unit)).UTC().Format(layout), ok
	}
}

func decodeDate(v *Value) (string, bool) {
	days, ok := v.whole()
	return time.Unix(days*24*60*60, 0).UTC().Format(time.DateOnly), ok && days == int64(int32(days))
}

// infinities are the numbers that Debezium writes for PostgreSQL's: in dates of a snapshot and of the log, and in timestamps of each unit.
var infinities = map[[2]string]string{
	{PlainInt32, "-622191234"}: "infinity", {PlainInt32, "-625821272"}: "-infinity",
	{PlainInt32, "-2147472692"}: "infinity", {PlainInt32, "-2147472691"}: "-infinity",
	{PlainInt64, "9223372036825200"}: "infinity", {PlainInt64, "-9223372036832400"}: "-infinity",
	{PlainInt64, "9223372036825200000"}: "infinity", {PlainInt64, "-9223372036832400000"}: "-infinity",
}

func orInfinity(decode func(*Value) (string, bool)) func(*Value) (string, bool) {
	return func(v *Value) (string, bool) {
		if infinity, ok := infinities[[2]string{v.Type.Plain, v.Text}]; ok {
			return infinity, true
		}
		return decode(v)
	}
}

func sinceMidnight(unit time.Duration) func(*Value) (string, bool) {
	layout := "15:04:05." + strings.Repeat("0", int(math.Round(math.Log10(float64(time.Second/unit)))))
	day := int64(24 * time.Hour / unit)
	return func(v *Value) (string, bool) {
		n, ok := v.whole()
		if n == day {
			return "24:00:00", ok
		}
		return time.Unix(0, n*int64(unit)).UTC().Format(layout), ok && n >= 0 && n < day
	}
}

func withoutZ(v *Value) (string, bool) {
	text, ok := decodeString(v)
	return strings.TrimSuffix(text, "Z"), ok
}

// elapsed takes a float too, as Debezium once wrote durations.
func elapsed(unit time.Duration) func(*Value) (string, bool) {
	inSecond := int64(time.Second / unit)
	return func(v *Value) (string, bool) {
		n, ok := v.whole()
		if float, err := strconv.ParseFloat(v.Text, 64); !ok && err == nil && v.Shape == NumberShape {
			n, ok = int64(float), float == float64(int64(float))
		}
		return FormatDuration(n/inSecond, n%inSecond*int64(unit)), ok
	}
}

func decodeAvroDuration(v *Value) (string, bool) {
	if v.Shape != BytesShape || len(v.Text) != 12 {
		return "", false
	}
	part := func(i int) int64 { return int64(binary.LittleEndian.Uint32([]byte(v.Text[4*i:]))) }
	clock := FormatDuration(part(2)/1e3, part(2)%1e3*1e6)
	if part(0) == 0 && part(1) == 0 {
		return clock, true
	}
	return fmt.Sprintf("P%dM%dD%s", part(0), part(1), clock[1:]), true
}

// FormatDuration writes PT1H2M3.5S, as Java does. The two arguments must not differ in sign.
func FormatDuration(seconds, nanos int64) string {
	sign, text := "", "PT"
	if seconds < 0 || nanos < 0 {
		sign, seconds, nanos = "-", -seconds, -nanos
	}
	if hours := seconds / 3600; hours > 0 {
		text += fmt.Sprintf("%s%dH", sign, hours)
	}
	if minutes := seconds / 60 % 60; minutes > 0 {
		text += fmt.Sprintf("%s%dM", sign, minutes)
	}
	if seconds%60 > 0 || nanos > 0 || text == "PT" {
		text += fmt.Sprintf("%s%d%sS", sign, seconds%60, strings.TrimRight(fmt.Sprintf(".%09d", nanos), "0"))
	}
	return strings.Replace(text, ".S", "S", 1)
}

// Seconds returns a Duration as a decimal number, unless it has days or months, whose length varies.
func Seconds(duration string) (text string, ok bool) {
	clock, ok := strings.CutPrefix(strings.Replace(duration, "P0Y0M0DT", "PT", 1), "PT")
	sign := ""
	if strings.Contains(clock, "-") {
		sign = "-"
	}
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(clock, "-", "")))
	return fmt.Sprintf("%s%d.%09d", sign, d/time.Second, d%time.Second), ok && err == nil
}
