package cli

import (
	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/settings/summary"
)

// summaryFlags name the summaries that a command is for.
type summaryFlags struct {
	Summary []string `placeholder:"FILE" help:"A summary, as its YAML file, in place of the built-in job; may be repeated."`
	Sensors bool     `help:"With summaries or --jobs, the built-in job too."`
}

type folderFlag struct {
	Jobs string `placeholder:"DIR" help:"A folder of summaries, joins and connectors, in place of the built-in job. Each service takes its own."`
}

func (f summaryFlags) files(p prefix, joins []string, folder folderFlag) app.JobFiles {
	files := app.JobFiles{Joins: p.joinFiles(joins), Sensors: f.Sensors, Folder: folder.Jobs, Prefix: string(p)}
	for _, path := range f.Summary {
		files.Summaries = append(files.Summaries, summary.File{Path: path, Prefix: string(p)})
	}
	return files
}

// jobs takes the built-in job's group, if the command knows it.
func (f *pipelineFlags) jobs(summaries summaryFlags, joins []string, folder folderFlag, group string) (app.Jobs, error) {
	return summaries.files(f.Environment.Prefix, joins, folder).Read(app.BuiltIn{Group: group, Events: f.EventsTopic, Summaries: f.SummariesTopic})
}
