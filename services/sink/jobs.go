package sink

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server/setaside"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/sink/internal/results"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// jobCopier fills the table of a declared summary.
type jobCopier struct {
	*copier
	*results.Preset
}

func (s *service) newJobCopier(job *summary.Job) *jobCopier {
	preset := results.New(job)
	return &jobCopier{s.newCopier(s.jobRoute(preset), s.DB), preset}
}

// jobRoute has no alias, since the job's name stands for the job's own dead letters.
func (s *service) jobRoute(preset *results.Preset) route {
	r := route{source: table.Source{Connector: preset.Job.Name, Topic: preset.Job.OutTopic}, spec: preset.Spec, row: preset.Row}
	r.setAsideTopic = setaside.New(s.Kafka, setaside.Job{Group: r.groupName(), Retention: s.SetAsideRetention})
	return r
}

// For returns the settings by which OpenHistory and its like find a declared job's table.
func (config Config) For(job *summary.Job) Config {
	config.job, config.Summaries = job, kafka.TopicSpec{Name: job.OutTopic}
	return config
}

// AddJob refuses a job that cannot have a table of its own. It comes before New.
func (config *Config) AddJob(job *summary.Job) error {
	if config.DB == nil {
		return errors.New("the sink needs --db for the job's table")
	}
	if err := results.New(job).Spec.CheckName(); err != nil {
		return fmt.Errorf("the name of job %s is also that of its table: %w", job.Name, err)
	}
	taken := map[string]string{}
	if !config.WithoutSensors {
		taken[strings.ToLower(cmp.Or(config.Table, config.Summaries.Name))], taken[strings.ToLower(config.View)] = "the built-in job's", "the built-in job's view"
	}
	for _, other := range config.Jobs {
		taken[strings.ToLower(other.Name)] = "that of job " + other.Name
	}
	if other, isTaken := taken[strings.ToLower(job.Name)]; isTaken {
		return fmt.Errorf("the table of job %s would be %s; give the job another name", job.Name, other)
	}
	config.Jobs = append(config.Jobs, job)
	return nil
}
