package stamp

import (
	"strings"
	"time"
)

// months has English, Indonesian, German, Dutch, French, Spanish, Portuguese and Italian.
var months = numbered(
	"jan january januari januar janv janvier ene enero janeiro gen gennaio",
	"feb february februari pebruari februar févr fév février febrero fev fevereiro febbraio",
	"mar march maret mär mrz märz mrt maart mars marzo março",
	"apr april avr avril abr abril aprile",
	"may mei mai mayo maio mag maggio",
	"jun june juni juin junio junho giu giugno",
	"jul july juli juil juillet julio julho lug luglio",
	"aug august agu agt ags agustus augustus août ago agosto",
	"sep sept september septembre septiembre set setembro settembre",
	"oct october okt oktober octobre octubre out outubro ott ottobre",
	"nov november nop nopember novembre noviembre novembro",
	"dec december des desember dez dezember déc décembre dic diciembre dezembro dicembre",
)

// fillers add nothing to a date.
var fillers = numbered(
	"t at of de um uhr pukul st nd rd th senin selasa rabu kamis jumat sabtu minggu",
	"mon tue tues wed thu thur thurs fri sat sun monday tuesday wednesday thursday friday saturday sunday",
)

func numbered(groups ...string) map[string]int {
	numbers := map[string]int{}
	for i, group := range groups {
		for word := range strings.FieldsSeq(group) {
			numbers[word] = i + 1
		}
	}
	return numbers
}

// fixedZones are the abbreviations that mean one offset all year, wherever they are used.
var fixedZones = map[string]time.Duration{"UTC": 0, "GMT": 0, "WIB": 7 * time.Hour, "WITA": 8 * time.Hour, "WIT": 9 * time.Hour}
