package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rekap/rekap/bench/internal/usage"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// Debezium's sink takes only records with a schema.
	wrappedOrder = `{"schema":{"type":"struct","name":"Order","optional":false,"fields":[{"field":"id","type":"string","optional":false},` +
		`{"field":"customer","type":"string","optional":false},{"field":"shop","type":"string","optional":false},{"field":"status","type":"string","optional":false},` +
		`{"field":"cents","type":"int64","optional":false},{"field":"ordered_ms","type":"int64","optional":false}]},` +
		`"payload":{"id":%q,"customer":%q,"shop":%q,"status":%q,"cents":%d,"ordered_ms":%d}}`
	ordersTable = `CREATE TABLE %s (id text PRIMARY KEY, customer text NOT NULL, shop text NOT NULL, status text NOT NULL, cents bigint NOT NULL, ordered_ms bigint NOT NULL)`

	// Both sinks get this connector. It takes the name, the topic, the database and the user.
	upsertConnector = `{"name": %[1]q, "config": {"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics": %[2]q,
	"connection.url": %[3]q, "connection.username": %[4]q, "connection.password": "unused", "collection.name.format": %[1]q,
	"insert.mode": "upsert", "primary.key.mode": "record_value", "primary.key.fields": "id",
	"key.converter": "org.apache.kafka.connect.storage.StringConverter", "value.converter": "org.apache.kafka.connect.json.JsonConverter",
	"value.converter.schemas.enable": "true", "batch.size": "5000", "consumer.override.max.poll.records": "5000",
	"consumer.override.max.partition.fetch.bytes": "4194304", "dialect.postgres.unnest.insert.enabled": "true"}}`
)

// sinkAgainstDebezium upserts rows that all differ, so that neither sink can skip any. PostgreSQL's time counts for neither.
func sinkAgainstDebezium(ctx context.Context, l *lab) ([]*figure, error) {
	count, at := l.scaled(2*sunkRows), time.Now()
	topic, err := l.fill(ctx, 1, count, func(n int) stream.Record {
		o := newOrder(n, at)
		return stream.Record{Key: []byte(o.ID), Value: fmt.Appendf(nil, wrappedOrder, o.ID, o.Customer, o.Shop, o.Status, o.Cents, at.UnixMilli()+int64(n))}
	})
	if err != nil {
		return nil, err
	}
	worker, err := l.startWorker(ctx)
	if err != nil {
		return nil, err
	}
	defer worker.stop()
	d := duel{ours: newEfforts("the sink"), theirs: newEfforts("Debezium's sink")}
	err = l.withDatabase(ctx, func(address string, db *pgx.Conn) error {
		c := copying{l, topic, int64(count), address, db}
		first, _, err := c.run(ctx, worker.work) // this warms its JVM
		for round := 0; round < l.Rounds && err == nil; round++ {
			err = errors.Join(c.measure(ctx, c.workSink, d.ours, &first), c.measure(ctx, worker.work, d.theirs, &first))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return append(d.figures(),
		ratio("records per CPU-second, to Debezium's", &d.ours.perCPUSecond, &d.theirs.perCPUSecond, atLeast(3)),
		ratio("records/s, to Debezium's", &d.ours.perSecond, &d.theirs.perSecond, nil)), nil
}

// copying is a topic on its way into new tables.
type copying struct {
	lab      *lab
	topic    kafka.Topic
	records  int64
	database string
	db       *pgx.Conn
}

// A copier runs a connector until wait returns.
type copier func(ctx context.Context, name, connector string, wait func(*process) error) (usage.Usage, error)

func (c *copying) measure(ctx context.Context, work copier, efforts *efforts, first *digest) error {
	rows, e, err := c.run(ctx, work)
	if err != nil {
		return err
	}
	efforts.add(e)
	return first.settle(rows)
}

func (c *copying) run(ctx context.Context, work copier) (rows digest, e effort, err error) {
	name := c.lab.newName()
	address, err := url.Parse(c.database)
	if err != nil {
		return rows, e, err
	}
	if _, err := c.db.Exec(ctx, fmt.Sprintf(ordersTable, name)); err != nil {
		return rows, e, err
	}
	connector := fmt.Sprintf(upsertConnector, name, c.topic.Name, "jdbc:postgresql://"+address.Host+address.Path, address.User.Username())
	lastID, started := newOrder(int(c.records)-1, time.Time{}).ID, time.Now()
	e.records = c.records
	e.Usage, err = work(ctx, name, connector, func(p *process) error {
		defer func() { e.took = time.Since(started) }()
		return p.await(ctx, func() error {
			return c.db.QueryRow(ctx, "SELECT id FROM "+name+" WHERE id = $1", lastID).Scan(new(string))
		})
	})
	if err != nil {
		return rows, e, err
	}
	err = c.db.QueryRow(ctx, "SELECT count(*), sum(hashtext(o::text)::bigint + 2147483648)::bigint FROM "+name+" o").Scan(&rows.count, &rows.sum)
	if err == nil && int64(rows.count) != c.records {
		err = fmt.Errorf("the table has %d rows, not %d", rows.count, c.records)
	}
	return rows, e, err
}

func (c *copying) workSink(_ context.Context, name, connector string, wait func(*process) error) (usage.Usage, error) {
	path, err := c.lab.writeFile(name+".json", "%s", connector)
	if err != nil {
		return usage.Usage{}, err
	}
	r, err := c.lab.startRekap("sink", "--kafka", c.lab.Kafka, "--connector", path)
	if err != nil {
		return usage.Usage{}, err
	}
	defer r.stop()
	if err := wait(r.process); err != nil {
		return usage.Usage{}, err
	}
	return usage.Of(r.pid())
}

// connectWorker is a Kafka Connect worker that has Debezium's connectors.
type connectWorker struct {
	*process
	address string
}

func (l *lab) startWorker(ctx context.Context) (*connectWorker, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	properties, err := l.writeFile("worker.properties", "bootstrap.servers=%s\nlisteners=http://%s\nplugin.path=%s\nplugin.discovery=service_load\n"+
		"offset.storage.file.filename=%s/offsets\nkey.converter=%s\nvalue.converter=%[5]s\n", l.Kafka, address, l.Plugins, l.Work, "org.apache.kafka.connect.json.JsonConverter")
	if err != nil {
		return nil, err
	}
	p, err := launch(exec.Command("java", append(strings.Fields(l.JVM), "-cp", l.Jars+"/*", "org.apache.kafka.connect.cli.ConnectStandalone", properties)...))
	if err != nil {
		return nil, err
	}
	w := &connectWorker{p, address}
	if err = p.await(ctx, func() error { return w.call(ctx, http.MethodGet, "/health", "") }); err != nil {
		p.stop()
	}
	return w, err
}

func (w *connectWorker) work(ctx context.Context, name, connector string, wait func(*process) error) (usage.Usage, error) {
	used, err := usage.During(w.pid(), func() error {
		if err := w.call(ctx, http.MethodPost, "/connectors", connector); err != nil {
			return err
		}
		return wait(w.process)
	})
	return used, errors.Join(err, w.call(ctx, http.MethodDelete, "/connectors/"+name, ""))
}

func (w *connectWorker) call(ctx context.Context, method, path, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+w.address+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return err
}
