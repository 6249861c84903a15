package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func (s *tableSink) awaitRows(query, want string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		got := s.rows(query)
		return testenv.Unless(got == want, "%s gives %q, want %q", query, got, want)
	})
}

func TestAStrictConnectorStopsAtABadRecordAndGoesOnThere(t *testing.T) {
	inBothDatabases(t, func(t *testing.T, s *tableSink) {
		sink := s.processes["sink"]
		s.executeSQL(`CREATE TABLE t (n INT)`)
		name := s.feed("t", `"errors.tolerance": "none"`, `{"n":1}`, `{"n":2,"more":1}`, `{"n":3}`, `no JSON`, `{"n":4}`)
		sink.awaitTaskState(name, `stopped at offset 1 of `+name+`, as errors.tolerance is none: table \"t\": the table has no column \"more\"`)
		expectText(t, s.rows(`SELECT n FROM t`), "1")

		s.executeSQL(`ALTER TABLE t ADD COLUMN more INT`)
		sink.awaitTaskState(name, "stopped at offset 3")
		expectText(t, s.rows(`SELECT n FROM t`), "1; 2; 3")

		offset := func(next int) string {
			return fmt.Sprintf(`{"offsets":[{"partition":{"kafka_partition":0,"kafka_topic":%q},"offset":{"kafka_offset":%d}}]}`, name, next)
		}
		connector := "/connectors/" + name
		sink.callConnect("PATCH "+connector+"/offsets", offset(4), http.StatusBadRequest)
		sink.callConnect("PUT "+connector+"/stop", "", http.StatusNoContent)
		expectContains(t, sink.callConnect("GET "+connector+"/offsets", "", http.StatusOK), offset(3))
		sink.callConnect("PATCH "+connector+"/offsets", offset(6), http.StatusBadRequest)
		sink.callConnect("PATCH "+connector+"/offsets", offset(4), http.StatusOK)
		sink.Kill()
		sink = s.start("sink").processes["sink"]
		expectContains(t, sink.callConnect("GET "+connector+"/status", "", http.StatusOK), "STOPPED")
		sink.callConnect("PUT "+connector+"/resume", "", http.StatusAccepted)
		s.awaitRows(`SELECT n FROM t`, "1; 2; 3; 4")
		expectText(t, s.rows(`SELECT SUM(set_aside) FROM rekap_offsets`), "0")

		sink.callConnect("PUT "+connector+"/stop", "", http.StatusNoContent)
		sink.callConnect("DELETE "+connector+"/offsets", "", http.StatusOK)
		sink.callConnect("PATCH "+connector+"/config", `{"errors.tolerance": null}`, http.StatusOK)
		sink.callConnect("PUT "+connector+"/resume", "", http.StatusAccepted)
		s.awaitRows(`SELECT n FROM t`, "1; 1; 2; 2; 3; 3; 4; 4")
	})
}

func (s *tableSink) retry(name string, exit int) string {
	s.t.Helper()
	return spawn(s.t, "", "set-aside", "retry", "--name", name, s.addrSetting()).expectExit(exit).Stderr.String()
}

func TestARetriedRecordNeverReplacesANewerRow(t *testing.T) {
	inBothDatabases(t, func(t *testing.T, s *tableSink) {
		const mirror = `"insert.mode": "upsert", "pk.mode": "record_key", "pk.fields": "id", "delete.enabled": true`
		s.executeSQL(`CREATE TABLE t (id TEXT PRIMARY KEY, n INT NOT NULL CHECK (n < 100))`)
		name := s.feed("t", mirror, `alone→{"n":1,"new":1}`, `updated→{"n":2,"new":1}`, `deleted→{"n":3,"new":1}`, `twice→{"n":4,"new":1}`, `before→{"n":5}`,
			`updated→{"n":6}`, `deleted→`, `twice→{"n":7,"new":1}`, `before→{"n":8,"new":1}`, `large→{"n":100}`, `none→{"n":null}`)
		awaitCell(t, s.historyAddress(), `SELECT SUM(set_aside) FROM rekap_offsets`, "8")
		listed := s.run("set-aside", "--name", name, "--records")
		expectContains(t, listed, `table "t": the database refused it`, "change the constraint or the record", "let the column be null")
		if s.postgres && strings.Count(listed, `for the column "n"`) != 2 {
			t.Errorf("the constraints' column is not named in:\n%s", listed)
		}
		expectContains(t, s.retry(name, 1), "written: 0; superseded by later records: 2; set aside again: 6")

		s.executeSQL(`ALTER TABLE t ADD COLUMN new INT`)
		expectContains(t, s.retry(name, 1), "written: 4; superseded by later records: 0; set aside again: 2", "change the constraint")
		const want = "alone 1; before 8; twice 7; updated 6"
		expectText(t, s.rows(`SELECT id, n FROM t`), want)
		expectContains(t, fmt.Sprint(s.status().Warnings), "did not become rows: 2", "set-aside retry")

		s.cluster.Produce(stream.Record{Topic: name, Key: []byte("large"), Value: []byte(`{"n":9}`)})
		s.awaitRows(`SELECT n FROM t WHERE id = 'large'`, "9")
		expectContains(t, s.retry(name, 1), "superseded by later records: 1; set aside again: 1")
		testenv.Must(t, s.cluster.Clear(t.Context(), extentOf(t, s, name)))
		expectContains(t, s.retry(name, 1), "its topic no longer holds it")
	})
}

func extentOf(t *testing.T, s *tableSink, name string) stream.Extent {
	topic, err := s.cluster.Describe(t.Context(), name)
	testenv.Must(t, err)
	extent, err := s.cluster.Extent(t.Context(), topic, 0)
	testenv.Must(t, err)
	return extent
}

func TestARetryInsertsEachRecordOfASharedDeadLetterQueueOnce(t *testing.T) {
	s := newTableSink(t, false)
	s.executeSQL(`CREATE TABLE a (n INT); CREATE TABLE b (n INT)`)
	queue := fmt.Sprintf(`"errors.tolerance": "all", "errors.deadletterqueue.topic.name": %q`, testenv.Name())
	name := s.feed("a", queue, `{"m":1}`, `{"m":1}`)
	s.processes["sink"].callConnect("PUT /connectors/other/config",
		fmt.Sprintf(`{"connector.class": "JdbcSinkConnector", "topics": %q, "table.name.format": "b", %s}`, name, queue), http.StatusCreated)
	awaitCell(t, s.historyAddress(), `SELECT SUM(set_aside) FROM rekap_offsets`, "4")
	s.executeSQL(`ALTER TABLE a ADD COLUMN m INT`)
	expectContains(t, s.retry(name, 0), "written: 2;")
	expectContains(t, s.retry(name, 0), "written: 0;")
	expectText(t, s.rows(`SELECT m FROM a`), "1; 1")
}

func TestAPropertiesFileWithAPatternAndTransformsRunsAsItIs(t *testing.T) {
	t.Parallel()
	s, shop := &tableSink{system: newDeployed(t)}, testenv.Name()
	s.cluster = s.kafka()
	secrets := writeFile(t, "secrets.properties", "tag=from a file\n")
	s.spawn("sink", "REKAP_SHOP="+shop, "--connector", writeFile(t, "mirror.properties", "name="+shop+`
connector.class=io.confluent.connect.jdbc.JdbcSinkConnector
tasks.max=4
topics.regex=${env:REKAP_SHOP}\\.public\\..*
insert.mode=upsert
pk.mode=record_key
delete.enabled=true
auto.create=true
quote.sql.identifiers=never
table.name.format="Copy_${topic}"
fields.whitelist=Name, at, \
    tag
key.converter=org.apache.kafka.connect.json.JsonConverter
key.converter.schemas.enable=false
transforms=unwrap,skip,route,time,tag
transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState
transforms.unwrap.drop.tombstones=false
transforms.skip.type=org.apache.kafka.connect.transforms.Filter
transforms.skip.predicate=test
transforms.route.type=org.apache.kafka.connect.transforms.RegexRouter
transforms.route.regex=([^.]+)\\.([^.]+)\\.([^.]+)
transforms.route.replacement=$3
transforms.time.type=org.apache.kafka.connect.transforms.TimestampConverter$Value
transforms.time.field=at
transforms.time.target.type=Date
transforms.tag.type=org.apache.kafka.connect.transforms.InsertField$Value
transforms.tag.static.field=tag
transforms.tag.static.value=${file:`+secrets+`:tag}
predicates=test
predicates.test.type=org.apache.kafka.connect.transforms.predicates.HasHeaderKey
predicates.test.name=test
`)).awaitReady().AwaitLog(`only tune Kafka Connect.*tasks.max`)
	for _, table := range []string{"orders", "items"} {
		topic := shop + ".public." + table
		_, err := s.cluster.EnsureTopic(t.Context(), kafka.TopicSpec{Name: topic, Partitions: 1})
		testenv.Must(t, err)
		change := func(id int, op string, headers ...stream.Header) stream.Record {
			value := fmt.Appendf(nil, `{"op":%q,"after":{"Id":%d,"Name":%q,"at":86400000,"secret":1}}`, op, id, table)
			return stream.Record{Topic: topic, Key: fmt.Appendf(nil, `{"Id":%d}`, id), Value: value, Headers: headers}
		}
		s.cluster.Produce(change(1, "c"), change(1, "d"), stream.Record{Topic: topic, Key: []byte(`{"Id":1}`)}, change(2, "c", stream.Mark("test")), change(3, "u"))
		awaitCell(t, s.historyAddress(), fmt.Sprintf(`SELECT next_offset FROM rekap_offsets WHERE topic = '%s'`, topic), "5")
		expectText(t, s.rows(`SELECT CAST(id AS TEXT), name, CAST(at AS TEXT), tag FROM copy_`+table), "3 "+table+" 1970-01-02 from a file")
		if row := s.rows(`SELECT * FROM copy_` + table); strings.HasSuffix(row, "1 from a file") {
			t.Errorf("the row has a field that is not in the list: %s", row)
		}
	}
}
