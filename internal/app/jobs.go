package app

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/joiner"
)

// JobFiles are what a command was told to run, or to look at.
type JobFiles struct {
	Summaries []summary.File
	Joins     []joiner.File
	// Sensors asks for the built-in job beside the summaries.
	Sensors bool
}

// Jobs are those files, read and found to fit together. The zero value has only the built-in job.
type Jobs struct {
	Summaries      []*summary.Job
	Joins          []joiner.File
	WithoutSensors bool

	links []link
}

// link is a job as the others see it.
type link struct {
	name            string
	inputs, outputs []string
	// unfit says why no summary can read its first output.
	unfit     string
	isBuiltIn bool
}

// BuiltIn has the built-in job's names.
type BuiltIn struct{ Group, Events, Summaries string }

// Read refuses jobs that share a name or an output, that form a cycle, or whose results a summary cannot count.
func (f JobFiles) Read(builtIn BuiltIn) (Jobs, error) {
	jobs := Jobs{Joins: f.Joins}
	for _, file := range f.Summaries {
		job, err := file.Read()
		if err != nil {
			return jobs, err
		}
		own := link{name: job.Name, inputs: []string{job.In.Topic}, outputs: []string{job.OutTopic}}
		if !job.Final {
			own.unfit = "replace one another, and each revision would count; give that job a window and emit: final, or read its input instead"
		}
		jobs.Summaries, jobs.links = append(jobs.Summaries, job), append(jobs.links, own)
	}
	for _, file := range f.Joins {
		join, err := file.Read()
		if err != nil {
			return jobs, err
		}
		own := link{name: join.Name, inputs: join.InputTopics(), outputs: join.OutputTopics()}
		if join.WritesUpdates() {
			own.unfit = "replace one another, and each revision would count; summarize a join that has a stream on its left"
		} else if !join.JSON {
			own.unfit = "are left|right and have no fields; give that join out.format: json"
		}
		jobs.links = append(jobs.links, own)
	}
	jobs.WithoutSensors = len(f.Summaries) > 0 && !f.Sensors && !jobs.reads(builtIn.Events) && !jobs.reads(builtIn.Summaries)
	if len(f.Summaries) > 0 && !jobs.WithoutSensors {
		jobs.links = append(jobs.links, link{
			isBuiltIn: true, name: builtIn.Group, inputs: []string{builtIn.Events}, outputs: []string{builtIn.Summaries},
			unfit: "replace one another, and each revision would count; summarize " + builtIn.Events + " instead",
		})
	}
	return jobs, jobs.check()
}

func (j *Jobs) reads(topic string) bool {
	return slices.ContainsFunc(j.links, func(l link) bool { return slices.Contains(l.inputs, topic) })
}

// writerOf returns nil for a topic that no job writes.
func (j *Jobs) writerOf(topic string) *link {
	if i := slices.IndexFunc(j.links, func(l link) bool { return slices.Contains(l.outputs, topic) }); i >= 0 {
		return &j.links[i]
	}
	return nil
}

func (j *Jobs) check() error {
	for i, own := range j.links {
		for _, earlier := range j.links[:i] {
			if earlier.name == own.name {
				return fmt.Errorf("two jobs are named %s; each needs a name of its own", own.name)
			}
			if earlier.outputs[0] == own.outputs[0] {
				return fmt.Errorf("jobs %s and %s both write %s; give each an out.topic of its own", earlier.name, own.name, own.outputs[0])
			}
		}
	}
	if cycle := j.findCycle(); cycle != nil {
		return fmt.Errorf("the jobs form a cycle, in which a result would come back as an input: %s", strings.Join(cycle, " reads from "))
	}
	for _, job := range j.Summaries {
		if writer := j.writerOf(job.In.Topic); writer != nil && writer.outputs[0] == job.In.Topic && writer.unfit != "" {
			return fmt.Errorf("job %s cannot summarize %s: the results of job %s %s", job.Name, job.In.Topic, writer.name, writer.unfit)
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
		if cycle := follow(nil, &j.links[i]); cycle != nil {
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
