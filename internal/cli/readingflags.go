package cli

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/internal/settings"
)

type readingFlags struct {
	Device         string `placeholder:"ID" help:"Device of a file that names none."`
	DeviceFromName bool   `help:"Take each file's name, without its extension, as its device."`
	DeviceColumn   string `placeholder:"NAME" help:"Column of the device, by name or number; several, such as id,channel, are joined by hyphens."`
	TimeColumn     string `placeholder:"NAME" help:"Column of the time."`
	TempColumn     string `placeholder:"NAME" help:"Column of the temperature."`
	Unit           string `placeholder:"c|f|k" help:"Unit of the temperature, if the file does not say."`
	TZ             zone   `name:"tz" placeholder:"ZONE" help:"Zone of times that have none, such as Asia/Jakarta, UTC or +07:00."`
	DayFirst       bool   `xor:"order" help:"01/02/26 is 1 February 2026."`
	MonthFirst     bool   `xor:"order" help:"01/02/26 is 2 January 2026."`
	YearFirst      bool   `xor:"order" help:"26/02/01 is 1 February 2026."`
	Repeats        string `placeholder:"count|once" help:"Whether rows with the same device, time and value each count, or count once."`
	IgnoreValues   string `placeholder:"LIST" help:"A probe's fault codes, such as -127,9999, whose rows are skipped; or none."`
	Encoding       string `placeholder:"NAME" help:"Encoding of text without a byte order mark, such as windows-1252 (default: UTF-8)."`
}

func (f *readingFlags) Validate() error {
	options := f.options()
	return errors.Join(options.Validate(),
		settings.Require((f.Device == "" || f.DeviceColumn == "") && (!f.DeviceFromName || f.Device+f.DeviceColumn == ""),
			"give only one of --device, --device-from-name and --device-column"))
}

func (f *readingFlags) options() readings.Options {
	options := readings.Options{
		Device: f.Device, DeviceFromName: f.DeviceFromName, DeviceColumn: f.DeviceColumn, TimeColumn: f.TimeColumn, TempColumn: f.TempColumn,
		Unit: strings.ToLower(f.Unit), Zone: f.TZ.Location, Repeats: f.Repeats, IgnoreValues: f.IgnoreValues, Encoding: f.Encoding,
	}
	for order, isGiven := range map[stamp.Order]bool{stamp.DayFirst: f.DayFirst, stamp.MonthFirst: f.MonthFirst, stamp.YearFirst: f.YearFirst} {
		if isGiven {
			options.Order = order
		}
	}
	return options
}

// readingFlag is a flag as a command line has it. Its value is empty if it is not given, and "true" for a switch that is.
type readingFlag struct {
	name, value string
	isSwitch    bool
}

// spell is the reverse of readingFlags.options.
func spell(o *readings.Options) []readingFlag {
	on := map[bool]string{true: "true"}
	zone := ""
	if o.Zone != nil {
		zone = o.Zone.String()
	}
	flags := []readingFlag{
		{name: "encoding", value: o.Encoding}, {name: "temp-column", value: o.TempColumn}, {name: "time-column", value: o.TimeColumn},
		{name: "device-column", value: o.DeviceColumn}, {name: "device", value: o.Device}, {"device-from-name", on[o.DeviceFromName], true},
		{name: "tz", value: zone}, {name: "unit", value: o.Unit}, {name: "repeats", value: o.Repeats}, {name: "ignore-values", value: o.IgnoreValues},
	}
	for _, order := range stamp.AnyOrder.Each() {
		flags = append(flags, readingFlag{order.String(), on[o.Order == order], true})
	}
	return flags
}

// commandLine returns the command in args for a POSIX shell, with these flags for reading in place of its own, and without some of its files.
func commandLine(args []string, options *readings.Options, leftOut []string) string {
	flags := spell(options)
	var unset, added, words []string
	for _, flag := range flags {
		switch {
		case flag.value == "" && os.Getenv(variableOf(flag.name)) != "":
			unset = append(unset, "env", "-u", variableOf(flag.name))
		case flag.value == "":
		case flag.isSwitch:
			added = append(added, "--"+flag.name)
		case strings.HasPrefix(flag.value, "-"):
			added = append(added, "--"+flag.name+"="+shellWord(flag.value))
		default:
			added = append(added, "--"+flag.name, shellWord(flag.value))
		}
	}
	for i, onlyFiles := 0, false; i < len(args); i++ {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(args[i], "--"), "=")
		isFlag := strings.HasPrefix(args[i], "--") && !onlyFiles
		if !hasValue && i+1 < len(args) {
			value = args[i+1]
		}
		own := slices.IndexFunc(flags, func(f readingFlag) bool { return f.name == name })
		switch {
		case isFlag && args[i] == "--":
			words, added, onlyFiles = append(append(words, added...), "--"), nil, true
		case isFlag && (own >= 0 || isSecret(name, value)):
			if own < 0 {
				words = append(words, "--"+name, `"$`+variableOf(name)+`"`)
			}
			if !hasValue && (own < 0 || !flags[own].isSwitch) {
				i++
			}
		case !slices.Contains(leftOut, args[i]):
			words = append(words, shellWord(args[i]))
		}
	}
	return strings.Join(slices.Concat(unset, []string{"rekap"}, words, added), " ")
}

func variableOf(flag string) string {
	return "REKAP_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// isSecret reports whether a flag's value must not be printed: a token, or a URL that may hold a password.
func isSecret(flag, value string) bool {
	return strings.HasSuffix(flag, "token") || ((flag == "db" || flag == "redis") && strings.ContainsAny(value, "@?= "))
}

var plainWord = regexp.MustCompile(`^[\pL\pN_@%+:,./-][\pL\pN_@%+=:,./-]*$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
