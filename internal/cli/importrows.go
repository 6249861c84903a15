package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/importer"
	"github.com/rekap/rekap/internal/importer/objects"
	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/settings"
)

// rowFlags are for files whose rows go to a topic as they are.
type rowFlags struct {
	Topic     string `env:"-" help:"Send each row to this topic as a JSON object, instead of reading it as a temperature."`
	KeyColumn string `env:"-" placeholder:"NAME" help:"Column that is each such record's key."`
}

// rows refuses the flags that only readings take, unless some files are readings.
func (f *rowFlags) rows(c *console, files []importer.RowFile, reading readings.Options, hasReadings bool) (*importer.Rows, error) {
	for _, flag := range spell(&reading) {
		if flag.value != "" && flag.name != "encoding" && len(files) > 0 && !hasReadings && os.Getenv(variableOf(flag.name)) == "" {
			return nil, settings.Usagef("--%s is for temperature readings; these rows are sent as text, and the job's file says how to read them, as with in.time_zone", flag.name)
		}
	}
	charset, _ := reading.Charset() // the flags' Validate has checked it
	rows := &importer.Rows{Files: files, Stdin: c.in, Options: objects.Options{KeyColumn: f.KeyColumn, Encoding: charset}, Say: c.say, NewBar: c.newFileBar}
	return rows, settings.Require(f.KeyColumn == "" || len(files) > 0, "--key-column needs files that go to a topic; add --topic")
}

func (cmd *importCommand) importRows(ctx context.Context, c *console, r *remote.Client) error {
	var files []importer.RowFile
	for _, path := range cmd.Files {
		files = append(files, importer.RowFile{Path: path, Topic: cmd.Rows.Topic})
	}
	rows, err := cmd.Rows.rows(c, files, cmd.Reading.options(), false)
	if err == nil {
		err = rows.Check(ctx)
	}
	if err != nil {
		return err
	}
	var before []remote.Job
	if cmd.Wait {
		before = remote.JobsOf(r.Status(ctx))
	}
	if err := cmd.sendRows(ctx, c, r, rows); err != nil {
		return err
	}
	if cmd.Wait {
		if err := r.DrainJobs(ctx, nil); err != nil {
			return fmt.Errorf("the rows are on Kafka, but cannot be queried yet: %s", remote.Message(err))
		}
		rows.ReportSetAside(before, remote.JobsOf(r.Status(ctx)))
	}
	return reportedIf(rows.Failed)
}

func (cmd *importCommand) sendRows(ctx context.Context, c *console, r *remote.Client, rows *importer.Rows) error {
	switch {
	case cmd.DryRun:
		return rows.Preview(ctx, func(value string) { fmt.Fprintln(c.out, printableJSON(value)) })
	case cmd.Kafka == "":
		return rows.Send(ctx, importer.StoreAt(r))
	}
	defaults := pipelineFlags{Login: cmd.Login}
	if err := kong.ApplyDefaults(&defaults); err != nil {
		return err
	}
	return app.ImportDirectly(ctx, historyFileFlag{}.options(c), defaults.settings(cmd.Kafka), rows)
}
