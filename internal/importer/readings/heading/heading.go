// Package heading says what a column's name suggests about its content.
package heading

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var accent, innerCapital, wordLetters = regexp.MustCompile(`\p{Mn}`), regexp.MustCompile(`(\p{Ll})(\p{Lu})|_`), regexp.MustCompile(`[\pL\p{Nd}]+`)

// Words splits a name at punctuation and at capitals inside a word, in lower
// case and without accents: "airTemp (°C)" gives air, temp, c.
func Words(name string) []string {
	return wordLetters.FindAllString(spaced(norm.NFC.String(accent.ReplaceAllString(norm.NFKD.String(name), ""))), -1)
}

func spaced(name string) string { return strings.ToLower(innerCapital.ReplaceAllString(name, "$1 $2")) }

// Key is the name without its spelling: "Sensor ID" and "sensor_id" share one.
func Key(name string) string { return strings.Join(Words(name), "") }

type vocabulary map[string]bool

func vocabularyOf(words string) vocabulary {
	v := vocabulary{}
	for word := range strings.FieldsSeq(words) {
		v[word] = true
	}
	return v
}

// inAny reports whether one of the name's words, less a trailing number, is in the vocabulary.
func (v vocabulary) inAny(name string) bool {
	return slices.ContainsFunc(Words(name), func(word string) bool { return v[withoutNumber(word)] })
}

// isWhole reports whether the name is in the vocabulary, with or without a
// remark in brackets and the outer parts of a JSON path.
func (v vocabulary) isWhole(name string) bool {
	if bracket := strings.IndexAny(name, "(["); bracket > 0 {
		name = name[:bracket]
	}
	for more := true; more; _, name, more = strings.Cut(name, ".") {
		if v[Key(name)] {
			return true
		}
	}
	return false
}

func withoutNumber(word string) string { return strings.TrimRight(word, "0123456789") }

var (
	dateWords = vocabularyOf("date datetime day tanggal tgl datum fecha data 日期 日付 日時 날짜 дата")
	timeWords = vocabularyOf(`time timestamp datetime ts t dt epoch unix unixtime utc at created recorded measured when
		hour waktu jam pukul zeit uhrzeit zeitstempel zeitpunkt tijd heure horodatage hora ora 时间 時間 時刻 시간 время`)
	indexWords   = vocabularyOf("id index no nr number record row")
	unitWords    = vocabularyOf("unit units uom scale satuan einheit unite unidad eenheid")
	summaryWords = vocabularyOf(`total totals subtotal sum average avg mean median min minimum max maximum count
		jumlah rata summe gesamt mittelwert durchschnitt moyenne promedio`)

	// IsDate reports whether a name suggests a date.
	IsDate = dateWords.inAny
	// MentionsUnit reports whether a text is about a unit.
	MentionsUnit = unitWords.inAny
	// IsValue reports whether a name says only that something was measured.
	IsValue = vocabularyOf("value val reading measurement measuredvalue result state nilai wert messwert valeur valor waarde").isWhole
	// IsQuantity reports whether such a column says what each row measured.
	IsQuantity = vocabularyOf("parameter variable metric quantity measurement measure field element besaran messgrosse").isWhole
	// IsKind reports whether such a column may say what each row measured, or something else about it.
	IsKind = vocabularyOf("type sensortype readingtype measurementtype datatype kind property attribute key").isWhole
	// IsZone reports whether such a column or detail gives a time zone.
	IsZone = vocabularyOf("timezone tz tzcd tzname tzid zeitzone zonawaktu utcoffset gmtoffset tzoffset timezoneoffset timeoffset").isWhole
)

// IsTime reports whether the name suggests a date or a time.
func IsTime(name string) bool {
	// "data" is a date in Italian, and the outer part of many JSON paths.
	name = strings.TrimPrefix(name, "data.")
	return timeWords.inAny(name) || dateWords.inAny(name)
}

// Some places in IsPart.
const (
	Year   = 0
	Hour   = 3
	Minute = 4
)

// IsPart reports, for each part of a time from the largest down, whether a column of this name holds it.
var IsPart = [...]func(name string) bool{
	vocabularyOf("year yr yyyy tahun jahr").isWhole, vocabularyOf("month mo mon bulan monat").isWhole,
	vocabularyOf("day dy dd hari tanggal tag").isWhole, vocabularyOf("hour hr hh jam stunde").isWhole,
	vocabularyOf("minute menit").isWhole, vocabularyOf("second sec ss detik sekunde").isWhole,
}

// IsIndex reports whether such a column numbers the rows.
func IsIndex(name string) bool { return name == "#" || indexWords.inAny(name) }

// IsSummary reports whether the cell labels a row of totals.
func IsSummary(cell string) bool {
	words := Words(cell)
	return len(words) <= 3 && slices.ContainsFunc(words, func(word string) bool { return summaryWords[word] })
}

var (
	// IsDevice reports whether a name says that its column tells devices apart. "gert" is Gerät in an encoding that was not named.
	//nolint:misspell // German and French words
	IsDevice = identifiers(`device sensor logger station probe node thermometer perangkat alat stasiun gerat geraet gert capteur
		appareil dispositivo sensore`, "serialnumber serialno seriennummer entityid mac macaddress deveui nomorseri 设备 デバイス устройство датчик").isWhole
	// IsChannel reports whether such a column tells the probes of one device apart.
	IsChannel  = identifiers("channel ch chan kanal port input", "").isWhole
	placeNames = identifiers(`location site room place zone area origin source model host topic tag city asset machine
		fridge freezer address lokasi ruang ruangan tempat kota standort raum ort`, "id name nama serial sn")
)

// identifiers has the names of the columns that identify the things, such as sensor, sensor_id and id_sensor.
func identifiers(things, others string) vocabulary {
	v := vocabularyOf(others)
	for thing := range vocabularyOf(things) {
		for _, label := range []string{"", "id", "name", "nama", "no", "nr", "number", "code", "kode", "serial", "sn", "mac", "eui"} {
			v[thing+label], v[label+thing] = true, true
		}
	}
	return v
}

// IsNameOf reports whether name is the display name that goes with the id column.
func IsNameOf(name, id string) bool {
	thing, isName := strings.CutSuffix(Key(name), "name")
	return isName && (Key(id) == thing+"id" || Key(id) == thing)
}

// MayBeDevice reports whether such a column could tell devices apart, or could be a remark.
func MayBeDevice(name string) bool {
	return placeNames.isWhole(name) || IsDevice(name) || IsChannel(name)
}
