package kafka

import (
	"context"
	"errors"
	"time"
)

// A topic that is created again is shorter than its readers' positions, which fails their fetches.
// Only a position below this might be reached first, by the time that the client has found the new topic.
const shortPosition = 10_000

// identity keeps a reader from going on, unawares, in a new topic of the same name.
// Those records would be committed under the old topic's id, and then read again.
type identity struct {
	cluster *Cluster
	// topic has no ID if there is nothing to check.
	topic   Topic
	movedAt time.Time
}

const (
	// While a topic is replaced, its records pause for longer than this.
	shortestPause = 100 * time.Millisecond
	// An unanswered question does not hold up reading for longer than this.
	identityTimeout = time.Second
)

func (c *Cluster) noteIdentity(ctx context.Context, name string, from int64) *identity {
	i := &identity{cluster: c, movedAt: time.Now()}
	if from < shortPosition {
		ctx, cancel := context.WithTimeout(ctx, identityTimeout)
		defer cancel()
		i.topic, _ = c.Describe(ctx, name) // reading reports a topic that is missing
	}
	return i
}

// check takes the positions before and after a poll.
func (i *identity) check(ctx context.Context, before, after int64) error {
	if after == before || before >= shortPosition || i.topic.ID == "" {
		return nil
	}
	pause := time.Since(i.movedAt)
	i.movedAt = time.Now()
	if pause < shortestPause {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, identityTimeout)
	defer cancel()
	if err := i.cluster.CheckSame(ctx, i.topic); errors.As(err, new(deletedError)) {
		return err
	}
	return nil
}
