package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/sink/internal/table"
	"github.com/rekap/rekap/services/sink/internal/transform"
)

// One retry holds this much of the set-aside topic in memory.
const maxRetryRecords, maxRetryBytes = 50_000, 64 << 20

var errRetryFull = errors.New("the retry is full")

// retrySetAside reads the set-aside topic as a source of each table. What fails again goes to the topic's end, so that the rest can be cleared.
func (c *connector) retrySetAside(ctx context.Context) (*rekapv1.RetrySetAsideResponse, error) {
	outcome := new(rekapv1.RetrySetAsideResponse)
	extents, err := c.setAsideTopic.Extents(ctx)
	if err != nil {
		return nil, err
	}
	retries := map[string]*tableRetry{}
	err = c.eachTable(ctx, func(r route, topic kafka.Topic, t *table.Table) error {
		if r.spec.IsPreset() || r.setAsideTopic != c.setAsideTopic {
			return nil
		}
		if retries[t.Name()] == nil {
			retries[t.Name()] = &tableRetry{connector: c, route: r, topics: map[string]kafka.Topic{}, outcome: outcome}
		}
		retries[t.Name()].topics[topic.Name] = topic
		return nil
	})
	for i := 0; i < len(extents) && err == nil; i++ {
		err = c.retryPartition(ctx, extents[i], retries, outcome)
	}
	return outcome, err
}

func (c *connector) retryPartition(ctx context.Context, extent stream.Extent, retries map[string]*tableRetry, outcome *rekapv1.RetrySetAsideResponse) error {
	return c.withDB(func(db *database.DB) (err error) {
		start := extent.End
		for _, r := range retries {
			if err := r.open(ctx, db, extent); err != nil {
				return err
			}
			start = min(start, r.from.In(extent))
		}
		if c.settings.DeadLetterTopic != "" { // it is never cleared
			extent.Start = start
		}
		letters, end, err := c.readDeadLetters(ctx, extent)
		if err != nil {
			return err
		}
		outcome.Remaining, extent.End = outcome.GetRemaining()+extent.End-end, end
		for _, name := range slices.Sorted(maps.Keys(retries)) {
			if letters, err = retries[name].run(ctx, extent, letters); err != nil {
				return db.Wrap("retrying for table "+name+" of", err)
			}
		}
		if c.settings.DeadLetterTopic != "" || extent.Start >= extent.End {
			return nil
		}
		var strays []table.Rejection
		for _, letter := range letters {
			strays = append(strays, table.Rejection{Record: &letter.original, Cause: errNotRetriable})
		}
		if err := c.setAsideAgain(ctx, strays, outcome); err != nil {
			return err
		}
		return c.Kafka.Clear(ctx, extent)
	})
}

var errNotRetriable = errors.New("its topic is gone, is no longer this connector's, or holds the built-in job's summaries, which `rekap replay` repairs")

// deadLetter is a record as its topic had it, and its offset on the set-aside topic.
type deadLetter struct {
	original stream.Record
	offset   int64
	isCut    bool
}

func (c *connector) readDeadLetters(ctx context.Context, extent stream.Extent) (letters []*deadLetter, end int64, err error) {
	bytes := 0
	err = c.Kafka.ScanRecords(ctx, c.setAsideTopic.Group, []stream.Extent{extent}, func(r *stream.Record) error {
		if len(letters) == maxRetryRecords || bytes >= maxRetryBytes {
			extent.End = r.Offset
			return errRetryFull
		}
		origin, ok := r.ForwardedOrigin()
		if writer, named := r.Header(headerConnector); !ok || named && string(writer) != c.name {
			return nil // a dead letter queue may be shared
		}
		_, isCut := r.Header(stream.HeaderTruncated)
		letter := &deadLetter{offset: r.Offset, isCut: isCut}
		letter.original = stream.Record{Topic: origin.Topic, Partition: origin.Partition, Offset: origin.Offset, TimeMs: origin.TimeMs}
		letter.original.SetCopy(r.Key, r.Value)
		for _, h := range r.Headers {
			letter.original.Headers = append(letter.original.Headers, stream.Header{Key: h.Key, Value: slices.Clone(h.Value)})
		}
		letters, bytes = append(letters, letter), bytes+r.Size()
		return nil
	})
	if errors.Is(err, errRetryFull) {
		err = nil
	}
	return letters, extent.End, err
}

func (c *connector) setAsideAgain(ctx context.Context, rejections []table.Rejection, outcome *rekapv1.RetrySetAsideResponse) error {
	if len(rejections) == 0 {
		return nil
	}
	outcome.Refused += int64(len(rejections))
	outcome.FirstCause = cmp.Or(outcome.GetFirstCause(), fmt.Sprintf("%.*s", maxCauseRunes, rejections[0].Cause))
	producer, err := c.Kafka.NewProducer(ctx, "sink", writeTimeout/2, c.setAsideTopic.Spec.Name)
	if err != nil {
		return err
	}
	defer producer.Close()
	return producer.Write(deadLettersOf(rejections, c.setAsideTopic, c.name))
}

// tableRetry writes the dead letters of one table's topics.
type tableRetry struct {
	*connector
	// route is that of one of the topics. The others differ only in their source.
	route   route
	topics  map[string]kafka.Topic
	outcome *rekapv1.RetrySetAsideResponse

	target *table.Table
	owner  kafka.Owner
	// from is how far the partition of the set-aside topic has been retried.
	from stream.Position
}

func (t *tableRetry) source() table.Source {
	return table.Source{Connector: t.name, Topic: t.setAsideTopic.Spec.Name}
}

func (t *tableRetry) open(ctx context.Context, db *database.DB, extent stream.Extent) (err error) {
	copier := t.newCopier(t.route, db)
	if t.target, err = copier.ensureTable(ctx); err != nil {
		return err
	}
	if t.owner, err = copier.admission.admit(ctx, t.target, t.topics[t.route.source.Topic]); err != nil {
		return err
	}
	progress, err := t.target.Progress(ctx, t.source())
	t.from = progress[extent.Partition].Position
	return err
}

// run returns the letters that are not this table's.
func (t *tableRetry) run(ctx context.Context, extent stream.Extent, letters []*deadLetter) (others []*deadLetter, err error) {
	var own []*deadLetter
	for _, letter := range letters {
		if _, isOwn := t.topics[letter.original.Topic]; !isOwn {
			others = append(others, letter)
		} else if t.from.TopicID != extent.TopicID || letter.offset >= t.from.Offset {
			own = append(own, letter)
		}
	}
	if len(own) == 0 {
		return others, nil
	}
	retry := &table.Retry{Batch: table.Batch{Source: t.source(), Partition: extent.Partition, Owner: t.owner, From: t.from}}
	retry.To = stream.Position{Topic: extent.Topic, TopicID: extent.TopicID, Offset: extent.End}
	records, err := t.readRows(own, &retry.Batch)
	if err != nil {
		return nil, err
	}
	later := newLaterRecords(t, retry.Rows)
	if err := later.catchUp(ctx); err != nil { // most of the reading, while the writers still run
		return nil, err
	}
	superseded := 0
	retry.Choose = func(written map[string]map[int32]stream.Position) ([]table.Row, error) {
		if err := later.scan(ctx, written); err != nil {
			return nil, err
		}
		rows, undecided := later.choose(retry.Rows, written)
		retry.Unreadable, superseded = append(retry.Unreadable, undecided...), len(retry.Rows)-len(rows)-len(undecided)
		return rows, nil
	}
	retry.Done = func(refused []table.Rejection) ([]*stream.Record, error) {
		refused = slices.Concat(retry.Unreadable, refused)
		for _, rejection := range refused {
			delete(records, rejection.Record)
		}
		t.outcome.Written += int64(len(records) - superseded)
		t.outcome.Superseded += int64(superseded)
		return slices.Collect(maps.Keys(records)), t.setAsideAgain(ctx, refused, t.outcome)
	}
	return others, t.target.WriteAgain(ctx, retry)
}

// readRows puts the records back in their order, and takes one that a crash has set aside twice once.
func (t *tableRetry) readRows(letters []*deadLetter, batch *table.Batch) (records map[*stream.Record]bool, _ error) {
	byPlace := func(a, b *deadLetter) int {
		x, y := &a.original, &b.original
		return cmp.Or(cmp.Compare(x.Topic, y.Topic), cmp.Compare(x.Partition, y.Partition), cmp.Compare(x.Offset, y.Offset), cmp.Compare(x.TimeMs, y.TimeMs))
	}
	slices.SortFunc(letters, byPlace)
	records = map[*stream.Record]bool{}
	for _, letter := range slices.CompactFunc(letters, func(a, b *deadLetter) bool { return byPlace(a, b) == 0 }) {
		records[&letter.original] = true
		row, err := t.route.row(&letter.original)
		if letter.isCut {
			err = errors.New("it was too large to be set aside whole; send it again")
		}
		switch {
		case err == nil:
			batch.Rows = append(batch.Rows, row)
		case serde.AsOutage(err) != nil:
			return nil, serde.AsOutage(err)
		case !errors.Is(err, transform.ErrDropped):
			batch.Unreadable = append(batch.Unreadable, table.Rejection{Record: &letter.original, Cause: err})
		}
	}
	return records, nil
}
