// Package connect runs connectors that are configured as for Kafka Connect.
// A service brings a Plugin for its kind of connector, and one Worker runs
// the connectors of all the services in a process.
package connect

import (
	"context"
	"errors"
	"slices"

	"github.com/rekap/rekap/internal/server/setaside"
)

// Connector is a named configuration.
type Connector struct {
	Name   string
	Config Config
	// Remote means that it came over the REST API, not from the command line.
	// Whoever sent it must not gain the use of this machine's files.
	Remote bool
}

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
	// Classes are the values of connector.class that it answers to, the full name first.
	Classes []string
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
	// connector came from a file; a remote one is FAILED until it is restarted.
	Run func(ctx context.Context) error
	// Check gives the state while Run runs: nil is RUNNING, ErrStarting is UNASSIGNED, and
	// any other error is FAILED for as long as it lasts. It answers at once.
	Check func(ctx context.Context) error
	// Warnings, if set, adds to the service's status what deserves a look.
	Warnings func(ctx context.Context) []string
	// SetAside are the topics of the records that the task cannot use.
	SetAside []*setaside.Topic
}

// ErrStarting is what Task.Check returns, or wraps, before the work has begun.
var ErrStarting = errors.New("not running yet")
