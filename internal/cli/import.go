package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/importer"
	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/settings"
)

type importCommand struct {
	Files   []string        `arg:"" name:"file" help:"Files to import; - is standard input."`
	Wait    bool            `help:"Return only when the readings show in the summaries and their history; fail if any was set aside."`
	DryRun  bool            `help:"Show how each file would be read, and its first rows, without sending."`
	Follow  bool            `help:"Keep sending lines as they are added, through rotations and outages, until stopped. A quoted pattern follows every file that comes to match it."`
	Data    string          `default:"rekap-data" help:"Folder in which --follow keeps its positions."`
	Client  clientFlags     `embed:""`
	Output  formatFlag      `embed:""`
	Rows    rowFlags        `embed:"" group:"Rows for a topic"`
	Kafka   string          `group:"Rows for a topic" placeholder:"HOST:PORT,…" help:"Send them straight to these brokers, instead of through a running rekap."`
	Login   kafkaConfigFlag `embed:"" group:"Rows for a topic"`
	Reading readingFlags    `embed:"" group:"Reading files"`
}

func (cmd *importCommand) Help() string {
	return `Importing a file twice changes nothing. Examples:

    rekap import readings.jsonl --wait
    rekap import --topic orders --key-column order_id orders.csv
    rekap import logger.csv --tz Asia/Jakarta --temp-column value --unit f --device fridge
    rekap import '/var/log/gateway/*.log' --follow`
}

func (cmd *importCommand) Validate() error {
	return errors.Join(
		settings.Require(!cmd.Follow || cmd.Rows.Topic == "", "--follow is for readings, and cannot go with --topic; import the file again once it has grown, which counts only its new rows"),
		settings.Require(cmd.Rows.Topic != "" || cmd.Rows.KeyColumn == "", "--key-column needs --topic"),
		settings.Require(cmd.Rows.Topic != "" || cmd.Kafka == os.Getenv("REKAP_KAFKA") || cmd.Kafka == "", "--kafka needs --topic; readings go to the perekam at --addr"),
		settings.Require(!cmd.Follow || !cmd.Wait && !cmd.DryRun, "--follow never ends, so it cannot go with --wait or --dry-run"),
		settings.Require(!cmd.Follow || !slices.Contains(cmd.Files, "-"), "--follow needs a file; standard input is read as it arrives without it"),
	)
}

func (cmd *importCommand) Run(ctx context.Context, c *console, parsed *kong.Context) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	if cmd.Rows.Topic != "" {
		return cmd.importRows(ctx, c, r)
	}
	files := &importer.Files{Paths: cmd.Files, Options: cmd.Reading.options(), Stdin: c.in}
	failed, err := cmd.importFiles(ctx, c, r, files)
	return cmp.Or(c.explainRefusal(err, files, parsed.Args), reportedIf(failed))
}

// importFiles reports whether it has printed an error and gone on.
func (cmd *importCommand) importFiles(ctx context.Context, c *console, r *remote.Client, files *importer.Files) (failed bool, err error) {
	if cmd.Follow {
		return importer.Follow(ctx, r, files, cmd.Data, cmd.Client.Addr)
	}
	if err := files.Check(ctx); err != nil {
		return false, err
	}
	im := importer.New(r, files, c.newFileBar)
	switch {
	case cmd.DryRun:
		err = cmd.preview(ctx, c, im)
	case cmd.Wait:
		err = im.SendAndWait(ctx)
	default:
		err = im.Send(ctx)
	}
	var address []string
	if !slices.Equal(cmd.Client.Addr, []string{defaultAddress}) {
		address = []string{"--addr", shellWord(strings.Join(cmd.Client.Addr, ","))}
	}
	c.sayUndo(im.Undo(ctx), address...)
	return im.Failed(), err
}

func (cmd *importCommand) preview(ctx context.Context, c *console, im *importer.Importer) error {
	var rows [][]string
	err := im.Preview(ctx, func(path string, row readings.Row) {
		e := row.Event
		rows = append(rows, []string{path, fmt.Sprint(row.Line), e.Device, e.OccurredAt.UTC().Format(time.RFC3339Nano), e.Temperature.String()})
	})
	if err != nil {
		return err
	}
	return newRowWriter(c.out, cmd.Output.Format, column{name: "file"}, column{name: "line", numeric: true},
		column{name: "id_perangkat"}, column{name: "occurred_at"}, column{name: "suhu_c", numeric: true}).write(rows)
}
