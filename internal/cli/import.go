package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/readings"
)

type readingFlags struct {
	Device       string `placeholder:"ID" help:"Device of a file that names none (default: the file's name)."`
	DeviceColumn string `placeholder:"NAME" help:"Column of the device, by name or number."`
	TimeColumn   string `placeholder:"NAME" help:"Column of the time."`
	TempColumn   string `placeholder:"NAME" help:"Column of the temperature."`
	Unit         string `placeholder:"c|f|k" help:"Unit of the temperature, if the file does not say (default: c)."`
	TZ           zone   `name:"tz" placeholder:"ZONE" help:"Zone of times that have none, such as Asia/Jakarta, UTC or +07:00."`
	DayFirst     bool   `xor:"order" help:"01/02/2026 is 1 February."`
	MonthFirst   bool   `xor:"order" help:"01/02/2026 is 2 January."`
}

func (f *readingFlags) Validate() error {
	f.Unit = strings.ToLower(f.Unit)
	return errors.Join(
		checkThat(slices.Contains([]string{"", "c", "f", "k"}, f.Unit), "--unit must be c, f or k"),
		checkThat(f.Device == "" || f.DeviceColumn == "", "give --device or --device-column, not both"),
	)
}

func (f *readingFlags) options(assumeUTC bool) readings.Options {
	return readings.Options{
		Device: f.Device, DeviceColumn: f.DeviceColumn, TimeColumn: f.TimeColumn, TempColumn: f.TempColumn,
		Unit: f.Unit, Zone: f.TZ.Location, AssumeUTC: assumeUTC, DayFirst: f.DayFirst, MonthFirst: f.MonthFirst,
	}
}

type importCommand struct {
	Files   []string     `arg:"" name:"file" help:"Files to import; - is standard input."`
	Wait    bool         `help:"Return only when the readings show in the summaries and their history; fail if any was set aside."`
	DryRun  bool         `help:"Show how each file would be read, and its first rows, without sending."`
	Follow  bool         `help:"Keep sending lines as they are added, through rotations and outages, until stopped."`
	Data    string       `default:"rekap-data" help:"Folder in which --follow keeps its positions."`
	Client  clientFlags  `embed:""`
	Output  formatFlag   `embed:""`
	Reading readingFlags `embed:"" group:"Reading files"`
}

func (cmd *importCommand) Help() string {
	return `Importing a file twice changes nothing. Examples:

    rekap import readings.jsonl --wait
    rekap import logger.csv --tz Asia/Jakarta --temp-column value --unit f
    rekap import /var/log/gateway/suhu.log --follow`
}

func (cmd *importCommand) Validate() error {
	return errors.Join(
		checkThat(!cmd.Follow || !cmd.Wait && !cmd.DryRun, "--follow never ends, so it cannot go with --wait or --dry-run"),
		checkThat(!cmd.Follow || !slices.Contains(cmd.Files, "-"), "--follow needs a file; standard input is read as it arrives without it"),
	)
}

func (cmd *importCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	if cmd.Follow {
		return cmd.followFiles(ctx, r)
	}
	im := &importer{remote: r, options: cmd.Reading.options(false)}
	if cmd.DryRun {
		return im.preview(cmd.Files, cmd.Output.Format)
	}
	if cmd.Wait {
		im.sent = &sentRows{before: r.perekapState(ctx)}
		defer im.sent.close()
	}
	if err := im.sendFiles(ctx, cmd.Files); err != nil {
		return err
	}
	if cmd.Wait && im.unreadFiles < len(cmd.Files) {
		if err := r.Drain(ctx, r.patience); err != nil {
			return fmt.Errorf("the readings are accepted, but cannot be queried yet: %w", err)
		}
		if err := im.reportSetAside(ctx); err != nil {
			return err
		}
	}
	return im.outcome()
}

// importer reads files, and reports each fault as it comes to it.
type importer struct {
	*remote
	options   readings.Options
	following *following // nil without --follow
	sent      *sentRows  // nil unless the import waits

	covered     coverage
	unreadFiles int
	faulty      bool
}

func (im *importer) outcome() error {
	if im.faulty {
		return errReported
	}
	return nil
}

// open returns nil if the file cannot be read; the other files go on.
func (im *importer) open(path string) *readings.Reader {
	reader, err := readings.Open(path, im.in, im.options)
	if err != nil {
		im.say("%s: %v", path, err)
		im.unreadFiles++
		im.faulty = true
		return nil
	}
	im.sayNotes(path, reader)
	return reader
}

func (im *importer) sayNotes(path string, reader *readings.Reader) {
	for _, note := range reader.Notes() {
		im.say("%s: %s", path, note)
	}
}

// line is a row, or the fault that stands in its place.
type line struct {
	readings.Row
	fault   error
	spooled bool
}

// nextLine returns more as false at the end of the file, and after a fault that ends the reading.
func nextLine(reader *readings.Reader) (l *line, more bool) {
	row, err := reader.Next()
	if errors.Is(err, io.EOF) {
		return nil, false
	}
	if bad, ok := errors.AsType[*readings.LineError](err); ok {
		return &line{Row: readings.Row{Line: bad.Line}, fault: bad}, true
	}
	return &line{Row: row, fault: err}, err == nil
}

func (im *importer) report(path string, l *line) {
	im.faulty = true
	if l.Line > 0 {
		path = fmt.Sprintf("%s:%d", path, l.Line)
	}
	im.say("%s: %v", path, l.fault)
}

func (im *importer) preview(paths []string, format string) error {
	const linesShown = 10
	out := newRowWriter(im.out, format, column{name: "file"}, column{name: "line", numeric: true},
		column{name: "id_perangkat"}, column{name: "occurred_at"}, column{name: "suhu_c", numeric: true})
	var rows [][]string
	for _, path := range paths {
		reader := im.open(path)
		if reader == nil {
			continue
		}
		for shown, more := 0, true; more && shown < linesShown; shown++ {
			var l *line
			if l, more = nextLine(reader); l != nil && l.fault != nil {
				im.report(path, l)
			} else if l != nil {
				e := l.Event
				rows = append(rows, []string{path, fmt.Sprint(l.Line), e.Device, e.OccurredAt.UTC().Format(time.RFC3339Nano), e.Temperature.String()})
			}
		}
		if err := reader.Close(); err != nil {
			return err
		}
	}
	return errors.Join(out.write(rows), im.outcome())
}
