package perekap

import (
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// Config is one job's settings: the built-in job's, unless For has made it.
type Config struct {
	Engine            engine.Config
	Events, Summaries kafka.TopicSpec
	SetAsideRetention time.Duration
	// Job is a declared job's file. It takes the place of the rules below.
	Job *summary.Job
	// AwaitsInput means that another job of this process creates the input topic.
	AwaitsInput bool
	// Isolated means that the other jobs go on if this one fails.
	Isolated bool

	Window, Grace, Horizon time.Duration
	AmendLate              bool
	Valid                  event.Range
	FlatSummaries          bool
	// SilentAfter is how long a device goes unheard before it counts as silent.
	SilentAfter time.Duration
}

// For returns the settings of a declared job on the same stores. Its missing topics are created as the built-in job's would be.
func (c Config) For(job *summary.Job) Config {
	c.Job, c.Engine.Group, c.Engine.Store, c.Engine.Log = job, job.Name, "summary", c.Engine.Log.With("summary", job.Name)
	c.Events.Name, c.Summaries.Name = job.In.Topic, job.OutTopic
	c.Events.Settings, c.Summaries.Settings = kafka.RoomForAnyRecord(), kafka.RoomForAnyRecord()
	if !job.IsWindowed() {
		c.Summaries.Retention, c.Summaries.Settings["cleanup.policy"] = 0, "compact"
	}
	return c
}

// rules names the settings that decide results, as their flags or their file does.
func (c *Config) rules() string {
	if c.Job != nil {
		return c.Job.Rules()
	}
	late, format := "set-aside", "envelope"
	if c.AmendLate {
		late = "amend"
	}
	if c.FlatSummaries {
		format = "flat"
	}
	return fmt.Sprintf("--window %s --grace %s --horizon %s --late %s --valid-range %s..%s --summary-format %s",
		timespan.Format(c.Window), timespan.Format(c.Grace), timespan.Format(c.Horizon), late, c.Valid.Min, c.Valid.Max, format)
}

type topics struct{ events, summaries, setAside, repartition, retractions kafka.Topic }

func (c *Config) settings(t topics) *window.Settings {
	settings := &window.Settings{
		Window: c.Window, Grace: c.Grace, Horizon: c.Horizon, Owners: t.repartition.Partitions,
		AmendLate: c.AmendLate, Valid: c.Valid, Flat: c.FlatSummaries,
		SummaryTopic: t.summaries.Name, RepartitionTopic: t.repartition.Name, SetAsideTopic: t.setAside.Name,
		RetractionsTopic: t.retractions.Name, EventsID: t.events.ID,
	}
	if c.Job != nil {
		settings.Declare(c.Job, c.Engine.Kafka.Schemas())
	}
	return settings
}
