package cli

import (
	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/settings/summary"
)

// summaryFlags name the summaries that a command is for.
type summaryFlags struct {
	Summary []string `placeholder:"FILE" help:"A summary, as its YAML file, in place of the built-in job; may be repeated."`
	Sensors bool     `help:"With --summary, the built-in job too."`
}

func (f summaryFlags) files(p prefix) (files []summary.File) {
	for _, path := range f.Summary {
		files = append(files, summary.File{Path: path, Prefix: string(p)})
	}
	return files
}

func (f summaryFlags) read(p prefix, joins []string, builtIn app.BuiltIn) (app.Jobs, error) {
	return app.JobFiles{Summaries: f.files(p), Joins: p.joinFiles(joins), Sensors: f.Sensors}.Read(builtIn)
}

// jobs takes the built-in job's group, if the command knows it.
func (f *pipelineFlags) jobs(summaries summaryFlags, joins []string, group string) (app.Jobs, error) {
	return summaries.read(f.Environment.Prefix, joins, app.BuiltIn{Group: group, Events: f.EventsTopic, Summaries: f.SummariesTopic})
}
