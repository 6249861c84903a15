package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/importer"
	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// upWork imports the files of `rekap up` and prints their summaries, as any client would.
type upWork struct {
	*upCommand
	*console
	jobs     app.Jobs
	readings *importer.Files
	rows     *importer.Rows
}

// assignFiles sends a file to --topic, to the jobs' only source, or to the source that has its name.
func (w *upWork) assignFiles() (err error) {
	w.readings = &importer.Files{Options: w.Reading.options(), Stdin: w.in}
	var rowFiles []importer.RowFile
	sources := w.jobs.Sources()
	for _, path := range w.Files {
		topic := string(w.Pipeline.Environment.Prefix) + readings.Stem(path)
		switch {
		case w.Rows.Topic != "":
			topic = w.Rows.Topic
		case len(w.jobs.Summaries) == 0 && !w.jobs.WithoutSensors:
			topic = w.Pipeline.EventsTopic
		case len(sources) == 1:
			topic = sources[0]
		case !slices.Contains(sources, topic):
			return settings.Usagef("%s could be for any of the topics %s; name each file after its topic, or give --topic", path, strings.Join(sources, ", "))
		}
		if topic == w.Pipeline.EventsTopic && !w.jobs.WithoutSensors {
			w.readings.Paths = append(w.readings.Paths, path)
		} else {
			rowFiles = append(rowFiles, importer.RowFile{Path: path, Topic: topic})
		}
	}
	w.rows, err = w.Rows.rows(w.console, rowFiles, w.readings.Options, len(w.readings.Paths) > 0)
	return err
}

// run lets bad lines fail the command in the end, but not stop it from serving.
func (w *upWork) run(ctx context.Context, own *app.Running) (keepServing bool, err error) {
	r := &remote.Client{Client: own.Client, Timeout: time.Minute, Say: w.say}
	im := importer.New(r, w.readings, w.newFileBar)
	defer im.TrackRows(ctx)()
	before := remote.JobsOf(r.Status(ctx))
	if err := im.Send(ctx); err != nil {
		return false, err
	}
	if len(w.readings.Paths) > 0 && !im.ReadAny() {
		return false, errReported
	}
	if err := w.rows.Send(ctx, importer.StoreAt(r)); err != nil {
		return false, err
	}
	if err := w.drain(ctx, r, own); err != nil {
		return false, err
	}
	if err := w.printBuiltIn(ctx, r, im); err != nil {
		return false, err
	}
	for _, job := range own.Summaries() {
		if len(own.Summaries()) > 1 || !w.jobs.WithoutSensors {
			w.say("%s:", job.Name)
		}
		if _, _, err := w.printRows(ctx, r, &rekapv1.ListRowsRequest{Name: job.Name}, w.Output.Format); err != nil {
			return false, err
		}
	}
	processes := r.Status(ctx)
	if len(w.rows.Files) > 0 {
		w.rows.ReportSetAside(before, remote.JobsOf(processes))
	}
	status := newReport(processes, "")
	for _, line := range status.describeBooks() {
		w.say("%s", line)
	}
	for _, warning := range status.Warnings {
		w.say("warning: %s", warning)
	}
	return !w.Once, reportedIf(im.Failed() || w.rows.Failed || w.Once && status.hasFailedJob())
}

func (w *upWork) drain(ctx context.Context, r *remote.Client, own *app.Running) error {
	if !w.jobs.WithoutSensors {
		if err := r.Drain(ctx, r.Timeout); err != nil || len(w.jobs.Summaries)+len(w.jobs.Joins) == 0 {
			return err
		}
	}
	return r.DrainJobs(ctx, func(job remote.Job) (bool, error) {
		if !w.Once || job.Service != "perekap" {
			return false, nil
		}
		return own.CloseWindows(ctx, job.GetName())
	})
}

// printBuiltIn prints the summaries of the readings' files or, with no files at all, every one.
func (w *upWork) printBuiltIn(ctx context.Context, r *remote.Client, im *importer.Importer) error {
	request, include := new(rekapv1.ListSummariesRequest), func(*rekapv1.Summary) bool { return true }
	switch {
	case len(w.readings.Paths) > 0:
		request, include = im.Covered(w.Perekap.Window.Duration)
	case w.jobs.WithoutSensors || len(w.Files) > 0:
		return nil
	}
	if _, err := w.printSummaries(ctx, r, request, include, w.Output.Format); err != nil || len(w.readings.Paths) == 0 {
		return err
	}
	if err := im.ReportSetAside(ctx); err != nil {
		return err
	}
	w.sayUndo(im.Undo(ctx))
	return nil
}
