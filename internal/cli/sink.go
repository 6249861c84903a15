package cli

import (
	"context"
	"errors"
	"time"

	"github.com/rekap/rekap/internal/app"
)

type sinkCommand struct {
	Jobs     summaryFlags  `embed:""`
	Deployed deployedFlags `embed:""`
	Sink     sinkFlags     `embed:""`
	Window   duration      `default:"1h" help:"perekap's --window, so that a roll-up can refuse a zone that cuts through the windows."`
}

func (cmd *sinkCommand) Run(ctx context.Context, c *console) error {
	jobs, err := cmd.Deployed.Pipeline.jobs(cmd.Jobs, nil, cmd.Deployed.Folder, "")
	if err != nil {
		return err
	}
	return cmd.Deployed.serve(ctx, c, app.Services{Sink: cmd.Sink.settings(cmd.Window.Duration), Jobs: jobs})
}

type sinkFlags struct {
	DB            string `placeholder:"URL" help:"Database of the history: postgres://USER:PASSWORD@HOST/NAME or sqlite:PATH. It overrides that of a --connector file for the summaries."`
	DBFile        string `placeholder:"FILE" help:"File whose first line is that URL."`
	ConnectorName string `default:"sink-jdbc-suhu" prefixed:"-" help:"The sink's name. Its consumer group is connect-NAME."`
	Table         string `placeholder:"NAME" help:"Table of the summaries (default: the summary topic's name)."`
	View          string `default:"rangkuman" prefixed:"_" help:"View with the six plain column names; empty for none."`
}

func (f *sinkFlags) Validate() (err error) {
	f.DB, err = app.Secret("--db", f.DB, f.DBFile)
	f.DBFile = "" // so that a second call changes nothing
	return errors.Join(err, checkKafkaName("--connector-name", f.ConnectorName))
}

func (f *sinkFlags) settings(window time.Duration) *app.Sink {
	return &app.Sink{DB: f.DB, Name: f.ConnectorName, Table: f.Table, View: f.View, Window: window}
}
