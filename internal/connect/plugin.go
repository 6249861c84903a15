// Package connect runs connectors that are configured as for Kafka Connect.
// A service brings a Plugin for its kind of connector, and one Worker runs
// the connectors of all the services in a process.
package connect

import (
	"context"
	"errors"
	"slices"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/server/setaside"
)

// Connector is a named configuration.
type Connector struct {
	Name   string
	Config Config
	// Path is that of its file, if it has one.
	Path string
	// Remote means that it came over the REST API, not from the command line.
	// Whoever sent it must not gain the use of this machine's files.
	Remote    bool
	Providers Providers
	State     State
	// Isolated means that its file is one of a folder, whose other jobs go on if it fails.
	Isolated bool
}

// State is whether a connector is meant to run.
type State string

// The values are stored.
const (
	Running State = ""
	Paused  State = "PAUSED"
	Stopped State = "STOPPED"
)

// Class is the Java class, or its short name, that chooses the plugin.
func (c Connector) Class() string { return c.Config[keyClass] }

// The types of plugin, as the REST API spells them.
const (
	Source = "source"
	Sink   = "sink"
)

// Plugin is one kind of connector.
type Plugin struct {
	// Type is Source or Sink.
	Type string
	// Classes are the values of connector.class that it answers to. Full names, which have dots, come first.
	Classes []string
	// Settings are the main keys of its connectors, and Parts the transforms, predicates and converters that those may name, by their type.
	Settings []string
	Parts    map[string][]string
	// Prepare checks a connector and returns its task. The task may never be run, so
	// Prepare changes nothing and leaves nothing open. It is called again for each start,
	// from any goroutine. Its error names the wrong setting, and is shown to the sender.
	Prepare func(Connector) (Task, error)
}

// Handles reports whether the connector is of this plugin's kind.
func (p Plugin) Handles(c Connector) bool { return slices.Contains(p.Classes, c.Class()) }

// Task is the work of one connector. Two tasks of one name never run at once in a process.
type Task struct {
	// Run works until ctx ends, and waits through outages. An error stops the process if the
	// connector came from --connector; any other is FAILED until it is restarted.
	Run func(ctx context.Context) error
	// Check gives the state while Run runs: nil is RUNNING, ErrStarting is UNASSIGNED, and
	// any other error is FAILED for as long as it lasts. It answers at once.
	Check func(ctx context.Context) error
	// Report, if set, adds the task's topics, progress and warnings to a report that has its state.
	Report func(context.Context, *jobstatus.Report)
	// SetAside are the topics of the records that the task cannot use.
	SetAside []*setaside.Topic
	// Tuning are the settings that have no effect here.
	Tuning []string
	// Topics lists those that the task reads or writes.
	Topics func(ctx context.Context) ([]string, error)
	// Offsets may be called while the task runs, and SetOffsets only while it does not. With nil, that resets them all.
	Offsets    func(ctx context.Context) ([]Offset, error)
	SetOffsets func(ctx context.Context, offsets []Offset) error
	// Unstoppable, if set, says why the work would go on without the task.
	Unstoppable string
}

// Offset is in the form of the REST API. A nil Offset resets its partition.
type Offset struct {
	Partition map[string]any   `json:"partition"`
	Offset    map[string]int64 `json:"offset"`
}

// ErrStarting is what Task.Check returns, or wraps, before the work has begun.
var ErrStarting = errors.New("not running yet")
