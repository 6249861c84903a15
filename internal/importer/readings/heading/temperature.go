package heading

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/rekap/rekap/pkg/event"
)

var (
	temperatureWord = regexp.MustCompile(`temperat|temp$|^(suhu|teplota|lampotila|sicaklik)$|температур|温度|溫度|気温|气温|온도|기온`)
	// Weather stations run the unit into the name: tempf, temp1f, tmpc.
	wordWithUnit = regexp.MustCompile(`^(?:te?mp(?:erature)?(?:in|out|\d*)|suhu)([cfk])$`)
	// The odd characters are the degree sign as other code pages leave it.
	explicitUnit = regexp.MustCompile(`(?i)(?:[°ø¡*\x{fffd}]|(?:^|[^a-z])(?:deg(?:rees?)?|grad|derajat))[ ._]?([cfk])(?:$|[^a-z])` +
		`|[(\[] ?([cfk]) ?[)\]]|(c)el[sc]ius|(c)entigrade|(f)ahrenheit|(k)elvin`)
	unitAlone = regexp.MustCompile(`(?i)^[(\[]?(?:[°ø¡*\x{fffd}]|deg(?:rees?)?|grad|derajat)?[ ._]?` +
		`(?:(c)(?:el|el[sc]ius|entigrade)?|(f)(?:ahrenheit)?|(k)(?:elvin)?)[)\]]?$`)

	// otherWords mark a column that is in degrees, or about the temperature, but is not a reading of it.
	otherWords = vocabularyOf(`dew dewpoint dewpt dewp dp dpt td tdew dewtemp taupunkt embun rosee rocio setpoint set target soll sollwert
		alarm alert threshold limit feels feel feelslike apparent index heatindex chill windchill humidex wet wetbulb
		unit units scale id status flag quality qc color colour offset delta error trend min max minimum maximum std stddev`)
	otherQuantity = regexp.MustCompile(`^(?:hum|rh$|relhum|press|volt|vbat|batt?$|battery|co$|pm$|voc|rssi|signal|lux|illum|wind$|rain|precip|` +
		`dew|setpoint|power|energy|moist|kelemba|tekanan)|feucht|druck`)
	// labelWords make a letter beside them a label and not a unit: type K, probe F.
	labelWords = vocabularyOf("type typ tipe probe sensor channel ch zone room block")
	otherUnits = vocabularyOf(`% %rh rh% rh %r.h. %rf percent pa hpa kpa mbar bar mb inhg mmhg psi ppm ppb v mv a ma w kw wh kwh
		lx lux db dbm m mm cm km m/s km/h mph s ms sec g kg g/m3 μg/m3 ug/m3 w/m2`)
)

// IsTemperature reports whether a column of this name holds measured temperatures.
func IsTemperature(name string) bool {
	if otherWords.inAny(name) {
		return false
	}
	words := Words(name)
	return len(StatedUnits(name)) > 0 ||
		(len(words) == 2 && words[0] == "t" && len(Units(name)) > 0) ||
		slices.ContainsFunc(words, func(word string) bool {
			return temperatureWord.MatchString(withoutNumber(word)) || wordWithUnit.MatchString(word)
		})
}

// Quantity is what a row's label says that it measured.
type Quantity int

// A label such as "probe 2" names no quantity.
const (
	NoQuantity Quantity = iota
	Temperature
	OtherQuantity
)

// QuantityOf relies on the last word that names one, as in sensor.temperature_humidity_1_battery.
func QuantityOf(label string) Quantity {
	for _, word := range slices.Backward(Words(label)) {
		isTemperature := IsTemperature(word)
		if otherQuantity.MatchString(withoutNumber(word)) || (isTemperature && otherWords.inAny(label)) {
			return OtherQuantity
		} else if isTemperature {
			return Temperature
		}
	}
	if IsTemperature(label) {
		return Temperature
	}
	return NoQuantity
}

// StatedUnits returns the scales that the text names beyond doubt: "°F", "(K)", "Celsius".
func StatedUnits(text string) []event.Unit {
	var units []event.Unit
	for _, match := range explicitUnit.FindAllStringSubmatch(withDegreeSigns(text), -1) {
		units = withUnit(units, strings.Join(match[1:], ""))
	}
	return units
}

// Units returns the scales in a temperature column's name, where a letter is enough: "temp_f".
func Units(name string) []event.Unit {
	units := StatedUnits(name)
	if len(units) > 0 {
		return units
	}
	words := Words(name)
	for i, word := range words {
		if match := wordWithUnit.FindStringSubmatch(word); match != nil {
			word = match[1]
		}
		isLabel := (i > 0 && labelWords[words[i-1]]) || (i+1 < len(words) && strings.HasPrefix(words[i+1], "typ"))
		if !isLabel {
			units = withUnit(units, word)
		}
	}
	return units
}

var (
	// measured is a value with its unit, as an alarm limit is.
	measured = regexp.MustCompile(`\d ?(?:[°\x{fffd}*]|(?i:deg\w*))? ?(?i:celsius|fahrenheit|kelvin|[cfk])\b`)
	// bracketed is a letter that may as well be the sign of a copyright.
	bracketed = regexp.MustCompile(`(?i)[(\[] ?[cfk] ?[)\]]`)
)

// UnitsAbove returns the scales that a line above a table states for its values: "Unit: F", "All values in °C".
func UnitsAbove(line string) []event.Unit {
	line = measured.ReplaceAllString(withDegreeSigns(line), "")
	words := Words(line)
	switch {
	case slices.ContainsFunc(words, func(word string) bool { return otherWords[word] && !unitWords[word] }):
		return nil
	case MentionsUnit(line) && len(words) <= 4:
		return withUnit(StatedUnits(line), words[len(words)-1])
	case !slices.ContainsFunc(words, temperatureWord.MatchString):
		line = bracketed.ReplaceAllString(line, "")
	}
	return StatedUnits(line)
}

// HasUnit reports whether a column's title gives a unit of any kind, as that of a measurement does.
func HasUnit(title string) bool {
	_, bracket, _ := strings.Cut(strings.ReplaceAll(title, "[", "("), "(")
	return len(StatedUnits(title)) > 0 || IsOtherUnit(bracket)
}

// standIns are what people type for want of a degree sign, and what a wrong decoding leaves of it.
var standIns = strings.NewReplacer("˚", "°", "º", "°", "Â°", "°", "oC", "°C", "oF", "°F")

func withDegreeSigns(text string) string { return norm.NFKC.String(standIns.Replace(text)) }

func withUnit(units []event.Unit, letter string) []event.Unit {
	if unit, ok := unitOfLetter(letter); ok && !slices.Contains(units, unit) {
		return append(units, unit)
	}
	return units
}

func unitOfLetter(letter string) (event.Unit, bool) {
	i := slices.Index([]string{"c", "C", "f", "F", "k", "K"}, letter)
	return [...]event.Unit{event.Celsius, event.Fahrenheit, event.Kelvin}[i/2], i >= 0
}

// Unit reads a text that is a temperature's unit and nothing else.
func Unit(text string) (event.Unit, bool) {
	if unit, ok := unitOfLetter(strings.TrimPrefix(text, "°")); ok {
		return unit, true
	}
	match := unitAlone.FindStringSubmatch(withDegreeSigns(text))
	if match == nil {
		return 0, false
	}
	return unitOfLetter(strings.Join(match[1:], ""))
}

// IsOtherUnit reports whether the text is the unit of something other than temperature.
func IsOtherUnit(text string) bool {
	return otherUnits[strings.ToLower(strings.ReplaceAll(strings.Trim(norm.NFKC.String(text), "()[]"), " ", ""))]
}

// IsAnyUnit reports whether the text is a unit of any kind.
func IsAnyUnit(text string) bool {
	_, ok := Unit(text)
	return ok || IsOtherUnit(text)
}
