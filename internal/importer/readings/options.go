package readings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"

	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/pkg/event"
)

// Options holds what the user said about a file, as the flags of the same names spell it.
type Options struct {
	Device, DeviceColumn, TimeColumn, TempColumn string
	DeviceFromName                               bool
	Unit, Repeats, IgnoreValues, Encoding        string
	// Zone is nil and Order is 0 if they were not given.
	Zone  *time.Location
	Order stamp.Order
}

// Validate names the flags whose values make no sense.
func (o *Options) Validate() error {
	_, valuesErr := parseValues(o.IgnoreValues)
	_, encodingErr := o.Charset()
	errs := []error{valuesErr, encodingErr}
	if !slices.Contains([]string{"", "c", "f", "k"}, o.Unit) {
		errs = append(errs, errors.New("--unit must be c, f or k"))
	}
	if !slices.Contains([]string{"", "count", "once"}, o.Repeats) {
		errs = append(errs, errors.New("--repeats must be count or once"))
	}
	if err := event.ValidateDevice(o.Device); err != nil && o.Device != "" {
		errs = append(errs, fmt.Errorf("--device %w", withoutField(err)))
	}
	return errors.Join(errs...)
}

// Charset is the encoding of text without a byte order mark.
func (o *Options) Charset() (encoding.Encoding, error) {
	if o.Encoding == "" {
		return encoding.Nop, nil
	}
	found, err := htmlindex.Get(o.Encoding)
	if err != nil {
		found, _ = ianaindex.IANA.Encoding(o.Encoding) // the code pages of DOS are only here
	}
	if found == nil {
		return nil, fmt.Errorf("--encoding %.40q is not known; write a name such as windows-1252, windows-1251, shift_jis or utf-16le", o.Encoding)
	}
	return found, nil
}

// need says that a flag is missing, or that the file contradicts one.
type need struct {
	reason string
	// fix changes the options to ones that get past it, with an example for a value that only the user knows.
	// It is nil if there is no sensible example.
	fix func(*Options)
}

func (n *need) Error() string { return n.reason }

func needf(fix func(*Options), format string, args ...any) error {
	return &need{fmt.Sprintf(format, args...), fix}
}

// Refusal names every flag that a file needs, and every one that it contradicts.
type Refusal struct {
	Reasons []string
	// Example has options with which the file would be read. It is nil if flags alone will not do.
	Example *Options
}

func (r *Refusal) Error() string { return strings.Join(r.Reasons, "; ") }

func isNeed(err error) bool { return errors.As(err, new(*need)) }

// undecoded asks for the encoding if the text did not decode and none was given.
func (o *Options) undecoded(line int64, text string) error {
	switch {
	case !strings.Contains(text, "\ufffd"):
		return nil
	case o.Encoding != "":
		return fmt.Errorf("%.60q is not text in %s; check --encoding", text, o.Encoding)
	}
	return needf(func(o *Options) { o.Encoding = "windows-1252" },
		"%.60q on line %d is not UTF-8; pass --encoding, such as windows-1252, windows-1251 or shift_jis", text, line)
}

// withoutField drops the envelope's field name, which means nothing to a table.
func withoutField(err error) error {
	if invalid, ok := errors.AsType[*event.InvalidError](err); ok {
		return errors.New(invalid.Reason)
	}
	return err
}
