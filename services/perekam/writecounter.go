package perekam

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Writes is what one run of one instance made of a day's events. Each record of
// the writes topic is one of these, and counts from the start of the run or the day.
type Writes struct {
	Run string `json:"run"`
	// Day is a date in UTC.
	Day       string `json:"day"`
	Succeeded int64  `json:"succeeded"`
	Failed    int64  `json:"failed"`
	// Causes divides Failed. A report of the first release lacks it.
	Causes map[Cause]int64 `json:"causes,omitempty"`
}

// Cause is why a valid event was not acknowledged by Kafka.
type Cause string

// The causes, as the writes topic names them.
const (
	// CauseOutage is a Kafka that cannot be reached, or does not answer in time.
	CauseOutage Cause = "outage"
	// CauseSpoolFull is such an outage, with no room in the spool.
	CauseSpoolFull Cause = "spool_full"
	// CauseTopic is a topic whose settings refuse the event, and CauseBrokerError any other error that a broker answers.
	CauseTopic       Cause = "topic"
	CauseBrokerError Cause = "broker_error"
	// CauseDisk is an embedded broker that cannot write.
	CauseDisk Cause = "disk"
	// The others are this instance's own limits: on queued events, on HTTP bodies and on connections.
	CauseQueueFull   Cause = "queue_full"
	CauseRequests    Cause = "requests"
	CauseConnections Cause = "connections"
)

// merge combines each count of two reports.
func (w Writes) merge(other Writes, combine func(a, b int64) int64) Writes {
	merged := Writes{Day: other.Day, Succeeded: combine(w.Succeeded, other.Succeeded), Failed: combine(w.Failed, other.Failed), Causes: map[Cause]int64{}}
	maps.Copy(merged.Causes, w.Causes)
	for cause, count := range other.Causes {
		merged.Causes[cause] = combine(merged.Causes[cause], count)
	}
	return merged
}

// Beyond this many, the oldest unreported counts go. They are older than any check looks.
const maxUnreported = 1000

// writeCounter counts writes until they are reported.
type writeCounter struct {
	// path, if set, keeps failures across a restart: they happen while nothing can be reported to Kafka.
	path    string
	log     *slog.Logger
	changed chan struct{}

	mu      sync.Mutex
	current Writes
	// earlier are those of other days and runs that are not reported yet.
	earlier []Writes
}

func newWriteCounter(path string, log *slog.Logger) *writeCounter {
	c := &writeCounter{path: path, log: log, changed: make(chan struct{}, 1), current: Writes{Run: rand.Text()}}
	if path == "" {
		return c
	}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &c.earlier)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.earlier = nil
		log.Warn("the last run's failed writes cannot be read, so the availability check will lack them", "file", path, "cause", err)
	}
	return c
}

func (c *writeCounter) succeed(count int) {
	c.change(func() { c.current.Succeeded += int64(count) })
}

func (c *writeCounter) fail(cause Cause, count int) {
	c.change(func() {
		// The merge copies the map, which a report under way may be reading.
		failed := c.current.merge(Writes{Failed: int64(count), Causes: map[Cause]int64{cause: int64(count)}}, sum)
		c.current.Failed, c.current.Causes = failed.Failed, failed.Causes
		c.save()
	})
}

func sum(a, b int64) int64 { return a + b }

func (c *writeCounter) change(apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turnDay()
	apply()
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *writeCounter) turnDay() {
	today := time.Now().UTC().Format(time.DateOnly)
	if c.current.Day != today && c.current.Day != "" {
		c.earlier = append(c.earlier[max(0, len(c.earlier)-maxUnreported):], c.current)
		c.current = Writes{Run: c.current.Run}
	}
	c.current.Day = today
}

// save does not sync: the count is to outlive the process, and is not worth halving the spool's speed.
func (c *writeCounter) save() {
	if c.path == "" {
		return
	}
	data, err := json.Marshal(append(slices.Clip(c.earlier), c.current))
	if err == nil {
		err = os.WriteFile(c.path+".new", data, 0o600)
	}
	if err == nil {
		err = os.Rename(c.path+".new", c.path)
	}
	if err != nil {
		c.log.Debug("failed writes are counted in memory only", "cause", err) // the spool reports a failing disk
	}
}

// unreported ends with the current count.
func (c *writeCounter) unreported() []Writes {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turnDay()
	return append(slices.Clone(c.earlier), c.current)
}

func (c *writeCounter) reported(counts []Writes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.earlier = slices.DeleteFunc(c.earlier, func(w Writes) bool {
		return slices.ContainsFunc(counts, func(sent Writes) bool { return reflect.DeepEqual(sent, w) })
	})
	if last := counts[len(counts)-1]; c.path != "" && len(c.earlier) == 0 && last.Failed == c.current.Failed {
		_ = os.Remove(c.path) // if it stays, its counts are reported again, which changes nothing
	}
}
