package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Topic is a topic as it was when it was described.
type Topic struct {
	Name       string
	ID         string
	Partitions int32
}

// Names lists the topics' names.
func Names(topics ...Topic) []string {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	return names
}

// TopicSpec is how a missing topic is created.
type TopicSpec struct {
	Name       string
	Partitions int32
	// Retention of zero keeps records forever.
	Retention time.Duration
	// Settings are further topic configuration.
	Settings map[string]string
}

// RoomForAnyRecord is for rekap's own topics, which take users' records with headers added.
func RoomForAnyRecord() map[string]string {
	return map[string]string{"max.message.bytes": strconv.Itoa(maxRecordBytes)}
}

func (s TopicSpec) config() map[string]string {
	config := map[string]string{"cleanup.policy": "delete", "retention.ms": "-1"}
	if s.Retention > 0 {
		config["retention.ms"] = strconv.FormatInt(s.Retention.Milliseconds(), 10)
	}
	maps.Copy(config, s.Settings)
	return config
}

// EnsureTopic creates the topic if it is missing. One that exists is left as it
// is, and the log says where it differs from the spec.
func (c *Cluster) EnsureTopic(ctx context.Context, spec TopicSpec) (topic Topic, _ error) {
	topics, err := c.EnsureTopics(ctx, spec)
	if err == nil {
		topic = topics[0]
	}
	return topic, err
}

// EnsureTopics is EnsureTopic for several. It asks for the missing ones together, since each request takes the brokers a moment.
func (c *Cluster) EnsureTopics(ctx context.Context, specs ...TopicSpec) ([]Topic, error) {
	brokers, err := c.liveBrokers(ctx)
	if err != nil {
		return nil, err
	}
	topics, missing := make([]Topic, len(specs)), map[string]TopicSpec{}
	for i, spec := range specs {
		switch topics[i], err = c.Describe(ctx, spec.Name); {
		case err == nil:
			c.logDifferences(ctx, spec, topics[i], len(brokers))
		case IsMissingTopic(err):
			missing[spec.Name] = spec
		default:
			return nil, err
		}
	}
	if len(missing) == 0 {
		return topics, nil
	}
	if err := c.create(ctx, missing, brokers); err != nil {
		return nil, err
	}
	for i, spec := range specs {
		if _, isNew := missing[spec.Name]; isNew {
			if topics[i], err = c.awaitPartitions(ctx, spec.Name, 1); err != nil {
				return nil, err
			}
		}
	}
	return topics, nil
}

// create takes the specs by name.
func (c *Cluster) create(ctx context.Context, specs map[string]TopicSpec, brokers []ck.Node) error {
	names := slices.Sorted(maps.Keys(specs))
	failure := func(err error, names ...string) error {
		return fmt.Errorf("creating topic %s: %w", strings.Join(names, ", "), err)
	}
	replication, err := c.replication(ctx, brokers)
	if err != nil {
		return failure(err, names...)
	}
	var wanted []ck.TopicSpecification
	for _, name := range names {
		spec := specs[name]
		config := spec.config()
		config["min.insync.replicas"] = strconv.Itoa(max(1, min(2, replication-1)))
		wanted = append(wanted, ck.TopicSpecification{Topic: name, NumPartitions: int(spec.Partitions), ReplicationFactor: replication, Config: config})
	}
	results, err := c.admin.CreateTopics(ctx, wanted, ck.SetAdminRequestTimeout(2*adminTimeout), ck.SetAdminOperationTimeout(adminTimeout))
	if err != nil {
		return failure(err, names...)
	}
	for _, result := range results {
		if err := c.judgeCreation(specs[result.Topic], replication, asError(result.Error)); err != nil {
			return failure(err, result.Topic)
		}
	}
	return nil
}

func (c *Cluster) judgeCreation(spec TopicSpec, replication int, err error) error {
	switch {
	case err == nil:
		c.config.Log.Debug("created a topic", "topic", spec.Name, "partitions", spec.Partitions, "replication", replication)
		return nil
	case hasCode(err, ck.ErrTopicAlreadyExists): // another instance was quicker
		return nil
	case hasCode(err, ck.ErrTopicAuthorizationFailed):
		return fmt.Errorf("%w; grant it, or run `%s`", explainDenial(err, "Create", spec.Name), spec.createCommand())
	default:
		return err
	}
}

func (s TopicSpec) createCommand() string {
	words, config := []string{"kafka-topics.sh --bootstrap-server BROKER --create --topic", s.Name, "--partitions", fmt.Sprint(s.Partitions)}, s.config()
	for _, key := range slices.Sorted(maps.Keys(config)) {
		words = append(words, "--config", key+"="+config[key])
	}
	return strings.Join(words, " ")
}

// DeleteTopic does nothing if the topic is missing.
func (c *Cluster) DeleteTopic(ctx context.Context, name string) error {
	results, err := c.admin.DeleteTopics(ctx, []string{name}, ck.SetAdminRequestTimeout(2*adminTimeout), ck.SetAdminOperationTimeout(adminTimeout))
	if err == nil {
		err = asError(results[0].Error)
	}
	if err != nil && !IsMissingTopic(err) {
		return fmt.Errorf("deleting topic %s: %w", name, err)
	}
	return nil
}

// AwaitTopic is for one that another part of the process is about to create. After some seconds, it fails as Describe does.
func (c *Cluster) AwaitTopic(ctx context.Context, name string) (Topic, error) {
	return c.awaitPartitions(ctx, name, 1)
}

// awaitPartitions covers the moment in which a change is made but not yet known to the partitions' leaders.
func (c *Cluster) awaitPartitions(ctx context.Context, name string, atLeast int32) (Topic, error) {
	return backoff.Retry(ctx, func() (Topic, error) {
		topic, err := c.Describe(ctx, name)
		if err == nil && topic.Partitions < atLeast {
			err = fmt.Errorf("topic %s does not show its new partitions yet", name)
		}
		if err == nil {
			_, err = c.Extents(ctx, topic)
		}
		return topic, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(10*time.Millisecond)), backoff.WithMaxElapsedTime(adminTimeout))
}

func (c *Cluster) logDifferences(ctx context.Context, spec TopicSpec, topic Topic, brokers int) {
	var differences []string
	if wanted := cmp.Or(c.config.Replication, min(defaultReplication, brokers)); wanted > 1 {
		if replicas, err := c.FewestReplicas(spec.Name); err == nil && replicas < wanted {
			differences = append(differences, fmt.Sprintf("replication %d, not %d (kafka-reassign-partitions.sh adds copies)", replicas, wanted))
		}
	}
	if topic.Partitions != spec.Partitions {
		differences = append(differences, fmt.Sprintf("%d partitions, not %d", topic.Partitions, spec.Partitions))
	}
	// Without the right to read its settings, a topic can still be used.
	actual, _ := c.TopicSettings(ctx, spec.Name)
	for key, wanted := range spec.config() {
		if value, ok := actual[key]; ok && value != wanted {
			differences = append(differences, fmt.Sprintf("%s=%s, not %s", key, value, wanted))
		}
	}
	if len(differences) > 0 {
		slices.Sort(differences)
		c.config.Log.Warn("a topic exists with other settings, and is left as it is", "topic", spec.Name, "differences", differences)
	}
}

// AddPartitions grows one of rekap's own topics, and says so.
func (c *Cluster) AddPartitions(ctx context.Context, topic Topic, total int32) (Topic, error) {
	c.config.Log.Info("adding partitions to follow the input", "topic", topic.Name, "from", topic.Partitions, "to", total)
	results, err := c.admin.CreatePartitions(ctx, []ck.PartitionsSpecification{{Topic: topic.Name, IncreaseTo: int(total)}},
		ck.SetAdminRequestTimeout(adminTimeout))
	if err == nil {
		err = asError(results[0].Error)
	}
	if hasCode(err, ck.ErrTopicAuthorizationFailed) {
		return Topic{}, fmt.Errorf("%w; grant it, or run `kafka-topics.sh --bootstrap-server BROKER --alter --topic %s --partitions %d`",
			explainDenial(err, "Alter", topic.Name), topic.Name, total)
	}
	if err != nil && !hasCode(err, ck.ErrInvalidPartitions) { // that error means that another instance was quicker
		return Topic{}, fmt.Errorf("adding partitions to %s: %w", topic.Name, err)
	}
	return c.awaitPartitions(ctx, topic.Name, total)
}

// Describe fails for a missing topic; see IsMissingTopic.
func (c *Cluster) Describe(ctx context.Context, name string) (Topic, error) {
	description, err := inTurn(ctx, c, func() (ck.TopicDescription, error) { return c.describeTopic(ctx, name) })
	if err != nil {
		return Topic{}, fmt.Errorf("topic %s: %w", name, err)
	}
	if id := description.TopicID; id.GetMostSignificantBits()|id.GetLeastSignificantBits() == 0 && !c.config.TrustTopicNames {
		return Topic{}, stream.Fatalf("the brokers give topic %s no id, as those before Kafka 2.8 do, so a topic that is created again would "+
			"pass for the old one, and its records be skipped; upgrade them or, if no topic is ever deleted, add --trust-topic-names", name)
	}
	return Topic{Name: name, ID: description.TopicID.String(), Partitions: int32(len(description.Partitions))}, nil
}

func (c *Cluster) describeTopic(ctx context.Context, name string) (ck.TopicDescription, error) {
	result, err := c.admin.DescribeTopics(ctx, ck.NewTopicCollectionOfTopicNames([]string{name}), ck.SetAdminRequestTimeout(adminTimeout))
	if err == nil && len(result.TopicDescriptions) != 1 {
		err = errors.New("the broker did not describe it")
	}
	if err == nil {
		err = asError(result.TopicDescriptions[0].Error)
	}
	if err != nil {
		c.leaders.Remove(name)
		return ck.TopicDescription{}, err
	}
	c.leaders.Add(name, leadersOf(result.TopicDescriptions[0]))
	return result.TopicDescriptions[0], nil
}

// CheckSame fails if a topic has been deleted since it was described, whether or not another has its name now.
func (c *Cluster) CheckSame(ctx context.Context, was Topic) error {
	is, err := c.Describe(ctx, was.Name)
	if err == nil && is.ID != was.ID {
		return deletedError(was.Name)
	}
	return err
}

type deletedError string

func (e deletedError) Error() string { return fmt.Sprintf("topic %s was deleted", string(e)) }

// IsMissingTopic reports whether err says that a topic does not exist.
func IsMissingTopic(err error) bool { return hasCode(err, ck.ErrUnknownTopicOrPart) }

// TopicSettings returns a topic's configuration.
func (c *Cluster) TopicSettings(ctx context.Context, name string) (map[string]string, error) {
	settings, err := c.settings(ctx, ck.ConfigResource{Type: ck.ResourceTopic, Name: name})
	if err != nil {
		return nil, fmt.Errorf("reading the settings of topic %s: %w", name, err)
	}
	return settings, nil
}

func (c *Cluster) settings(ctx context.Context, resource ck.ConfigResource) (map[string]string, error) {
	results, err := inTurn(ctx, c, func() ([]ck.ConfigResourceResult, error) {
		return c.admin.DescribeConfigs(ctx, []ck.ConfigResource{resource}, ck.SetAdminRequestTimeout(adminTimeout))
	})
	if err == nil {
		err = asError(results[0].Error)
	}
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for key, entry := range results[0].Config {
		settings[key] = entry.Value
	}
	return settings, nil
}

// AwaitChange returns an error once a topic is deleted, created again or given
// more partitions, none of which a client notices reliably. It returns nil when ctx ends.
func (c *Cluster) AwaitChange(ctx context.Context, topics ...Topic) error {
	ticker := time.NewTicker(3 * time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		for _, was := range topics {
			switch is, err := c.Describe(ctx, was.Name); {
			case IsMissingTopic(err), err == nil && is.ID != was.ID:
				return deletedError(was.Name)
			case err == nil && is.Partitions > was.Partitions:
				return fmt.Errorf("topic %s went from %d to %d partitions", was.Name, was.Partitions, is.Partitions)
			}
		}
	}
}
