package readings

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/table"
	"github.com/rekap/rekap/pkg/event"
)

// deviceColumns says where a row has its device.
type deviceColumns struct {
	indexes []int
	// wholeNumbers marks the columns of ids such as 7.0, which a program has taken for numbers.
	wholeNumbers []bool
	// fixed is the device of all rows. If there is a column too, fixed renames the one device in it, which is renamed.
	fixed, renamed string
}

var (
	wholeNumber = regexp.MustCompile(`^\d+(\.0)?$`)
	fraction    = regexp.MustCompile(`^[+-]?\d*[.,]\d*[1-9]0*$`)
)

// free returns the matching columns among those that have no other meaning.
func (p *plan) free(matches func(name string) bool) []int {
	taken := append([]int{p.temperature.index, p.temperature.unitIndex, p.id}, p.instant.indexes...)
	return p.source.where(func(i int) bool {
		values := distinct(p.readings, i)
		// Some loggers put their serial number in the first row alone. A column such as "Probe (mV)" measures.
		isCaption := len(p.readings) > 1 && len(values) == 1 && len(distinct(p.readings[1:], i)) == 0
		return !slices.Contains(taken, i) && matches(p.source.Names[i]) && len(values) > 0 && !isCaption &&
			!heading.HasUnit(p.source.Title(i)) && !slices.ContainsFunc(values, fraction.MatchString)
	})
}

func (p *plan) varies(i int) bool { return len(distinct(p.readings, i)) > 1 }

func (p *plan) chooseDevice(fileName string) (err error) {
	s, c := p.source, &p.device
	named := p.free(heading.IsDevice)
	named = narrow(named, func(i int) bool {
		return !slices.ContainsFunc(named, func(id int) bool { return heading.IsNameOf(s.Names[i], s.Names[id]) })
	})
	switch {
	case p.options.DeviceColumn != "":
		c.indexes, err = s.findAll("--device-column", p.options.DeviceColumn)
	case p.options.Device != "" || p.options.DeviceFromName:
		err = p.fixDevice(fileName, named)
	case len(named) == 0:
		return p.askForDevice(fileName)
	case len(named) > 1:
		return needf(p.useColumns(narrow(named, p.varies)[0]), "several columns could be the device: %s; choose with --device-column", s.list(named))
	default:
		c.indexes = named
		if both := p.withChannel(named[0]); len(both) > 1 {
			return needf(p.useColumns(both...), "column %s may tell the probes of one device apart; pass --device-column %s if so, or else --device-column %s",
				s.label(both[1]), quote(s.asFlag(both...)), quote(s.asFlag(named[0])))
		}
	}
	if err != nil {
		return err
	}
	// Several kinds of temperature in one column are as many devices.
	if label := p.temperature.quantityIndex; label != noColumn && p.varies(label) && !slices.Contains(c.indexes, label) {
		return needf(p.useColumns(append(c.indexes, label)...), "column %s mixes several quantities (%s in column %s); "+
			"make each a device with --device-column, or keep only the rows of one", s.label(p.temperature.index), listOf(distinct(p.readings, label), quote), s.label(label))
	}
	for _, i := range c.indexes {
		if i == p.temperature.index || slices.Contains(p.instant.indexes, i) {
			return needf(nil, "--device-column names column %s, which holds the time or the temperature", s.label(i))
		}
		whole, filled := tally(p.readings[:min(len(p.readings), table.SampleRows)], i, wholeNumber.MatchString)
		c.wholeNumbers = append(c.wholeNumbers, whole == filled)
	}
	if c.fixed == "" {
		p.note("device: column %s", s.joined(c.indexes))
	}
	return nil
}

func (p *plan) useColumns(columns ...int) func(*Options) {
	return func(o *Options) { o.Device, o.DeviceFromName, o.DeviceColumn = "", false, p.source.asFlag(columns...) }
}

// withChannel adds a column of several channels to the device's.
func (p *plan) withChannel(device int) []int {
	channels := slices.DeleteFunc(p.free(heading.IsChannel), func(i int) bool { return i == device || !p.varies(i) })
	return append([]int{device}, channels[:min(1, len(channels))]...)
}

func (p *plan) askForDevice(fileName string) error {
	const ask = "pass --device NAME if the rows are of one, --device-from-name to take the file's name, or --device-column"
	// A column in which no value comes twice numbers the rows.
	likely := slices.DeleteFunc(p.free(heading.MayBeDevice), func(i int) bool {
		return !p.varies(i) || (len(distinct(p.readings, i)) == len(p.readings) && p.source.isNumeric(i) && len(distinct(p.readings, p.instant.indexes[len(p.instant.indexes)-1])) == len(p.readings))
	})
	if len(likely) > 0 {
		return needf(p.useColumns(p.withChannel(likely[0])...), "no column is named as the device, though %s could be it; %s", p.source.list(likely), ask)
	}
	if event.ValidateDevice(fileName) != nil {
		fileName = "sensor-01"
	}
	return needf(func(o *Options) { o.Device, o.DeviceFromName = norm.NFC.String(fileName), false }, "the file does not name its device; %s", ask)
}

// fixDevice renames a file's one device, but does not merge several: that cannot be undone.
func (p *plan) fixDevice(fileName string, named []int) error {
	c, flag := &p.device, "--device"
	c.fixed = p.options.Device
	if p.options.DeviceFromName {
		c.fixed, flag = norm.NFC.String(fileName), "--device-from-name"
	}
	if err := event.ValidateDevice(c.fixed); err != nil {
		return needf(func(o *Options) { o.Device, o.DeviceFromName = "sensor-01", false }, "the file's name %v, so it cannot be the device; pass --device NAME", withoutField(err))
	}
	for _, i := range named {
		values := distinct(p.readings, i)
		if len(values) > 1 {
			return needf(p.useColumns(i), "%s would merge the devices in column %s (%s); drop it, or split the file", flag, p.source.label(i), listOf(values, quote))
		}
		c.indexes, c.renamed = []int{i}, values[0]
	}
	if c.renamed != "" {
		flag += fmt.Sprintf(", in place of %s in column %s", quote(c.renamed), p.source.joined(c.indexes))
	}
	p.note("device: %q from %s", c.fixed, flag)
	return nil
}

// readDevice joins the cells of several columns with hyphens.
func (p *plan) readDevice(record *table.Record) (device string, err error) {
	c := &p.device
	for n, i := range c.indexes {
		cell := record.Cell(i)
		switch {
		case c.fixed != "" && cell != "" && cell != c.renamed:
			return "", needf(p.useColumns(i), "the device %s on line %d is a second one, which would be merged with %s; drop the flag that names the device",
				quote(cell), record.Line, quote(c.renamed))
		case c.fixed != "", cell == "" && n > 0 && n == len(c.indexes)-1: // not every kind of device has a channel
			continue
		case strings.Contains(cell, "E+") && table.IsNumeric(cell):
			return "", fmt.Errorf("the device %s is a number that a spreadsheet has rounded; save its column as text", quote(cell))
		case c.wholeNumbers[n]:
			cell = strings.TrimSuffix(cell, ".0")
		}
		if err := cmp.Or(p.options.undecoded(record.Line, cell), event.ValidateDevice(cell)); err != nil {
			return "", deviceError(err)
		}
		if n > 0 {
			cell = "-" + cell
		}
		// macOS writes an accent as a character of its own.
		device += norm.NFC.String(cell)
	}
	device = cmp.Or(c.fixed, device)
	return device, deviceError(event.ValidateDevice(device))
}

func deviceError(err error) error {
	if err == nil || isNeed(err) {
		return err
	}
	return fmt.Errorf("the device %w", withoutField(err))
}
