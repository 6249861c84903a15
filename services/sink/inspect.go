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
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/results"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Admit holds up a start for no longer than this.
const admitTimeout = 5 * time.Second

// ErrNoTable is wrapped by the error of OpenHistory if the database answers, but lacks the table.
var ErrNoTable = table.ErrMissing

// preset is what differs between the built-in job's table and a declared job's.
type preset interface {
	Identify(*stream.Record) (id summary.RowID, isRemoved bool, err error)
	Describe(summary.RowID) string
	Find(context.Context, *table.Table, []summary.RowID) ([]*summary.Row, error)
	Export(context.Context, *table.Table, func(*stream.Record) error) error
}

// History is a job's table as checks and replays see it, with or without a running sink.
type History struct {
	config    Config
	route     route
	preset    preset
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
	h := &History{config: config, route: s.historyRoute(), preset: history.Preset{}}
	if config.job != nil {
		declared := results.New(config.job)
		h.route, h.preset = s.jobRoute(declared), declared
	}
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

// Find returns the stored row of each id, or nil. It is quickest for sorted ids.
func (h *History) Find(ctx context.Context, ids []summary.RowID) ([]*summary.Row, error) {
	rows, err := h.preset.Find(ctx, h.table, ids)
	return rows, h.config.DB.Wrap("reading "+h.table.Name()+" from", err)
}

// Describe names a row in a message.
func (h *History) Describe(id summary.RowID) string { return h.preset.Describe(id) }

// Correct writes records of the summary topic without the sink, and creates the table if it is missing.
func (h *History) Correct(ctx context.Context, records []stream.Record) (err error) {
	rows := make([]table.Row, len(records))
	for i := range records {
		if rows[i], err = h.route.row(&records[i]); err != nil {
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
