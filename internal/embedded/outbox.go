package embedded

import (
	"context"
	"crypto/rand"
	"database/sql"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/embedded/folder"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
)

const outboxTables = `
CREATE TABLE outbox_id (id TEXT NOT NULL);
CREATE TABLE outbox (
	store     TEXT NOT NULL,
	partition INTEGER NOT NULL,
	epoch     INTEGER NOT NULL, -- counts claims, and fences all but the last
	sequence  INTEGER NOT NULL, -- of the last commit
	pending   BLOB,             -- that commit, until its outputs are appended
	PRIMARY KEY (store, partition)
)`

// Outbox commits without Kafka transactions, which the embedded broker does not
// keep across a crash. One SQLite transaction holds a commit's state, offsets and
// outputs; the outputs are appended next; a restart appends those that a topic lacks.
type Outbox struct {
	db    *database.DB
	state *state.SQLite
	id    string
	// These are set if the process holds the data folder.
	folder     *Folder
	lastOutput *folder.Mark[commitID]
}

// NewOutbox creates the tables if they are missing.
func NewOutbox(ctx context.Context, db *database.DB) (*Outbox, error) {
	stores, err := state.NewSQLite(ctx, db)
	if err != nil {
		return nil, err
	}
	if err := db.Migrate(ctx, "outbox", outboxTables); err != nil {
		return nil, err
	}
	o := &Outbox{db: db, state: stores}
	return o, db.Update(ctx, func(tx *sql.Tx) error {
		const name = `INSERT INTO outbox_id SELECT ? WHERE NOT EXISTS (SELECT 1 FROM outbox_id)`
		if _, err := tx.ExecContext(ctx, name, rand.Text()); err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, `SELECT id FROM outbox_id`).Scan(&o.id)
	})
}

// Stores is the committed state itself, which can serve as the state store.
func (o *Outbox) Stores() state.Stores { return o.state }

// Prepare implements engine.Journals.
func (o *Outbox) Prepare(_ context.Context, config *engine.Config, topology engine.Topology) (engine.JournalSet, error) {
	return &journals{Outbox: o, config: config, outputs: topology.Outputs, producers: &producers{cluster: config.Kafka, outputs: topology.Outputs}}, nil
}

// StateID implements engine.Journals.
func (o *Outbox) StateID(_ context.Context, config *engine.Config) (string, error) {
	return (&journals{Outbox: o, config: config}).StateID(), nil
}

type journals struct {
	*Outbox
	config    *engine.Config
	outputs   []kafka.Topic
	producers *producers
}

func (j *journals) ID() string            { return j.id }
func (j *journals) StateID() string       { return j.id + "/" + j.config.Store }
func (j *journals) Topics() []kafka.Topic { return nil }

func (j *journals) Open(lease engine.Lease) engine.Journal {
	return &journal{journals: j, partition: lease.Partition, store: j.state.OpenSQLite(j.config.StoreName(), lease.Partition)}
}

func (j *journals) LastSequences(ctx context.Context) (map[int32]int64, error) {
	return j.sequences(ctx, `SELECT partition, sequence FROM outbox WHERE store = ?`)
}

func (j *journals) CommittedSequences(ctx context.Context) (map[int32]int64, error) {
	return j.sequences(ctx, `SELECT partition, sequence - (pending IS NOT NULL) FROM outbox WHERE store = ?`)
}

func (j *journals) sequences(ctx context.Context, query string) (map[int32]int64, error) {
	sequences := map[int32]int64{}
	err := j.db.View(ctx, func(tx *sql.Tx) error {
		return database.Each(ctx, tx, query, []any{j.config.StoreName()}, func(rows *sql.Rows) error {
			var partition int32
			var sequence int64
			err := rows.Scan(&partition, &sequence)
			sequences[partition] = sequence
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return sequences, nil
}
