package readings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/pkg/event"
)

// knownFaultCodes are what probes and loggers write when they have no reading. docs/guides/importing.md lists them.
var knownFaultCodes, _ = parseValues("-99,-99.9,-99.99,-127,-196.6,-200,-270,-999,999,-999.9,999.9,-999.99,999.99,-9999,9999,-9999.9,9999.9," +
	"-99999,99999,327.67,-327.68,3276.7,-3276.8,32767,-32768,655.35,6553.5,65535")

// parseValues reads --ignore-values. The values are plain numbers, whatever the file's unit.
func parseValues(list string) (values []event.Temperature, err error) {
	if list == "" || list == "none" {
		return nil, nil
	}
	for text := range strings.SplitSeq(typography.Replace(list), ",") {
		value, err := event.ParseTemperature(strings.TrimSpace(text), event.Celsius)
		if err != nil {
			return nil, fmt.Errorf("--ignore-values: %s %w; write numbers such as -127,9999, or none", quote(text), err)
		}
		values = append(values, value)
	}
	return values, nil
}

// faultCodes gathers the values of a pass that may be no temperatures, for one refusal.
type faultCodes struct{ values, lines []string }

func (c *faultCodes) add(value string, line int64) {
	if !slices.Contains(c.values, value) {
		c.values = append(c.values, value)
	}
	if len(c.lines) < maxListed {
		c.lines = append(c.lines, fmt.Sprint("line ", line))
	}
}

func (c *faultCodes) need() error {
	if c.values == nil {
		return nil
	}
	list := strings.Join(c.values, ",")
	return needf(func(o *Options) { o.IgnoreValues = list },
		"%s is what a probe writes when it fails, as on %s; pass --ignore-values=%s to skip such rows, or --ignore-values=none to count them",
		strings.Join(c.values, " or "), strings.Join(c.lines, ", "), list)
}
