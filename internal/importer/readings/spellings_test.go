package readings

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/rekap/rekap/internal/importer/readings/stamp"
)

const (
	twoReadings = "a 2026-11-17T08:05:00Z 24.5; b 2026-11-18T20:00:00Z -3.25"
	twoOfProbe  = "probe 2026-11-17T08:05:00Z 24.5; probe 2026-11-18T20:00:00Z -3.25"
	plainCSV    = "device,time,temp\na,2026-11-17 08:05:00,24.5\nb,2026-11-18 20:00:00,-3.25\n"
	envelopeA   = `{"event_id":"1","occurred_at":"2026-11-17T08:05:00Z","data":{"id_perangkat":"a","suhu_c":24.5}}`
	envelopeB   = `{"event_id":"2","occurred_at":"2026-11-18T20:00:00Z","data":{"id_perangkat":"b","suhu_c":-3.25}}`
	flatA       = `{"sensor":"a","time":"2026-11-17 08:05","temp":24.5}`
	flatB       = `{"temp":"-3.25","time":"2026-11-18 20:00","sensor":"b"}`
)

// spellings all hold twoReadings, in UTC and °C.
var spellings = map[string]string{
	"plain":               plainCSV,
	"CRLF":                strings.ReplaceAll(plainCSV, "\n", "\r\n"),
	"CR":                  strings.ReplaceAll(plainCSV, "\n", "\r"),
	"tabs":                strings.ReplaceAll(plainCSV, ",", "\t"),
	"bars":                strings.ReplaceAll(plainCSV, ",", " | "),
	"spare separators":    strings.ReplaceAll(plainCSV, "\n", ",,\n") + ",,,,\n",
	"code fence":          "```csv\n" + plainCSV + "```",
	"separator line":      "sep=,\n" + plainCSV,
	"NUL padding":         plainCSV + "\x00\x00\x00\x1a",
	"totals":              plainCSV + "Average,,10.625\n# end\n",
	"details above":       "Report\nStart time,2026-11-17 08:05:00\nMax,24.5,2026-11-17 08:05:00\nTemperature alarm,off\n\n" + plainCSV,
	"group names above":   "Source,When,Climate\n" + plainCSV,
	"joined files":        "\ufeffLog\ndevice,time,temp\na,2026-11-17 08:05,24.5\n\ufeffLog\ndevice,time,temp\nb,2026-11-18 20:00,-3.25\n",
	"quotes":              `"device", "time", "temp"` + "\n" + `="a", "Nov 17, 2026 8:05 AM", "24,5"` + "\n" + `"b","Nov 18, 2026 8:00 PM","-3,25"`,
	"note on two lines":   "note,device,time,temp\n\"door\n\"\"open\"\"\",a,2026-11-17 08:05,24.5\n5\" pipe,b,2026-11-18 20:00,-3.25\n",
	"Indonesian":          "ID Perangkat;Tanggal;Jam;Suhu\na;17 Nov 2026;08.05;24,5\nb;18 November 2026;20.00;−3,25\n",
	"AM in a column":      "sensor,date,time,,temp\na,11/17/2026,8:05,AM,24.5\nb,11/18/2026,8:00,PM,-3.25\n",
	"date, hour, minute":  "sensor,date,hour,minute,temp\na,2026-11-17,8,5,24.5\nb,2026-11-18,20,0,-3.25\n",
	"a column each":       "No,year,month,day,hour,minute,TEMP,DEWP,station\n1,2026,11,17,8,5,24.5,1,a\n2,2026,11,18,20,0,-3.25,2,b\n",
	"date beside time":    "station,Station Name,day,Date/Time,Temp (°C),Temp Flag\na,A,2026-11-17,2026-11-17 08:05,24.5,\nb,B,2026-11-18,2026-11-18 20:00,-3.25,E\n",
	"epoch beside text":   "sensor,epoch,time,temp\na,1794902700,2026-11-17T08:05Z,24.5\nb,1795032000,2026-11-18T20:00Z,-3.25\n",
	"spreadsheet days":    "sensor;time;temp\na;46343,33681;24,5\nb;46344,83333;-3,25\n",
	"days beside a clock": "sensor,date,time,temp\na,46343,08:05,24.5\nb,46344,20:00,-3.25\n",
	"compact":             "station;MESS_DATUM;temp;eor\na;202611170805;  24.5;eor\nb;202611182000;  -3.25;eor\n",
	"a type K probe":      "device,time,Temp type K\na,2026-11-17 08:05,24.5\nb,2026-11-18 20:00,-3.25\n",
	"local beside epoch":  "sensor,epoch,local,temp\na,1.7949027000E9,17/11/2026 15:05,24.5\nb,1795032000,19/11/2026 03:00,-3.25\n",
	"local beside UTC":    "sensor,Local,Time (UTC),temp\na,2026-11-17 15:05,2026-11-17 08:05,24.5\nb,2026-11-19 03:00,2026-11-18 20:00,-3.25\n",
	"rows numbered by R":  "sensor,date,temp\n1,a,2026-11-17 08:05,24.5\n2,b,2026-11-18 20:00,-3.25\n",
	"annotations above":   "#datatype,string,dateTime,double (°C)\n,sensor,_time,temp\n,a,2026-11-17 08:05,24.5\n,b,2026-11-18 20:00,-3.25\n",
	"envelopes":           envelopeA + "\n\n" + envelopeB,
	"envelopes, pasted":   "// export\n" + envelopeA + ",\n" + envelopeB + ",\n",
	"envelopes, an array": "\ufeff[" + envelopeA + "," + envelopeB + "]",
	"flat":                flatA + "\n" + `{"time":"2026-11-17 09:00","uptime":5}` + "\n" + flatB,
	"flat, with NaN":      strings.Replace(flatA, "24.5", "NaN", 1) + "\n" + flatA + "\n" + flatB,
	"flat, with lists":    "[\n" + strings.Replace(flatA, "{", `{"tags":[{"a":1},{"b":"["}],`, 1) + ",\n" + flatB + "\n]",
	"flat, indented":      strings.NewReplacer("{", "{\n  ", ",", ",\n  ", "}", "\n}\n").Replace(flatA + flatB),
}

// spellingsWithUnits hold twoReadings in UTC, and state their unit.
var spellingsWithUnits = map[string]string{
	"two rows below":   "TOA5,hut,CR300,7\nTIMESTAMP,RECORD,sensor,AirT_Avg\nTS,RN,,Deg F\n,,Smp,Avg\n2026-11-17 08:05,0,a,76.1\n2026-11-18 20:00,1,b,26.15\n",
	"unit above":       "Temperature unit: F\ndevice,time,temp\na,2026-11-17 08:05,76.1\nb,2026-11-18 20:00,26.15\n",
	"unit in the name": "device,time,tempf,battery_ok\na,2026-11-17 08:05,76.1,1\nb,2026-11-18 20:00,26.15,1\n",
	"unit in the cell": "device,time,reading\na,2026-11-17 08:05,76.1 ℉\nb,2026-11-18 20:00,269.9K\n",
	"unit in a column": "device,time,value,unit\na,2026-11-17 08:05,76.1,F\na,2026-11-17 08:05,40,%RH\nb,2026-11-18 20:00,-3.25,°C\n",
	"German":           "Gerät;Datum;Uhrzeit;Temperatur [°C];Taupunkt [°C]\na;17.11.2026;08:05;24,5;3,1\nb;18.11.2026;20:00;-3,25;2\n",
	"nested": `{"device":{"id":"a"},"ts":1794902700,"temperature":{"value":76.1,"unit":"F"}}` + "\n" +
		`{"device":{"id":"b"},"ts":1795032000,"temperature":{"value":-3.25,"unit":"C"}}`,
	"a degree sign in Latin-1": "device,time,Temp (\xb0F)\na,2026-11-17 08:05,76.1\xb0\nb,2026-11-18 20:00,26.15 \xb0F\n",
	"thousandths":              "device,time,temp_millicelsius\na,2026-11-17 08:05,24500\nb,2026-11-18 20:00,-3250\n",
	"hundredths":               "device,time,Temp (0.01 °C)\na,2026-11-17 08:05,2450\nb,2026-11-18 20:00,-325\n",
	"several quantities":       "device,time,metric,value\na,2026-11-17 08:05,humidity,40\na,2026-11-17 08:05,temp_f,76.1\nb,2026-11-18 20:00,temp_f,26.15\n",
	"a footer":                 "device,time,temp_c\na,2026-11-17 08:05,24.5\nb,2026-11-18 20:00,-3.25\n\nAlarms: none\nSigned by the night shift\n",
	"short rows":               "device,time,temp_c,note\na,2026-11-17 08:05,24.5\nb,2026-11-18 20:00,-3.25,door\n",
	"NaN before the value":     `{"sensor":"a","time":"2026-11-17 08:05","rh":NaN,"temp_c":24.5}` + "\n" + `{"sensor":"b","time":"2026-11-18 20:00","temp_c":-3.25}`,
}

// spellingsThatNeedNoFlag hold twoReadings, and state everything.
var spellingsThatNeedNoFlag = map[string]string{
	"units below":        "sensor,time,temp,rh\n,UTC+7,°F,%\na,2026-11-17 15:05,76.1,40\nb,2026-11-19 03:00,26.15,41\n",
	"offset in header":   "sensor,Time (UTC+05:30),temp_c\na,2026-11-17 13:35,24.5\nb,2026-11-19 01:30,-3.25\n",
	"zone above":         "Time zone: Asia/Jakarta\nsensor,time,temp_c\na,2026-11-17 15:05,24.5\nb,2026-11-19 03:00,-3.25\n",
	"zone in a column":   "sensor,time,timezone,temp_c\na,2026-11-17 15:05,Asia/Jakarta,24.5\nb,2026-11-18 21:00,Europe/Berlin,-3.25\n",
	"offset in a column": "sensor,time,utc_offset,temp_c\na,2026-11-17 15:05,+07:00,24.5\nb,2026-11-18 15:00,-5,-3.25\n",
}

func TestSpellingsOfOneTable(t *testing.T) {
	for opts, contents := range map[Options]map[string]string{celsius: spellings, inUTC: spellingsWithUnits, {}: spellingsThatNeedNoFlag} {
		for name, content := range contents {
			t.Run(name, func(t *testing.T) {
				readText(t, content, opts).expect(t, twoReadings)
				readAll(t, "-", strings.NewReader(content), opts).expect(t, twoReadings)
			})
		}
	}
}

func TestEncodings(t *testing.T) {
	const content = "Sensor,Zeit,Temp °F\r\nСклад,2026-11-17 08:05,76.1\r\n"
	for name, c := range map[string]struct {
		encoding.Encoding
		flag string
	}{
		"UTF-8 with a mark":       {unicode.UTF8BOM, ""},
		"a mark before the flag":  {unicode.UTF8BOM, "windows-1252"},
		"Windows-1251":            {charmap.Windows1251, "windows-1251"},
		"DOS":                     {charmap.CodePage866, "cp866"},
		"UTF-16LE with a mark":    {unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), ""},
		"UTF-16BE without a mark": {unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "utf-16be"},
	} {
		t.Run(name, func(t *testing.T) {
			encoded, err := c.NewEncoder().String(content)
			if err != nil {
				t.Fatal(err)
			}
			opts := Options{Zone: time.UTC, Encoding: c.flag}
			readText(t, encoded, opts).expect(t, "Склад 2026-11-17T08:05:00Z 24.5")
			readText(t, gzipped(t, encoded), opts).expect(t, "Склад 2026-11-17T08:05:00Z 24.5")
		})
	}
	readText(t, strings.Replace(content, "Склад", "Ku\u0308hl", 1), inUTC).expect(t, "Kühl 2026-11-17T08:05:00Z 24.5")
}

func gzipped(t testing.TB, content string) string {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write([]byte(content)); err != nil || w.Close() != nil {
		t.Fatal("cannot compress")
	}
	return packed.String()
}

func TestFileNameIsTheDeviceWithoutItsExtensions(t *testing.T) {
	path := writeFile(t, "room.1.csv.gz", gzipped(t, "id,time,temp\n1,2026-11-17 08:05,24.5\n2,2026-11-17 08:06,24\n"))
	readAll(t, path, nil, Options{Zone: time.UTC, Unit: "c", DeviceFromName: true}).expect(t, "room.1 2026-11-17T08:05:00Z 24.5; room.1 2026-11-17T08:06:00Z 24")
}

func TestASerialNumberInTheFirstRowAloneIsNoDeviceColumn(t *testing.T) {
	o := readText(t, "time,temp,Serial Number\n2026-11-17,1,0100\n"+strings.Repeat("2026-11-17,1\n", 3), ofProbe)
	o.expect(t, strings.Repeat("probe 2026-11-17T00:00:00Z 1; ", 3)+"probe 2026-11-17T00:00:00Z 1")
}

func TestIDsThatWereSavedAsNumbersLoseTheirPoint(t *testing.T) {
	readText(t, "sensor,time,temp\n7.0,2026-11-17,1\n", celsius).expect(t, "7 2026-11-17T00:00:00Z 1")
	readText(t, "sensor,time,temp\n7.0,2026-11-17,1\n7.1,2026-11-17,2\n", Options{Zone: time.UTC, Unit: "c", DeviceColumn: "sensor"}).
		expect(t, "7.0 2026-11-17T00:00:00Z 1; 7.1 2026-11-17T00:00:00Z 2")
}

func TestFlagsSettleWhatTheFileLeavesOpen(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		opts    Options
		want    string
	}{
		"no header": {
			"2026-11-17 08:05,40,24.5\n2026-11-18 20:00,41,-3.25\n", Options{TempColumn: "3"}, twoOfProbe,
		},
		"start of a name": {
			"time,Inside (°C),Outside (°C)\n2026-11-17 08:05,1,24.5\n2026-11-18 20:00,2,-3.25\n", Options{TempColumn: "outside"}, twoOfProbe,
		},
		"one of two times": {
			"sent,taken,temp\n2026-12-01 00:00,2026-11-17 08:05,24.5\n2026-12-02 00:00,2026-11-18 20:00,-3.25\n",
			Options{TimeColumn: "taken"}, twoOfProbe,
		},
		"date and clock": {
			"d,from,to,temp\n2026-11-17,08:00,08:05,24.5\n2026-11-18,19:00,20:00,-3.25\n", Options{TimeColumn: "d,to"}, twoOfProbe,
		},
		"the clock finds its date": {
			"d,clock,temp\n2026-11-17,08:05,24.5\n2026-11-18,20:00,-3.25\n", Options{TimeColumn: "clock"}, twoOfProbe,
		},
		"one device renamed": {
			"sensor,time,temp\nx,2026-11-17 08:05,24.5\nx,2026-11-18 20:00,-3.25\n", Options{Device: "probe"}, twoOfProbe,
		},
		"day first":           {"time,temp\n01/02/2026 08:05,1\n", Options{Order: stamp.DayFirst}, "probe 2026-02-01T08:05:00Z 1"},
		"month first":         {"time,temp\n01/02/2026 08:05,1\n", Options{Order: stamp.MonthFirst}, "probe 2026-01-02T08:05:00Z 1"},
		"year first":          {"time,temp\n26/11/17 08:05,1\n", Options{Order: stamp.YearFirst}, "probe 2026-11-17T08:05:00Z 1"},
		"fault codes ignored": {"time,temp\n2026-11-17,-127.0\n2026-11-18,4\n", Options{IgnoreValues: "-127"}, "probe 2026-11-18T00:00:00Z 4"},
		"fault codes counted": {"time,temp\n2026-11-17,999\n", Options{IgnoreValues: "none"}, "probe 2026-11-17T00:00:00Z 999"},
	} {
		t.Run(name, func(t *testing.T) {
			c.opts.Zone, c.opts.Unit, c.opts.Device = time.UTC, "c", "probe"
			readText(t, c.content, c.opts).expect(t, c.want)
		})
	}
}

func TestNumbers(t *testing.T) {
	for cells, want := range map[string]string{
		"21,375|4,125":             "21.375 4.125",
		"1,234.5|1 234.5|1'234.5":  "1234.5 1234.5 1234.5",
		"1.234,5|1\u00a0234,5|0,5": "1234.5 1234.5 0.5",
		"4.125|２４.５|+2.45E1|.5|7°": "4.125 24.5 24.5 0.5 7",
		"NA|n/a||--|NaN|null|1":    "1",
	} {
		content := "time\ttemp\n"
		for cell := range strings.SplitSeq(cells, "|") {
			content += "2026-11-17\t" + cell + "\n"
		}
		o := readText(t, content, Options{Zone: time.UTC, Unit: "c", Device: "probe", Repeats: "count"})
		const prefix = "probe 2026-11-17T00:00:00Z "
		o.expect(t, prefix+strings.ReplaceAll(want, " ", "; "+prefix))
		if got := int(o.skipped) + len(o.rows); got != strings.Count(cells, "|")+1 {
			t.Errorf("%q: only %d rows are accounted for", cells, got)
		}
	}
}

func TestEqualRowsHaveOneIDUnlessEachCounts(t *testing.T) {
	const content = "time,temp\n2026-11-17 08:05,4\n2026-11-17 08:05,4\n2026-11-17 08:05,5\n2026-11-17 08:05,5\n"
	ids := func(repeats string) map[string]bool {
		opts, ids := ofProbe, map[string]bool{}
		opts.Repeats = repeats
		for _, row := range readText(t, content, opts).rows {
			ids[row.Event.ID] = true
		}
		return ids
	}
	once, each := ids("once"), ids("count")
	for id := range once {
		if !each[id] || !each[id+"-2"] {
			t.Errorf("%s and its copy are not among %v, so an import with the other flag would count it again", id, each)
		}
	}
	if len(once) != 2 || len(each) != 4 {
		t.Errorf("%d and %d ids, want 2 and 4", len(once), len(each))
	}
}
