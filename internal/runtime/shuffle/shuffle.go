// Package shuffle sends a record to the task that owns its key, through a topic with a partition for each owner.
// It is pure: a task commits what it sends together with the offsets of its origins, which makes that exactly once.
//
// Where results do not depend on the order between origins, a record travels in a bundle, and is stepped when it arrives.
// Frontiers then tell how far the origins have got. Where they do, an Exchange carries it, with the progress of every origin.
package shuffle

import "time"

// Config describes a job's shuffle.
type Config struct {
	// Origins are the topics of the job's other inputs, by number. Topic is the input after them.
	Origins []string
	Topic   string
	// Tasks, if set, makes the shuffle ordered. Each of that many tasks is an owner, and
	// reads the origins' partitions whose numbers leave its own as the remainder.
	Tasks int32
	// WinsTies is the origin whose records go before others with the same time.
	WinsTies int
	// WindowBytes, if set, replaces the usual bound on what a task sends ahead of the others.
	WindowBytes int

	// Heartbeat, if set, gives an unordered shuffle Frontiers, which lag by about that long. The
	// job has one origin, with a partition for each of the Senders. The first Owners of them own keys.
	Heartbeat       time.Duration
	Senders, Owners int32
}

// HasFrontiers reports whether the job needs Frontiers. The config may be nil.
func (c *Config) HasFrontiers() bool { return c != nil && c.Heartbeat > 0 }

// Input returns the number of the shuffle's topic among the job's inputs.
func (c *Config) Input() int { return len(c.Origins) }

// Ordered reports whether the job needs an Exchange. The config may be nil.
func (c *Config) Ordered() bool { return c != nil && c.Tasks > 0 }

// Topic names the shuffle of a group.
func Topic(group string) string { return group + "-rekap-repartition" }
