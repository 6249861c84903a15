package app

import (
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/pkg/event"
)

// Services are what a process runs. One that is nil or empty is left out.
type Services struct {
	Pipeline Pipeline
	State    State

	Perekam *Perekam
	Perekap *Perekap
	Sink    *Sink
	Jobs    Jobs
}

// Pipeline is what the services must agree on.
type Pipeline struct {
	// Kafka lacks its log. For `rekap up`, no brokers mean the embedded one.
	Kafka             kafka.Config
	Events, Summaries kafka.TopicSpec
	SetAsideRetention time.Duration
	Valid             event.Range
	TakeOver          bool
}

// State is how jobs keep their state.
type State struct {
	// Redis is a URL. Without it, the state store is in the process.
	Redis          string
	CommitInterval time.Duration
	CacheBytes     int
}

// Perekam is that service's own settings.
type Perekam struct {
	QueueBytes, SpoolBytes int64
	DeliveryTimeout        time.Duration
	SpoolDir, ImportDir    string
}

// Perekap is that service's own settings.
type Perekap struct {
	Group, Store                        string
	Window, Grace, Horizon, SilentAfter time.Duration
	AmendLate, FlatSummaries            bool
}

// Sink is that service's own settings.
type Sink struct {
	// DB is a URL, and may be empty.
	DB                string
	Name, Table, View string
	Window            time.Duration
}
