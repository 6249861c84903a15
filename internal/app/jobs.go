package app

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/joiner"
)

// JobFiles are what a command was told to run, or to look at.
type JobFiles struct {
	Summaries []summary.File
	Joins     []joiner.File
	// Folder has more files of any kind, for the environment of Prefix. One of those that is wrong is left out.
	Folder, Prefix string
	// Sensors asks for the built-in job beside the summaries.
	Sensors bool
}

// Jobs are those files, read and found to fit together. The zero value has only the built-in job.
type Jobs struct {
	Summaries      []*summary.Job
	Joins          []joiner.File
	WithoutSensors bool
	// Connectors and Wrong are of the folder.
	Connectors []connect.Connector
	Wrong      []WrongFile

	links []*link
}

// link is a job as the others see it.
type link struct {
	name            string
	inputs, outputs []string
	// unfit says why no summary can read its first output.
	unfit     string
	isBuiltIn bool
	path      string
	text      []byte
	summary   *summary.Job
	// isolated means that its file is one of the folder.
	isolated bool
}

// conflict is an error that leaving out one of the links would cure, the likeliest first.
type conflict struct {
	error
	culprits []*link
}

// BuiltIn has the built-in job's names.
type BuiltIn struct{ Group, Events, Summaries string }

// Read refuses jobs that share a name or an output, that form a cycle, or whose results a summary cannot count.
func (f JobFiles) Read(builtIn BuiltIn) (jobs Jobs, err error) {
	for _, file := range f.Summaries {
		if err := jobs.addSummary(file, false); err != nil {
			return jobs, err
		}
	}
	for _, file := range f.Joins {
		if err := jobs.addJoin(file, false); err != nil {
			return jobs, err
		}
	}
	isDeclared := len(f.Summaries) > 0 || f.Folder != ""
	if f.Folder != "" {
		if err := jobs.addFolder(f); err != nil {
			return jobs, settings.Usagef("--jobs: %w", err)
		}
	}
	jobs.WithoutSensors = isDeclared && !f.Sensors && !jobs.reads(builtIn.Events) && !jobs.reads(builtIn.Summaries)
	if isDeclared && !jobs.WithoutSensors {
		jobs.links = slices.Insert(jobs.links, 0, &link{
			isBuiltIn: true, name: builtIn.Group, inputs: []string{builtIn.Events}, outputs: []string{builtIn.Summaries},
			unfit: "replace one another, and each revision would count; summarize " + builtIn.Events + " instead",
		})
	}
	for found := jobs.check(); found != nil; found = jobs.check() {
		i := slices.IndexFunc(found.culprits, func(l *link) bool { return l.isolated })
		if i < 0 {
			return jobs, found.error
		}
		jobs.Wrong = append(jobs.Wrong, jobs.remove(found.culprits[i], found.error))
	}
	return jobs, nil
}

func (j *Jobs) addSummary(file summary.File, isolated bool) error {
	text, job, err := file.ReadText()
	if err != nil {
		return err
	}
	own := &link{name: job.Name, inputs: []string{job.In.Topic}, outputs: []string{job.OutTopic}, path: file.Path, text: text, isolated: isolated, summary: job}
	if !job.Final {
		own.unfit = "replace one another, and each revision would count; give that job a window and emit: final, or read its input instead"
	}
	j.Summaries, j.links = append(j.Summaries, job), append(j.links, own)
	return nil
}

func (j *Jobs) addJoin(file joiner.File, isolated bool) error {
	text, join, err := file.ReadText()
	if err != nil {
		return err
	}
	own := &link{name: join.Name, inputs: join.InputTopics(), outputs: join.OutputTopics(), path: file.Path, text: text, isolated: isolated}
	if join.WritesUpdates() {
		own.unfit = "replace one another, and each revision would count; summarize a join that has a stream on its left"
	} else if !join.JSON {
		own.unfit = "are left|right and have no fields; give that join out.format: json"
	}
	j.Joins, j.links = append(j.Joins, file), append(j.links, own)
	return nil
}

func (j *Jobs) remove(wrong *link, cause error) WrongFile {
	j.links = slices.DeleteFunc(j.links, func(l *link) bool { return l == wrong })
	j.Summaries = slices.DeleteFunc(slices.Clone(j.Summaries), func(job *summary.Job) bool { return job == wrong.summary })
	j.Joins = slices.DeleteFunc(j.Joins, func(file joiner.File) bool { return file.Path == wrong.path })
	return WrongFile{wrong.path, cause}
}

// named returns nil for a name that no declared job has.
func (j *Jobs) named(name string) *link {
	if i := slices.IndexFunc(j.links, func(l *link) bool { return l.name == name && !l.isBuiltIn }); i >= 0 {
		return j.links[i]
	}
	return nil
}

// isolated names the jobs of the folder.
func (j *Jobs) isolated() (names []string) {
	for _, l := range j.links {
		if l.isolated {
			names = append(names, l.name)
		}
	}
	return names
}

func (j *Jobs) reads(topic string) bool {
	return slices.ContainsFunc(j.links, func(l *link) bool { return slices.Contains(l.inputs, topic) })
}

// writerOf returns nil for a topic that no job writes.
func (j *Jobs) writerOf(topic string) *link {
	if i := slices.IndexFunc(j.links, func(l *link) bool { return slices.Contains(l.outputs, topic) }); i >= 0 {
		return j.links[i]
	}
	return nil
}

func (j *Jobs) check() *conflict {
	for i, own := range j.links {
		for _, earlier := range j.links[:i] {
			if earlier.name == own.name {
				return &conflict{fmt.Errorf("two jobs are named %s; each needs a name of its own", own.name), []*link{own, earlier}}
			}
			if earlier.outputs[0] == own.outputs[0] {
				err := fmt.Errorf("jobs %s and %s both write %s; give each an out.topic of its own", earlier.name, own.name, own.outputs[0])
				return &conflict{err, []*link{own, earlier}}
			}
		}
	}
	if cycle := j.findCycle(); cycle != nil {
		err := fmt.Errorf("the jobs form a cycle, in which a result would come back as an input: %s", strings.Join(cycle, " reads from "))
		return &conflict{err, slices.DeleteFunc(slices.Clone(j.links), func(l *link) bool { return !slices.Contains(cycle, l.name) })}
	}
	for _, job := range j.Summaries {
		if writer := j.writerOf(job.In.Topic); writer != nil && writer.outputs[0] == job.In.Topic && writer.unfit != "" {
			err := fmt.Errorf("job %s cannot summarize %s: the results of job %s %s", job.Name, job.In.Topic, writer.name, writer.unfit)
			return &conflict{err, []*link{j.named(job.Name)}}
		}
	}
	return nil
}

// findCycle returns names, of which the first and the last are the same, or nil.
func (j *Jobs) findCycle() []string {
	cleared := map[string]bool{}
	var follow func(path []string, l *link) []string
	follow = func(path []string, l *link) []string {
		if l == nil || cleared[l.name] {
			return nil
		}
		if i := slices.Index(path, l.name); i >= 0 {
			return append(path[i:], l.name)
		}
		for _, topic := range l.inputs {
			if cycle := follow(append(path, l.name), j.writerOf(topic)); cycle != nil {
				return cycle
			}
		}
		cleared[l.name] = true
		return nil
	}
	for i := range j.links {
		if cycle := follow(nil, j.links[i]); cycle != nil {
			return cycle
		}
	}
	return nil
}

// inputs returns, sorted, the topics that the declared jobs read: those between two jobs, or the others.
func (j *Jobs) inputs(between bool) (topics []string) {
	for _, l := range j.links {
		if !l.isBuiltIn {
			topics = append(topics, l.inputs...)
		}
	}
	topics = slices.DeleteFunc(topics, func(topic string) bool { return (j.writerOf(topic) != nil) != between })
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Sources are the topics that come from outside.
func (j *Jobs) Sources() []string { return j.inputs(false) }
