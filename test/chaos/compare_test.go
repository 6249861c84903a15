package chaos

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// observer is what the comparisons have read from the output topics, which outlasts a topic's deletion.
type observer struct {
	// next is where reading goes on, by topic id and partition.
	next map[string]int64
	// updates are the summary topic's records as "device window count", and the others the joins' results.
	updates, results, shuffled []string
	setAside                   map[string]int64
	// conflicts are the readings that were set aside as such.
	conflicts []string
	// events counts the committed records of the events topic. Its offsets also count aborted ones, and markers.
	events int64
	// readElsewhere is how many more records the books have, from an events topic that was deleted.
	readElsewhere int64
}

func newObserver() observer {
	return observer{next: map[string]int64{}, setAside: map[string]int64{"invalid": 0, "late": 0, "retired": 0, "conflict": 0}}
}

func (s *system) extents(name string) (topic kafka.Topic, extents []stream.Extent) {
	await(s.t, func() (err error) {
		if topic, err = s.cluster.Describe(s.t.Context(), name); err == nil {
			extents, err = s.cluster.Extents(s.t.Context(), topic)
		}
		return err
	})
	return topic, extents
}

// readOn returns a topic's committed records that no earlier call returned.
func (s *system) readOn(name string) (records []stream.Record) {
	ctx, cancel := context.WithTimeout(s.t.Context(), timeout)
	defer cancel()
	_, extents := s.extents(name)
	for _, extent := range extents {
		key := fmt.Sprint(extent.TopicID, extent.Partition)
		await(s.t, func() error {
			extent.Start = s.observer.next[key]
			return s.cluster.ReadTo(ctx, "observer", extent, func(batch stream.Batch) error {
				records, s.observer.next[key] = append(records, batch.Records...), batch.Next
				return nil
			})
		})
	}
	return records
}

func (s *system) observe() {
	o := &s.observer
	for _, r := range s.readOn(summariesTopic) {
		o.updates = append(o.updates, gjson.GetBytes(r.Value, "data.[id_perangkat,jam_window,jumlah]").Raw)
	}
	o.results = append(o.results, testenv.DescribeResults(s.readOn(pairsTopic))...)
	o.shuffled = append(o.shuffled, testenv.DescribeResults(s.readOn(shuffledTopic))...)
	for _, r := range s.readOn(setAsideTopic) {
		reason, _ := r.Header(stream.HeaderReason)
		o.setAside[string(reason)]++
		if string(reason) == "conflict" {
			milliDegrees := int64(math.Round(1000 * gjson.GetBytes(r.Value, "data.suhu_c").Float()))
			o.conflicts = append(o.conflicts, reading{id: gjson.GetBytes(r.Value, "event_id").Str, milliDegrees: milliDegrees}.describe())
		}
	}
}

// settle drains the pipeline under a paused load, and returns the books and the number of records on the events topic.
// A copy that its sender gave up on may still arrive, so it drains until that number stands still.
func (s *system) settle() (books *rekapv1.Books, records int64) {
	count := func() int64 {
		s.observer.events += int64(len(s.readOn(eventsTopic)))
		return s.observer.events
	}
	await(s.t, func() error {
		records = count()
		s.drain()
		books = s.services["perekap"].instances[0].awaitProgress().GetBooks()
		return testenv.Unless(count() == records, "events are still arriving")
	})
	return books, records
}

func (s *system) tableRows() (rows []string) {
	s.postgres.use(func(c *pgx.Conn) error {
		found, err := c.Query(s.t.Context(), `SELECT concat_ws(' ', id_perangkat, extract(epoch FROM jam_window)::bigint,
			jumlah, suhu_rata::numeric(9,2), suhu_min::numeric(9,2), suhu_max::numeric(9,2)) FROM rangkuman`)
		if err == nil {
			rows, err = pgx.CollectRows(found, pgx.RowTo[string])
		}
		return err
	})
	return rows
}

// latestRows asks perekap, which answers from Redis.
func (s *system) latestRows() (rows []string) {
	var response *rekapv1.ListLatestSummariesResponse
	await(s.t, func() (err error) {
		response, err = s.services["perekap"].instances[0].client.Summaries.ListLatestSummaries(s.t.Context(), new(rekapv1.ListLatestSummariesRequest))
		return err
	})
	for _, r := range response.GetSummaries() {
		rows = append(rows, fmt.Sprintf("%s %d %d %.2f %.2f %.2f",
			r.GetDeviceId(), r.GetWindowStart().GetSeconds(), r.GetCount(), r.GetMeanC(), r.GetMinC(), r.GetMaxC()))
	}
	return rows
}

func (l *load) acknowledged() []reading {
	return slices.Concat(l.live.readings, l.keyless.readings, l.committed)
}

func (l *load) conflicts() (described []string) {
	for _, r := range slices.Concat(l.live.conflicts, l.keyless.conflicts) {
		described = append(described, r.describe())
	}
	return described
}

func (l *load) expectedResults(fromStep int64) (texts []string) {
	for _, r := range l.results {
		if r.leftStep >= fromStep {
			texts = append(texts, r.text)
		}
	}
	return texts
}

// compare returns every way in which the outcome so far is not exactly once. The load must be paused.
func (s *system) compare() []string {
	books, records := s.settle()
	s.observe()
	readings, o := s.load.acknowledged(), &s.observer
	rows := expectedRows(readings)
	found := slices.Concat(
		differences("table", s.tableRows(), rows),
		differences("latest summaries", s.latestRows(), newestOfEachDevice(rows)),
		differences("conflicts", distinct(o.conflicts), distinct(s.load.conflicts())), // a sender may repeat one
		differences("join", o.results, s.load.expectedResults(s.load.knownFrom)),
		differences("shuffle", o.shuffled, s.load.expectedResults(0)),
		differences("summary topic", o.updates, distinct(o.updates)),
		s.compareDeclared(false),
	)
	judged := books.GetCounted() + books.GetDuplicate()
	for _, count := range books.GetSetAside() {
		judged += count
	}
	if books.GetCounted() != int64(len(readings)) || books.GetRead() != records+o.readElsewhere || books.GetRead() != judged ||
		!maps.Equal(books.GetSetAside(), o.setAside) {
		found = append(found, fmt.Sprintf("books: %v, for %d events in %d records, with %v on the set-aside topic",
			books, len(readings), records+o.readElsewhere, o.setAside))
	}
	return found
}

func (s *system) expectExactlyOnce() {
	s.t.Helper()
	if found := s.compare(); len(found) > 0 {
		s.t.Fatalf("%d differences with seed %d:\n%s", len(found), *seed, strings.Join(found[:min(len(found), 40)], "\n"))
	}
	for _, sender := range s.load.senders() {
		sender.counted = len(sender.readings)
	}
}

// expectForgeriesFound shows that the comparison can fail, by doing to each output what a flaw would.
func (s *system) expectForgeriesFound() {
	s.postgres.execute(`UPDATE ` + historyTable + ` SET "data.jumlah" = "data.jumlah" + 1 WHERE "data.id_perangkat" = 'd00'`)
	for _, topic := range []string{pairsTopic, shuffledTopic, summariesTopic, setAsideTopic, finalJob} {
		s.cluster.Produce(s.cluster.ReadAll(topic)[0])
	}
	s.load.results = append(s.load.results, result{"never=don|tt0@1", s.load.knownFrom})
	s.load.clicks = append(s.load.clicks, click{user: "unsent", timeMs: time.Now().UnixMilli()})
	never := reading{id: "never", device: "unsent", at: time.Now()}
	s.load.committed, s.load.live.conflicts = append(s.load.committed, never), append(s.load.live.conflicts, never)
	found := strings.Join(s.compare(), "\n")
	for _, want := range []string{
		"table: missing d00", "table: surplus d00", "latest summaries: missing unsent", "conflicts: missing never",
		"join: surplus", "join: missing never", "shuffle: surplus", "shuffle: missing never", "summary topic: surplus", "books: ",
		"hopping: missing unsent", "sessions: missing unsent", "final: surplus",
	} {
		if !strings.Contains(found, want) {
			s.t.Errorf("the comparison does not report %q:\n%s", want, found)
		}
	}
}
