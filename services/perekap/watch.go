package perekap

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/server/api"
)

const (
	// A watcher that does not read holds a few messages, so they are small. This fits one of gRPC's 16 KiB buffers.
	messageBytes = 15 << 10
	keysPerPage  = 500
	// How long a new watch waits for the state and the topic to agree. It covers a takeover.
	settleTimeout     = 20 * time.Second
	heartbeatInterval = 5 * time.Second
)

// latestPage is the latest results of some keys. Its next is the key after which another page may follow.
type latestPage struct {
	changes []*change
	next    string
}

// watch is one call of WatchSummaries or WatchRows.
type watch struct {
	*runner
	// chosen are the keys that pass, sorted, if they can be listed. Selection is the same for two watches of the same keys.
	chosen    []string
	passes    func(key string) bool
	selection string
	// latest reads the state, and sorts by key.
	latest  func(ctx context.Context, keys []string) ([]*change, error)
	deliver func(delivery) error

	*watcher
	// point is where the client stands once it has the response that is being sent.
	point resumePoint
}

// delivery is one response.
type delivery struct {
	changes      []*change
	live         bool
	token        string
	completeTime *timestamppb.Timestamp
}

func messagesOf[M any](changes []*change) []M {
	messages := make([]M, len(changes))
	for i, c := range changes {
		messages[i] = c.message.(M)
	}
	return messages
}

// run takes the latest values from the state, since the topic holds a
// month of updates. It subscribes first, so that no update falls between the two.
func (w *watch) run(ctx context.Context, resumeToken string) (err error) {
	if w.point, err = readResumeToken(resumeToken, w.selection); err != nil {
		return err
	}
	if _, err := w.started(); err != nil {
		return api.Unavailable(err)
	}
	if w.watcher, err = w.hub.subscribe(ctx, w.passes); err != nil {
		return err
	}
	defer w.hub.unsubscribe(w.watcher)

	if w.point.offsets == nil {
		w.point.topic, w.point.offsets = hashOfTopic(w.tail.topic), w.delivered.offsets
	} else if err := w.sendMissed(ctx); err != nil {
		return err
	}
	if !w.point.hasLatest {
		if err := w.sendLatest(ctx); err != nil {
			return err
		}
	}
	w.point.hasLatest, w.point.latestAfter = true, ""
	return w.sendUpdates(ctx)
}

func (w *watch) send(d delivery) error {
	d.token = w.point.token()
	return w.deliver(d)
}

func (w *watch) sendUpdates(ctx context.Context) (err error) {
	var updates []*change
	for delivered := w.delivered; err == nil; updates, delivered, err = w.hub.next(ctx, w.watcher, heartbeatInterval) {
		d := delivery{changes: updates, live: true}
		if !delivered.completeAt.IsZero() {
			d.completeTime = timestamppb.New(delivered.completeAt)
		}
		w.point.offsets = delivered.offsets
		if err := w.send(d); err != nil {
			return err
		}
	}
	return err
}

// sendLatest may use any read that began after the state had all that was committed before the subscription, or before the missed updates ended.
func (w *watch) sendLatest(ctx context.Context) error {
	settledAt, err := w.tail.settled.get(ctx, "", time.Now(), func(ctx context.Context) (time.Time, error) {
		err := w.engine.Settle(ctx)
		return time.Now(), err
	})
	for more := true; more && err == nil; {
		var page latestPage
		after := w.point.latestAfter
		page, err = w.tail.pages.get(ctx, after+"\n"+w.selection, settledAt, func(ctx context.Context) (latestPage, error) { return w.readLatest(ctx, after) })
		if err != nil {
			break
		}
		if err := w.sendPage(page.changes); err != nil {
			return err
		}
		w.point.latestAfter, more = page.next, page.next != ""
	}
	if err != nil {
		return api.Unavailable(err)
	}
	return nil
}

func (w *watch) readLatest(ctx context.Context, after string) (page latestPage, err error) {
	keys := slices.Clone(w.chosen)
	if len(w.chosen) == 0 {
		if keys, err = w.keys(ctx, after, keysPerPage); err != nil {
			return page, err
		}
		if len(keys) == keysPerPage {
			page.next = keys[len(keys)-1]
		}
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return key <= after || !w.passes(key) })
	if page.changes, err = w.latest(ctx, keys); err != nil || len(page.changes) == 0 {
		return page, err
	}
	// Once the hub has every update that these values include, those can be
	// dropped, and the watcher never sees a count go down.
	_, err = w.tail.catchUp(ctx)
	return page, err
}

func (w *watch) sendPage(changes []*change) error {
	for len(changes) > 0 {
		count := 0
		for size := 0; count < len(changes) && size < messageBytes; count++ {
			size += changes[count].messageBytes
		}
		w.hub.dropCovered(w.watcher, changes[:count])
		w.point.latestAfter = changes[count-1].id.Key
		if err := w.send(delivery{changes: changes[:count]}); err != nil {
			return err
		}
		changes = changes[count:]
	}
	return nil
}
