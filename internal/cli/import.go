package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/importer/readings"
)

type importCommand struct {
	Files   []string     `arg:"" name:"file" help:"Files to import; - is standard input."`
	Wait    bool         `help:"Return only when the readings show in the summaries and their history; fail if any was set aside."`
	DryRun  bool         `help:"Show how each file would be read, and its first rows, without sending."`
	Follow  bool         `help:"Keep sending lines as they are added, through rotations and outages, until stopped. A quoted pattern follows every file that comes to match it."`
	Data    string       `default:"rekap-data" help:"Folder in which --follow keeps its positions."`
	Client  clientFlags  `embed:""`
	Output  formatFlag   `embed:""`
	Reading readingFlags `embed:"" group:"Reading files"`
}

func (cmd *importCommand) Help() string {
	return `Importing a file twice changes nothing. Examples:

    rekap import readings.jsonl --wait
    rekap import logger.csv --tz Asia/Jakarta --temp-column value --unit f --device fridge
    rekap import '/var/log/gateway/*.log' --follow`
}

func (cmd *importCommand) Validate() error {
	return errors.Join(
		checkThat(!cmd.Follow || !cmd.Wait && !cmd.DryRun, "--follow never ends, so it cannot go with --wait or --dry-run"),
		checkThat(!cmd.Follow || !slices.Contains(cmd.Files, "-"), "--follow needs a file; standard input is read as it arrives without it"),
	)
}

func (cmd *importCommand) Run(ctx context.Context, c *console, parsed *kong.Context) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	files := &fileSet{console: c, paths: cmd.Files, options: cmd.Reading.options(), args: parsed.Args}
	if cmd.Follow {
		return cmd.followFiles(ctx, r, files)
	}
	if err := files.check(ctx); err != nil {
		return err
	}
	im := &importer{remote: r, files: files}
	if cmd.DryRun {
		return im.preview(ctx, cmd.Output.Format)
	}
	if cmd.Wait {
		im.sent = &sentRows{before: r.perekapState(ctx)}
		defer im.sent.close()
	}
	if err := im.sendFiles(ctx); err != nil {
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
	files     *fileSet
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

// open returns no reader if the file cannot be read, and an error only if the other files must not go on.
func (im *importer) open(ctx context.Context, path string) (*readings.Reader, error) {
	reader, err := im.files.open(ctx, path)
	if err != nil {
		im.unreadFiles++
		return nil, im.fail(path, err)
	}
	im.sayNotes(path, reader)
	return reader, nil
}

// fail reports the error that ended the reading of a file. It returns an error if that ends the import.
func (im *importer) fail(path string, err error) error {
	if refusal, ok := errors.AsType[*readings.Refusal](err); ok {
		return im.files.refuse("The import stopped there.", map[string]*readings.Refusal{path: refusal})
	}
	if errors.Is(err, context.Canceled) {
		return interrupted(path)
	}
	im.say("%s: %v", path, err)
	im.faulty = true
	return nil
}

// finish is fail for a reader that may have come to its end.
func (im *importer) finish(path string, ended error) error {
	if ended == nil || errors.Is(ended, io.EOF) {
		return nil
	}
	return im.fail(path, ended)
}

func interrupted(path string) error {
	return fmt.Errorf("%s: the import was interrupted; running it again is safe", path)
}

func (im *importer) sayNotes(path string, reader *readings.Reader) {
	for _, note := range reader.Notes() {
		im.say("%s: %s", path, note)
	}
}

// line is a row on its way to perekam.
type line struct {
	readings.Row
	spooled bool
}

// nextLine returns io.EOF at the end of the file. Any error is final.
func nextLine(reader *readings.Reader) (*line, error) {
	row, err := reader.Next()
	return &line{Row: row}, err
}

func (im *importer) report(path string, l *line) {
	if l.Fault != nil {
		im.faulty = true
		im.say("%s:%d: %v", path, l.Line, l.Fault)
	} else if l.Warning != "" {
		im.say("%s: warning: %s", path, l.Warning)
	}
}

func (im *importer) preview(ctx context.Context, format string) error {
	const linesShown = 10
	out := newRowWriter(im.out, format, column{name: "file"}, column{name: "line", numeric: true},
		column{name: "id_perangkat"}, column{name: "occurred_at"}, column{name: "suhu_c", numeric: true})
	var rows [][]string
	for _, path := range im.files.paths {
		reader, err := im.open(ctx, path)
		for shown := 0; reader != nil && err == nil && shown < linesShown; shown++ {
			var l *line
			l, err = nextLine(reader)
			im.report(path, l)
			if e := l.Event; err == nil && l.Fault == nil {
				rows = append(rows, []string{path, fmt.Sprint(l.Line), e.Device, e.OccurredAt.UTC().Format(time.RFC3339Nano), e.Temperature.String()})
			}
		}
		if reader != nil {
			err = errors.Join(im.finish(path, err), reader.Close())
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(out.write(rows), im.outcome())
}
