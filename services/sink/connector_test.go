package sink

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

const flatten = "transforms=f transforms.f.type=org.apache.kafka.connect.transforms.Flatten$Value "

// configOf reads KEY=VALUE pairs.
func configOf(pairs string) connect.Config {
	config := connect.Config{}
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		config[key] = value
	}
	return config
}

// connectorFixture runs a connector from a topic of its own into the table t.
type connectorFixture struct {
	*fixture
	topic kafka.Topic
	task  connect.Task
}

func newConnectorFixture(t *testing.T, partitions int32) *connectorFixture {
	f := &connectorFixture{fixture: newFixture(t)}
	f.cluster = kafkatest.Connect(t, kafkatest.Kafka(t))
	f.topic = f.cluster.NewTopic(partitions)
	return f
}

func (f *connectorFixture) run(pairs string) {
	f.Helper()
	_, plugin := New(Config{Kafka: f.cluster.Cluster, DB: f.db, Summaries: kafka.TopicSpec{Name: "summaries"}, Log: testenv.Log(f)})
	var err error
	f.task, err = plugin.Prepare(connect.Connector{Name: f.name, Config: configOf("table.name.format=t topics=" + f.topic.Name + " " + pairs)})
	testenv.Must(f, err)
	stopped := make(chan error, 1)
	go func() { stopped <- f.task.Run(f.Context()) }()
	f.Cleanup(func() { testenv.Must(f, <-stopped) })
}

// produce takes records as KEY=VALUE; a key alone is a tombstone.
func (f *connectorFixture) produce(pairs ...string) {
	f.Helper()
	var records []stream.Record
	for _, pair := range pairs {
		key, value, hasValue := strings.Cut(pair, "=")
		record := stream.Record{Topic: f.topic.Name, Partition: stream.ByKey, Key: []byte(key)}
		if hasValue {
			record.Value = []byte(value)
		}
		records = append(records, record)
	}
	f.cluster.Produce(records...)
}

// write returns once the connector has passed all of its topic.
func (f *connectorFixture) write(pairs ...string) {
	f.Helper()
	f.produce(pairs...)
	extents, err := f.cluster.Extents(f.Context(), f.topic)
	testenv.Must(f, err)
	var end int64
	for _, extent := range extents {
		end += extent.End
	}
	testenv.Eventually(f, func() error {
		got, err := f.query(`SELECT SUM(next_offset) FROM rekap_offsets`)
		return testenv.Unless(got == fmt.Sprint(end), "at %s of %d: %v, %v", got, end, err, f.task.Check(f.Context()))
	})
}

func (f *connectorFixture) query(query string) (string, error) {
	var lines []string
	err := f.db.View(f.Context(), func(tx *sql.Tx) error {
		return database.Each(f.Context(), tx, query, nil, func(rows *sql.Rows) error {
			names, _ := rows.Columns()
			cells := make([]any, len(names))
			for i := range cells {
				cells[i] = new(sql.NullString)
			}
			err := rows.Scan(cells...)
			var line []string
			for _, cell := range cells {
				line = append(line, cell.(*sql.NullString).String)
			}
			lines = append(lines, strings.Join(line, "|"))
			return err
		})
	})
	return strings.Join(lines, " "), err
}

func (f *connectorFixture) expectRows(query, want string) {
	f.Helper()
	if got, err := f.query(query); err != nil || got != want {
		f.Fatalf("%s gives %q, %v; want %q", query, got, err, want)
	}
}

// expectSetAside takes a part of the reason for each key.
func (f *connectorFixture) expectSetAside(want map[string]string) {
	f.Helper()
	got := map[string]string{}
	for _, r := range f.cluster.ReadAll("connect-" + f.name + "-rekap-set-aside") {
		detail, _ := r.Header(stream.HeaderDetail)
		got[string(r.Key)] = string(detail)
	}
	if !maps.EqualFunc(got, want, strings.Contains) {
		f.Errorf("set aside %q, want %q", got, want)
	}
}

func TestAJoinsOutputIsMirrored(t *testing.T) {
	f := newConnectorFixture(t, 3)
	f.run(flatten + "insert.mode=upsert pk.mode=record_key pk.fields=id auto.create=true auto.evolve=true delete.enabled=true")
	f.write("gone", `a={"left":{"n":1},"right":null}`, `b={"left":{"n":2.5},"right":{"s":"x"}}`, `c={"left":{"n":3},"right":{"s":""}}`,
		`d={"left":{"n":4}}`, "d", `e={"left":{"n":5}}`, "e", `e={"left":{"n":6}}`)
	const query = `SELECT id, "left.n", COALESCE("right.s", 'null') FROM t ORDER BY id`
	f.expectRows(query, "a|1|null b|2.5|x c|3| e|6|null")

	f.exec(`ALTER TABLE t ADD COLUMN note TEXT; UPDATE t SET note = 'mine'`)
	f.write(`b={"left":{"n":7},"right":null}`, `a={"left":{},"right":{"s":"y"}}`, "c")
	f.expectRows(query, "a||y b|7|null e|6|null")
	f.expectRows(`SELECT DISTINCT note FROM t`, "mine")
}

func TestNamesAndValuesStayData(t *testing.T) {
	f := newConnectorFixture(t, 1)
	f.run(flatten + "pk.mode=kafka auto.create=true auto.evolve=true")
	var wide []string
	for i := range 300 {
		wide = append(wide, fmt.Sprintf(`"c%d":1`, i))
	}
	f.write(`a={"x\"); DROP TABLE t; --":"'); DROP TABLE t; --","$1 ?":"NULL"}`, "wide={"+strings.Join(wide, ",")+"}",
		`long={"`+strings.Repeat("n", 64)+`":1}`, `nul={"a\u0000":1}`, `twice={"a.b":1,"a":{"b":2}}`, "text=left|right", "list=[1]", "tombstone",
		`b={"$1 ?":"{\"a\\"}`)
	f.expectRows(`SELECT * FROM t ORDER BY __connect_offset`, fmt.Sprintf(`%[1]s|0|0|'); DROP TABLE t; --|NULL %[1]s|0|8||{"a\`, f.topic.Name))
	f.expectSetAside(map[string]string{
		"wide": "over 200 columns", "long": "1 to 63 bytes", "nul": "control characters", "twice": "two fields",
		"text": "not JSON", "list": "not a JSON object", "tombstone": "delete.enabled",
	})
	var report jobstatus.Report
	f.task.Report(t.Context(), &report)
	if warnings := report.Warnings; report.SetAside != 7 || !strings.Contains(fmt.Sprint(warnings), "did not become rows: 7") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestARefusedRecordLeavesNoColumnBehind(t *testing.T) {
	f := newConnectorFixture(t, 1)
	f.run("pk.mode=record_value pk.fields=id auto.create=true auto.evolve=true")
	f.write(`a={"id":1}`, `taken={"id":1,"stray":1}`, `keyless={"other":1}`, `null={"id":null}`, `b={"id":2,"kept":[1]}`)
	f.expectRows(`SELECT * FROM t ORDER BY id`, "1| 2|[1]")
	f.expectSetAside(map[string]string{"taken": "the database refused it", "keyless": `lacks the key field "id"`, "null": "is null"})
}

// backlog has three revisions of each of 4,000 rows, one after another or far apart, with a bad record among them.
func backlog(bad string) (pairs []string) {
	for n := range 12_000 {
		id := n % 2000
		if n >= 6000 {
			id = n / 3
		}
		if pairs = append(pairs, fmt.Sprintf(`k={"id":%d,"n":%d}`, id, n)); n == 4999 {
			pairs = append(pairs, "bad="+bad)
		}
	}
	return pairs
}

func TestABacklogOfManyBatchesKeepsItsOrder(t *testing.T) {
	f := newConnectorFixture(t, 1)
	f.produce(backlog(`{"id":1,"stray":1}`)...)
	f.run("insert.mode=upsert pk.mode=record_value pk.fields=id auto.create=true")
	f.write()
	f.expectRows(`SELECT COUNT(*) FROM t WHERE n = CASE WHEN id < 2000 THEN id + 4000 ELSE 3 * id + 2 END`, "4000")
	f.expectSetAside(map[string]string{"bad": "auto.evolve"})
}

func TestAStrictConnectorWritesNothingThatItHasReadAhead(t *testing.T) {
	for name, bad := range map[string]string{"unreadable": `no JSON`, "refused": `{"id":1,"stray":1}`} {
		t.Run(name, func(t *testing.T) {
			f := newConnectorFixture(t, 1)
			f.produce(backlog(bad)...)
			f.run("auto.create=true errors.tolerance=none")
			testenv.Eventually(t, func() error {
				err := f.task.Check(t.Context())
				return testenv.Unless(strings.Contains(fmt.Sprint(err), "stopped at offset 5000 "), "its state is %v", err)
			})
			f.expectRows(`SELECT COUNT(*), MAX(n) FROM t`, "5000|4999")
		})
	}
}

func TestAKeyObjectNeedsNoListOfFields(t *testing.T) {
	f := newConnectorFixture(t, 1)
	f.run("insert.mode=upsert pk.mode=record_key auto.create=true delete.enabled=true")
	f.write(`{"a":1,"b":"x"}={"v":1}`, `{"a":1,"b":"y"}={"v":2}`, `{"b":"x","a":1}={"v":3}`, `{"a":1,"b":"z"}={"v":4}`,
		`{"a":1,"b":"z"}`, `{"a":1}`, `{"a":2,"b":"x"}={"new":1}`)
	f.expectRows(`SELECT * FROM t ORDER BY b`, "1|x|3 1|y|2")
	f.expectSetAside(map[string]string{`{"a":1}`: "the table's key", `{"a":2,"b":"x"}`: "auto.evolve"})
}

const wrapped = `{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"},
	{"field":"at","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},
	{"field":"day","type":"int32","name":"org.apache.kafka.connect.data.Date"},
	{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},
	{"field":"raw","type":"bytes"},{"field":"on","type":"boolean"},{"field":"unit","type":"string","default":"c"},
	{"field":"place","type":"struct","optional":true,"fields":[{"field":"room","type":"double"}]}]},
	"payload":{"id":%s,"at":1794038700500,"day":20764,"price":"+y4=","raw":"aGk=","on":true,"place":null}}`

func TestTheSchemaWrapperGivesTheTypes(t *testing.T) {
	f := newConnectorFixture(t, 1)
	f.run(flatten + "auto.create=true")
	f.write("a="+fmt.Sprintf(wrapped, "1"), "bad="+fmt.Sprintf(wrapped, `"one"`), `b={"schema":null,"payload":{"id":2}}`)
	f.expectRows(`SELECT id, at, price, raw, unit, "place.room" FROM t WHERE "on" AND day = '2026-11-07'`, "1|2026-11-07T08:05:00.5Z|-12.34|hi|c|")
	f.expectRows(`SELECT COUNT(*) FROM t`, "2")
	f.expectSetAside(map[string]string{"bad": "not the int32 of its schema"})
}

func TestPostgresTypesOfAnEarlierTableAreKept(t *testing.T) {
	testenv.NeedRealServers(t)
	f := newConnectorFixture(t, 1)
	f.exec(`CREATE SCHEMA s; CREATE TABLE s.t (id INT PRIMARY KEY, at TIMESTAMP, tags TEXT[], code VARCHAR(2))`)
	f.run("table.name.format=s.t insert.mode=upsert pk.mode=record_value pk.fields=id auto.evolve=true")
	f.write(`a={"id":1,"at":"2026-11-07T15:00:00+07:00","tags":["a,b","c"],"code":"ok"}`, `b={"id":2,"tags":null}`, `c={"id":2.0,"tags":[]}`,
		`fraction={"id":3.5}`, `long={"id":4,"code":"long"}`, `system={"id":5,"xmin":1}`, `nul={"id":6,"code":"\u0000"}`)
	f.expectRows(`SELECT * FROM s.t ORDER BY id`, `1|2026-11-07T08:00:00Z|{"a,b",c}|ok 2||{}|`)
	f.expectSetAside(map[string]string{"fraction": "integer", "long": "too long", "system": "xmin", "nul": "U+0000"})
}

func TestItGoesOnWhereConnectStopped(t *testing.T) {
	f := newConnectorFixture(t, 1)
	f.exec(`CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2)`)
	f.produce(`={"n":1}`, `={"n":2}`, `={"n":3}`)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	testenv.Must(t, f.cluster.Join(ctx, "connect-"+f.name, f.topic, func(_ context.Context, a kafka.Assignment) error {
		err := a.CommitOffsets(kafka.GroupOffset{Topic: f.topic.Name, Offset: 2})
		if err == nil {
			leave()
		}
		return err
	}))
	f.run("")
	f.write(`={"n":4}`)
	f.expectRows(`SELECT n FROM t ORDER BY n`, "1 2 3 4")
}

func TestEachTopicHasItsTableAndALateOneIsWaitedFor(t *testing.T) {
	f, late := newConnectorFixture(t, 1), testenv.Name()
	f.run("auto.create=true table.name.format=k_${topic} topics=" + f.topic.Name + "," + late)
	f.write(`={"n":1}`)
	testenv.Eventually(t, func() error { return f.task.Check(t.Context()) })
	_, err := f.cluster.EnsureTopic(t.Context(), kafka.TopicSpec{Name: late, Partitions: 1})
	testenv.Must(t, err)
	f.cluster.Produce(stream.Record{Topic: late, Value: []byte(`{"m":2}`)})
	testenv.Eventually(t, func() error {
		got, err := f.query("SELECT n, m FROM k_" + f.topic.Name + ", k_" + late)
		return testenv.Unless(got == "1|2", "%q, %v", got, err)
	})
}

func TestAMissingTableIsWaitedFor(t *testing.T) {
	f := newConnectorFixture(t, 1)
	f.produce(`={"n":1}`)
	f.run("")
	testenv.Eventually(t, func() error {
		err := f.task.Check(t.Context())
		return testenv.Unless(strings.Contains(fmt.Sprint(err), "auto.create"), "the state is %v", err)
	})
	f.exec(`CREATE TABLE t (n INT)`)
	f.write(`={"n":2}`)
	f.expectRows(`SELECT n FROM t ORDER BY n`, "1 2")
}

func TestSummariesNeverShrinkHoweverTheyAreFlattened(t *testing.T) {
	f := newConnectorFixture(t, 1)
	f.run("insert.mode=upsert pk.mode=record_value pk.fields=jam_window,id_perangkat auto.create=true")
	f.writeResult("a", summaryJSON("a", 10, "1"), "jumlah")
	f.writeResult("a", summaryJSON("a", 9, "2"), "jumlah")
	f.write("=" + summaryJSON("b", 2, "3"))
	f.expectRows(`SELECT jumlah, suhu_rata FROM t ORDER BY id_perangkat`, "10|1 2|3")
}

func (f *connectorFixture) writeResult(key, value, countField string) {
	f.cluster.Produce(stream.Record{Topic: f.topic.Name, Key: []byte(key), Value: []byte(value), Headers: stream.ResultHeaders(1, countField, true)})
}

func TestAResultNeverShrinksUnlessTheTableHasOneRowForSeveral(t *testing.T) {
	for fields, want := range map[string]string{"shop,window_start": "10", "shop": "9"} {
		t.Run(fields, func(t *testing.T) {
			f := newConnectorFixture(t, 1)
			f.run("insert.mode=upsert pk.mode=record_value auto.create=true pk.fields=" + fields)
			for _, count := range []string{"10", "9"} {
				f.writeResult(`{"shop":"a","window_start":"x"}`, `{"shop":"a","window_start":"x","n":`+count+`}`, "n")
			}
			f.write(`={"shop":"b","window_start":"x","n":1}`)
			f.expectRows(`SELECT n FROM t WHERE shop = 'a'`, want)
		})
	}
}

func TestWrappedSummariesAreHistoryToo(t *testing.T) {
	f := newFixture(t).start()
	f.send(`{"schema":null,"payload":{"data":` + summaryJSON("a", 3, "2.5") + `}}`)
	f.expect("a:3:2.5")
}

func TestSettingsAreRefusedByName(t *testing.T) {
	db, err := database.Open("sqlite:" + t.TempDir() + "/own.db")
	testenv.Must(t, err)
	defer db.Close()
	_, plugin := New(Config{DB: db, Summaries: kafka.TopicSpec{Name: "summaries"}, View: "rangkuman", Log: testenv.Log(t)})
	for pairs, want := range map[string]string{
		"timestamp.fields.list=a":                          "TimestampConverter",
		"topics= topics.regex=(?!a).*":                     "topics.regex",
		"insert.mode=update":                               "insert.mode",
		"insert.mode=upsert":                               "pk.mode",
		"delete.enabled=true":                              "record_key",
		"auto.create=yes":                                  "auto.create",
		"db.timezone=Asia/Jakarta":                         "db.timezone",
		"value.converter=AvroConverter":                    "value.converter.schema.registry.url",
		"value.converter=Other":                            "value.converter",
		"value.converter=StringConverter":                  "HoistField",
		"transforms=r transforms.r.type=a.TimestampRouter": "a table for each period",
		"transforms=x transforms.x.type=Y":                 "transforms.x.type",
		flatten + "transforms.f.predicate=p":               "transforms.f.predicate",
		"table.name.format=REKAP_offsets":                  "reserved",
		"table.name.format=Summaries":                      "history of the summaries",
		"table.name.format=rangkuman":                      "history of the summaries",

		"errors.deadletterqueue.topic.name=in":                        "errors.deadletterqueue.topic.name",
		"connection.url=jdbc:sqlite:" + t.TempDir() + "/other.db":     "cannot name a SQLite file",
		"connection.url=jdbc:mysql://db/x?password=hunter2":           "other databases",
		"connection.url=jdbc:postgresql://db/x?sslkey=key.pem":        "local file",
		"connection.url=jdbc:postgresql://db/x?passfile=pass":         "passfile",
		"connection.url=jdbc:postgresql://db:port/x?password=hunter2": "cannot be read",
		"connection.url=jdbc:postgresql://me:1/hunter2@db/x":          "cannot be read",
		"connection.url=jdbc:postgresql://db/x?password=a&hunter2":    "cannot be read",
	} {
		_, err := plugin.Prepare(connect.Connector{Name: "c", Config: configOf("topics=in " + pairs), Remote: true})
		if message := fmt.Sprint(err); !strings.Contains(message, want) || slices.ContainsFunc([]string{"hunter2", "%!"},
			func(part string) bool { return strings.Contains(message, part) }) {
			t.Errorf("%s: got %v, want %q", pairs, err, want)
		}
	}
}
