package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Owner is the job whose results a topic holds.
type Owner struct {
	// Job is the job's consumer group.
	Job string `json:"job"`
	// State identifies the state behind the results. A job that starts again from nothing has another.
	State string `json:"state"`
}

func (o Owner) String() string { return fmt.Sprintf("job %s (state %s)", o.Job, o.State) }

// claim is a record of the owner topic. It counts only if it names the claim that was in force, so of two that race, the first wins.
type claim struct {
	Owner
	// TopicID is that of the topic that was claimed.
	TopicID string `json:"topic_id"`
	// Number counts the claims that were in force, from 1.
	Number int `json:"number"`
}

// Ownership reads and changes the owner of one topic. It is safe for concurrent use.
type Ownership struct {
	cluster      *Cluster
	group, topic string

	mu sync.Mutex
	// current is the claim in force as of read.
	current claim
	read    stream.Extent
}

// Ownership does not connect yet. The group is named for access control only.
func (c *Cluster) Ownership(group, topic string) *Ownership {
	return &Ownership{cluster: c, group: group, topic: topic}
}

// OwnerTopic names the topic that records who owns another.
func OwnerTopic(topic string) string { return topic + "-rekap-owner" }

// Owner returns the job that last claimed the topic, or the zero Owner. A job claims a topic before it writes
// there, so every record that was read before this call is from that job or an earlier one.
func (o *Ownership) Owner(ctx context.Context) (Owner, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.refresh(ctx); err != nil {
		return Owner{}, err
	}
	return o.current.Owner, nil
}

// Claim makes wanted the owner, unless another job is and takeOver is false. It returns the owner afterwards.
// A claim on an earlier topic of the same name is no obstacle.
func (o *Ownership) Claim(ctx context.Context, topic Topic, wanted Owner, takeOver bool) (Owner, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.refresh(ctx); err != nil {
		return Owner{}, err
	}
	if o.current.TopicID == topic.ID && (o.current.Owner == wanted || !takeOver) {
		return o.current.Owner, nil
	}
	next := claim{Owner: wanted, TopicID: topic.ID, Number: o.current.Number + 1}
	if err := o.append(ctx, next); err != nil {
		return Owner{}, fmt.Errorf("recording the owner of %s: %w", o.topic, err)
	}
	if err := o.refresh(ctx); err != nil {
		return Owner{}, err
	}
	if o.current.Number < next.Number {
		return Owner{}, fmt.Errorf("%s does not show the claim on %s yet", OwnerTopic(o.topic), o.topic)
	}
	return o.current.Owner, nil
}

func (o *Ownership) append(ctx context.Context, c claim) error {
	log, err := o.cluster.EnsureTopic(ctx, TopicSpec{Name: OwnerTopic(o.topic), Partitions: 1})
	if err != nil {
		return err
	}
	// A repeated claim changes nothing, and an idempotent producer would wait half a second for its id.
	producer, err := o.cluster.NewResender("owner", adminTimeout, Unbatched)
	if err != nil {
		return err
	}
	defer func() { go producer.Close() }() // closing takes up to 100 ms, which a start need not wait for
	value, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return producer.Write([]stream.Record{{Topic: log.Name, Partition: 0, Key: []byte(o.topic), Value: value}})
}

// refresh reads the owner topic again only if it has changed.
func (o *Ownership) refresh(ctx context.Context) error {
	log, err := o.cluster.Describe(ctx, OwnerTopic(o.topic))
	if IsMissingTopic(err) {
		o.current, o.read = claim{}, stream.Extent{}
		return nil
	} else if err != nil {
		return err
	}
	ends, err := o.cluster.Ends(ctx, log.Name, 0)
	if err != nil || log.ID == o.read.TopicID && ends[0] == o.read.End {
		return err
	}
	extent, err := o.cluster.Extent(ctx, log, 0)
	if err != nil {
		return err
	}
	var current claim
	err = o.cluster.ScanRecords(ctx, o.group, []stream.Extent{extent}, func(r *stream.Record) error {
		var c claim
		if err := json.Unmarshal(r.Value, &c); err != nil || c.Number == 0 {
			return errors.New("it holds a record that is no claim; delete the topic, and the job that runs claims its output again")
		}
		if c.Number > current.Number {
			current = c
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("reading %s: %w", log.Name, err)
	}
	o.current, o.read = current, extent
	return nil
}
