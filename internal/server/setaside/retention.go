package setaside

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rekap/rekap/internal/kafka"
)

const (
	// A topic's settings are read this often. A broker's log cleaner looks for work every 15 seconds.
	recheckInterval = 5 * time.Second
	checkTimeout    = 5 * time.Second
)

// retentionCheck is what was last found of a topic's settings.
type retentionCheck struct {
	mu sync.Mutex
	// at is zero until the broker has answered.
	at      time.Time
	warning string
	logged  sync.Once
}

// checkRetention migrates the topic's retention, unless that was done within recheckInterval. It returns
// a warning if the broker may still delete records that nobody has cleared.
func (t *Topic) checkRetention(ctx context.Context) (warning string) {
	c := &t.retention
	c.mu.Lock()
	checkedAt, warning := c.at, c.warning
	c.mu.Unlock()
	if t.DeadLetterTopic != "" || !checkedAt.IsZero() && time.Since(checkedAt) < recheckInterval {
		return warning
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	found, err := t.migrateRetention(ctx)
	if err != nil { // health reports an outage, and Run tries again
		return warning
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.at, c.warning = time.Now(), found
	return found
}

func (t *Topic) migrateRetention(ctx context.Context) (warning string, err error) {
	if err := t.stopCompaction(ctx); errors.Is(err, kafka.ErrNotAllowed) {
		return err.Error(), nil
	} else if err != nil {
		return "", err
	}
	name := t.Spec.Name
	keep := kafka.AlterCommand(name, "retention.ms=-1,retention.bytes=-1")
	switch err := t.kafka.ExtendReleasedRetention(ctx, t.Spec); {
	case errors.Is(err, kafka.ErrNotAllowed):
		return fmt.Sprintf("topic %s may delete set-aside records after 30 days. rekap tried to keep them, but %v. Grant that, or run %s", name, err, keep), nil
	case err != nil && !kafka.IsMissingTopic(err):
		return "", err
	}
	settings, err := t.kafka.TopicSettings(ctx, name)
	switch ms, bytes := settings["retention.ms"], settings["retention.bytes"]; {
	case kafka.IsMissingTopic(err):
		return "", nil
	case err != nil:
		return "", err
	case t.Retention == 0 && (isLimit(ms) || isLimit(bytes)):
		return fmt.Sprintf("topic %s deletes set-aside records, which may be the only copy, by retention.ms=%s and retention.bytes=%s. "+
			"To keep them until they are cleared, run %s. If it is meant to, give --set-aside-retention", name, ms, bytes, keep), nil
	default:
		return "", nil
	}
}

// stopCompaction fails if the topic stays compacted.
func (t *Topic) stopCompaction(ctx context.Context) error {
	name := t.Spec.Name
	if limits, _ := t.kafka.Limits(ctx, name); !limits.Compacted { // a topic can be written without the right to read its settings
		return nil
	}
	const harm = "is compacted, so it would keep only the last set-aside record of each key"
	advice := kafka.AlterCommand(name, "cleanup.policy=delete,retention.ms=-1")
	if t.DeadLetterTopic != "" {
		return fmt.Errorf("topic %s %s; name another in errors.deadletterqueue.topic.name, or run %s", name, harm, advice)
	}
	if err := t.kafka.StopCompaction(ctx, t.Spec); err != nil {
		return fmt.Errorf("topic %s %s. rekap tried to change that, but %w. Run %s", name, harm, err, advice)
	}
	return nil
}

func isLimit(setting string) bool { return setting != "" && !strings.HasPrefix(setting, "-") }

// Warnings names the topics from which the broker may delete records that nobody has cleared.
func Warnings(ctx context.Context, topics []*Topic) (warnings []string) {
	for _, t := range topics {
		if warning := t.checkRetention(ctx); warning != "" && !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// MigrateRetention covers the jobs of this process and, on the embedded broker, those that are not running too.
func (s *Service) MigrateRetention(ctx context.Context) {
	s.checkTopics(ctx)
	topics := s.topics()
	if len(topics) == 0 {
		return
	}
	t := topics[0] // the jobs of a process share their cluster and their retention
	groups, err := t.kafka.EmbeddedSetAsideGroups()
	for _, group := range groups {
		err = errors.Join(err, t.kafka.ExtendReleasedRetention(ctx, kafka.SetAsideTopic(group, t.Retention)))
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("some set-aside topics may delete their records after 30 days; the next start tries again", "err", err)
	}
}

func (s *Service) checkTopics(ctx context.Context) {
	for _, t := range s.topics() {
		if warning := t.checkRetention(ctx); warning != "" {
			t.retention.logged.Do(func() { s.log.Warn(warning) })
		}
	}
}

// Run covers jobs that start later, as a registered connector does, and topics that are altered later, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	for {
		select {
		case <-time.After(recheckInterval):
			s.checkTopics(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}
