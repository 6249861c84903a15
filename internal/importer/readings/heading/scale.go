package heading

import (
	"regexp"
	"strings"
)

// scales are the ways to say that values are in tenths, hundredths or thousandths of a degree.
// The groups of each pattern are what it must leave in the text.
var scales = [...]*regexp.Regexp{scale("deci|tenth", "10", "1"), scale("centi|hundredth", "100", "01"), scale("milli|thousandth", "1000", "001")}

func scale(prefixes, factor, decimals string) *regexp.Regexp {
	const unit = `(°|deg|grad|celsius|fahrenheit|kelvin|[cfk]\b)`
	return regexp.MustCompile(`\b(?:` + prefixes + `)s?(?:\b|` + unit + `)|(?:(\b|temp|\b[cfk])x|[×*]|\b1/) ?` + factor + `\b|\b` + factor + `x\b` +
		`|(?:\bx|[×*]|(?:scale|factor)\W*) ?0[.,]` + decimals + `\b|\b0[.,]` + decimals + ` ?` + unit)
}

var (
	// milliPrefix is a small m before the unit: m°C, temp_mC.
	milliPrefix = regexp.MustCompile(`(^|[^\pL\d])m(°|deg|[CcK]\b)`)
	// A fraction of a degree beside these words is a property of the probe.
	tolerance = regexp.MustCompile(`±|\+/?-|resol|accura|precis|toleran|offset|hyster|calib`)
)

// CutScale returns by how many decimal places a unit is shifted, such as 3 for millicelsius, and the text without that.
func CutScale(text string) (places int, rest string) {
	if milliPrefix.MatchString(text) {
		return 3, milliPrefix.ReplaceAllString(text, "$1$2")
	}
	words := spaced(strings.ReplaceAll(withDegreeSigns(text), "\ufffd", "°"))
	for i, pattern := range scales {
		if pattern.MatchString(words) && !tolerance.MatchString(words) {
			return i + 1, strings.TrimSpace(pattern.ReplaceAllString(words, "$1$2$3"))
		}
	}
	return 0, text
}
