package sink

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Admit holds up a start for no longer than this.
const admitTimeout = 5 * time.Second

// ErrNoTable is wrapped by the error of OpenHistory if the database answers, but lacks the table.
var ErrNoTable = table.ErrMissing

// History is the table of summaries as checks and replays see it, with or without a running sink.
type History struct {
	config    Config
	route     route
	admission admission
	table     *table.Table
}

// OpenHistory creates nothing. Its error wraps ErrForeignTable if the summary topic may not feed the table.
func OpenHistory(ctx context.Context, config Config) (*History, error) {
	h, state, err := openTable(ctx, config)
	if err != nil {
		return nil, err
	}
	source, err := h.readTopic(ctx)
	if err != nil {
		return nil, err
	}
	return h, source.conflict(h.table, state)
}

// Admit lets a process that runs both a job and the sink refuse a table before it takes any event. It is given the
// job that is about to claim the summary topic. It changes nothing, and leaves all that it cannot tell now to the sink.
func Admit(ctx context.Context, config Config, job func(context.Context) (kafka.Owner, error)) error {
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	if config.TakeOver {
		return nil
	}
	h, state, err := openTable(ctx, config)
	if err != nil || state.Found != table.Filled || config.Kafka.Ping(ctx) != nil {
		return nil
	}
	source, topicErr := h.readTopic(ctx)
	owner, jobErr := job(ctx)
	if topicErr != nil || jobErr != nil || source.isClaimed() && source.owner != owner { // then the job is refused first
		return nil
	}
	source.owner = owner
	return source.conflict(h.table, state)
}

var errNoDatabase = errors.New("the database is not known; give --db, or --data if it is embedded")

// newHistory has no table yet.
func newHistory(config Config) *History {
	s := &service{Config: config}
	h := &History{config: config, route: s.historyRoute()}
	h.admission = s.newAdmission(h.route, config.Log)
	return h
}

func openTable(ctx context.Context, config Config) (*History, table.State, error) {
	if config.DB == nil {
		return nil, table.State{}, errNoDatabase
	}
	h := newHistory(config)
	var err error
	if h.table, err = table.Open(ctx, config.DB, h.route.spec); err != nil {
		return nil, table.State{}, err
	}
	state, err := h.table.State(ctx)
	return h, state, err
}

func (h *History) readTopic(ctx context.Context) (summaryTopic, error) {
	if err := h.config.Kafka.Ping(ctx); err != nil {
		return summaryTopic{}, err
	}
	topic, err := h.config.Kafka.Describe(ctx, h.route.source.Topic)
	if err != nil && !kafka.IsMissingTopic(err) {
		return summaryTopic{}, err
	}
	topic.Name = h.route.source.Topic
	return h.admission.readTopic(ctx, topic)
}

// Group is the sink's consumer group.
func (h *History) Group() string { return h.route.groupName() }

// Rows counts the table's rows.
func (h *History) Rows(ctx context.Context) (rows int64, err error) {
	return rows, h.config.DB.View(ctx, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+h.table.Name()).Scan(&rows)
	})
}

// Await waits for the table to have all that the summary topic holds now, also behind an open transaction. It gives
// up when the sink has not moved for the timeout, and returns how many offsets the table still lacks.
func (h *History) Await(ctx context.Context, timeout time.Duration) (behind int64, err error) {
	behind, _, err = h.Lag(ctx, timeout)
	return behind, err
}

// Lag is Await that also returns the transaction which holds the sink up, if one does.
func (h *History) Lag(ctx context.Context, timeout time.Duration) (behind int64, holding *kafka.OpenTransaction, err error) {
	topic, err := h.config.Kafka.Describe(ctx, h.route.source.Topic)
	if err != nil {
		return 0, nil, err
	}
	extents, err := h.config.Kafka.Extents(ctx, topic)
	if err != nil {
		return 0, nil, err
	}
	var lacking []stream.Extent
	movedAt := time.Now()
	err = retry.Poll(ctx, 50*time.Millisecond, 0, func() (bool, error) {
		progress, err := h.table.Progress(ctx, h.route.source)
		if err != nil {
			return false, err
		}
		was := lacking
		lacking = nil
		for _, extent := range extents {
			now := extent
			now.End = math.MaxInt64 // the sink may be past the captured end
			extent.Start = progress[extent.Partition].In(now)
			if extent.Start < extent.End {
				lacking = append(lacking, extent)
			}
		}
		if !slices.Equal(lacking, was) {
			movedAt = time.Now()
		}
		return len(lacking) == 0 || time.Since(movedAt) >= timeout, nil
	})
	if err != nil {
		return 0, nil, err
	}
	for _, extent := range lacking {
		lags, open, err := h.holdsRecords(ctx, extent)
		if err != nil {
			return 0, nil, err
		}
		if lags {
			behind, holding = behind+extent.End-extent.Start, cmp.Or(holding, open)
		}
	}
	return behind, holding, nil
}

// holdsRecords is false for an extent of transaction markers and aborted records alone.
func (h *History) holdsRecords(ctx context.Context, extent stream.Extent) (bool, *kafka.OpenTransaction, error) {
	stable, err := h.config.Kafka.StablePart(ctx, extent)
	if err != nil {
		return false, nil, err
	}
	records, err := h.config.Kafka.FirstRecords(ctx, h.Group(), stable)
	if err != nil || len(records) > 0 || stable.End == extent.End {
		return len(records) > 0, nil, err
	}
	open, err := h.config.Kafka.OpenTransaction(ctx, h.Group(), extent)
	return true, open, err
}

type rowKey struct {
	device string
	window int64
}

func keyOf(s *event.Summary) rowKey { return rowKey{s.Device, s.WindowStart.Unix()} }

// Find returns the stored row of each summary's device and window, or nil. It is quickest for summaries sorted by window.
func (h *History) Find(ctx context.Context, wanted []event.Summary) ([]*event.Summary, error) {
	var found []*event.Summary
	for len(wanted) > 0 {
		some := wanted[:closeTogether(wanted)]
		rows, err := h.findRange(ctx, some)
		if err != nil {
			return nil, h.config.DB.Wrap("reading "+h.table.Name()+" from", err)
		}
		for i := range some {
			found = append(found, rows[keyOf(&some[i])])
		}
		wanted = wanted[len(some):]
	}
	return found, nil
}

// closeTogether says how many of the first summaries one query should ask for. A query
// reads every window between the first and the last for all of its devices, so it stops at a wide gap.
func closeTogether(wanted []event.Summary) int {
	const widestGap = 48 * time.Hour
	n := 1
	for n < min(len(wanted), api.MaxDevicesPerRequest) {
		if gap := wanted[n].WindowStart.Sub(wanted[n-1].WindowStart); gap < 0 || gap > widestGap {
			break
		}
		n++
	}
	return n
}

func (h *History) findRange(ctx context.Context, wanted []event.Summary) (map[rowKey]*event.Summary, error) {
	query := history.Query{From: &wanted[0].WindowStart, To: new(wanted[len(wanted)-1].WindowStart.Add(time.Second)), Limit: api.MaxPageSize}
	rows := make(map[rowKey]*event.Summary, len(wanted))
	for i := range wanted {
		rows[keyOf(&wanted[i])], query.Devices = nil, append(query.Devices, wanted[i].Device)
	}
	query.Devices = slices.Compact(slices.Sorted(slices.Values(query.Devices)))
	for {
		page, err := history.Summaries(ctx, h.table, query)
		for _, row := range page.Summaries {
			if _, isWanted := rows[keyOf(&row)]; isWanted {
				rows[keyOf(&row)] = &row
			}
		}
		query.After = page.Next
		if err != nil || query.After == nil {
			return rows, err
		}
	}
}

// Correct writes records of the summary topic without the sink, and creates the table if it is missing.
func (h *History) Correct(ctx context.Context, records []stream.Record) (err error) {
	rows := make([]table.Row, len(records))
	for i := range records {
		if rows[i], err = history.Row(&records[i]); err != nil {
			return err
		}
	}
	spec := h.route.spec
	spec.View = ""
	target, err := table.Ensure(ctx, h.config.DB, spec)
	if err != nil {
		return err
	}
	topic, err := h.config.Kafka.Describe(ctx, h.route.source.Topic)
	if err != nil {
		return err
	}
	owner, err := h.admission.admit(ctx, target, topic)
	if err != nil {
		return err
	}
	return target.Put(ctx, owner, rows)
}
