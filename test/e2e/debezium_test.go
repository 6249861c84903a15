package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// startConnect returns the address of a distributed Kafka Connect worker that has Debezium's connectors.
func startConnect(t *testing.T, brokers string) string {
	name, address := testenv.Name(), testenv.FreeAddress(t)
	properties := fmt.Sprintf("bootstrap.servers=%s\nlisteners=http://%s\ngroup.id=%s\nplugin.path=%s\n", brokers, address, name, testenv.RealServer(t, "REKAP_TEST_CONNECT_PLUGINS"))
	for _, store := range []string{"config", "offset", "status"} {
		properties += fmt.Sprintf("%s.storage.topic=%s-%[1]s\n%[1]s.storage.replication.factor=1\n%[1]s.storage.partitions=1\n", store, name)
	}
	properties += "plugin.discovery=service_load\noffset.flush.interval.ms=200\n" +
		"key.converter=org.apache.kafka.connect.json.JsonConverter\nvalue.converter=org.apache.kafka.connect.json.JsonConverter\n"
	testenv.Start(t, exec.Command(testenv.Program(t, "java"), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", kafkatest.KafkaClassPath(t),
		"org.apache.kafka.connect.cli.ConnectDistributed", writeFile(t, "worker.properties", properties)))
	testenv.Eventually(t, func() error {
		status, body := callREST(t, address, "GET /health", "")
		return testenv.Unless(status == http.StatusOK, "%d %s", status, body)
	})
	return address
}

// callREST returns the status 0 if there is no answer.
func callREST(t *testing.T, address, line, body string) (int, string) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+address+path, strings.NewReader(body))
	testenv.Must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, string(answer)
}

func TestAgainstARealConnectWorker(t *testing.T) {
	t.Parallel()
	testenv.NeedRealServers(t)
	worker := startConnect(t, kafkatest.RealKafka(t))
	t.Run("Debezium", func(t *testing.T) { copyEqualsSource(t, newTableSink(t, true), worker) })
	t.Run("REST", func(t *testing.T) { answersAreTheWorkers(t, newTableSink(t, true), worker) })
}

// sourceColumn is one of each type in Debezium's list for PostgreSQL. Made is the type of the column that the sink creates for it.
type sourceColumn struct{ declared, value, made string }

var sourceColumns = []sourceColumn{
	{"boolean", "true", "boolean"}, {"bit(1)", "'1'", "boolean"}, {"bit(10)", "'0010100001'", "bit varying"}, {"varbit", "'101'", "bit varying"},
	{"smallint", "-7", "integer"}, {"integer", "7", "integer"}, {"bigint", "9223372036854775807", "bigint"}, {"oid", "4000000000", "bigint"},
	{"real", "0.1", "real"}, {"float8", "0.1", "double precision"}, {"float8", "'NaN'", "double precision"},
	{"numeric(20,4)", "-1234567890123456.7890", "numeric"}, {"numeric", "0.000000000000000000001", "numeric"}, {"money", "12.34", "numeric"},
	{"char(3)", "'ab'", "text"}, {"varchar(9)", "'é\\''x'", "text"}, {"text", "''", "text"}, {"citext", "'Ab'", "text"}, {"bytea", `'\x00ff'`, "bytea"},
	{"date", "'1969-12-31'", "date"}, {"date", "'infinity'", "date"}, {"date", "'-infinity'", "date"},
	{"time(3)", "'08:05:00.123'", "time without time zone"}, {"time", "'08:05:00.123456'", "time without time zone"}, {"time", "'24:00'", "time without time zone"},
	{"timetz", "'08:05:00.5+00'", "time with time zone"},
	{"timestamp(3)", "'1900-01-01 08:05:00.123'", "timestamp without time zone"}, {"timestamp", "'2026-11-07 08:05:00.123456'", "timestamp without time zone"},
	{"timestamp", "'infinity'", "timestamp without time zone"}, {"timestamp(3)", "'-infinity'", "timestamp without time zone"},
	{"timestamptz", "'2026-11-07 08:05:00.123456+07'", "timestamp with time zone"}, {"timestamptz", "'infinity'", "timestamp with time zone"},
	{"interval", "'-100:00:05.000001'", "interval"},
	{"json", `'{"a": 1}'`, "jsonb"}, {"jsonb", `'"text"'`, "jsonb"}, {"hstore", `'a=>"b \"c\"", d=>NULL'`, "jsonb"}, {"xml", "'<a/>'", "text"},
	{"uuid", "'00000000-0000-0000-0000-000000000001'", "uuid"}, {"point", "'(1.5,-2)'", "point"}, {"ltree", "'a.b'", "text"}, {"tsvector", "'a:1 b'", "text"},
	{"inet", "'10.0.0.1/8'", "text"}, {"cidr", "'10.0.0.0/8'", "text"}, {"macaddr", "'08:00:2b:01:02:03'", "text"}, {"macaddr8", "'08:00:2b:01:02:03:04:05'", "text"},
	{"int4range", "'[1,5)'", "text"}, {"int8range", "'empty'", "text"}, {"numrange", "'(1.5,)'", "text"}, {"daterange", "'[2020-01-01,2020-02-01)'", "text"},
	{"tsrange", "'[2020-01-01 08:00,)'", "text"}, {"tstzrange", "'[2020-01-01 08:00+07,)'", "text"}, {"mood", "'calm'", "text"}, {"positive", "5", "integer"},
	{"integer[]", "'{1,NULL}'", "jsonb"}, {"text[]", `'{"a,b",""}'`, "jsonb"}, {"numeric(5,2)[]", "'{12.50}'", "jsonb"}, {"numeric[]", "'{1.5,100}'", "jsonb"},
	{"date[]", "'{2020-01-01}'", "jsonb"}, {"timestamp[]", "'{2020-01-01 08:00:00.5}'", "jsonb"}, {"timestamptz[]", "'{2020-01-01 08:00+07}'", "jsonb"},
	{"uuid[]", "'{00000000-0000-0000-0000-000000000001}'", "jsonb"}, {"jsonb[]", `'{"{\"a\": 1}","\"b\""}'`, "jsonb"}, {"boolean[]", "'{}'", "jsonb"},
	{"timestamp", "'-infinity'", "timestamp without time zone"}, {"timestamp(3)", "'infinity'", "timestamp without time zone"},
}

func execute(t *testing.T, address, statements string) {
	t.Helper()
	db, err := database.Open(address)
	testenv.Must(t, err)
	defer db.Close()
	_, err = db.CreateIfMissing(t.Context())
	testenv.Must(t, err)
	_, err = db.Write.ExecContext(t.Context(), statements)
	testenv.Must(t, err)
}

// copyEqualsSource fills a table that has the source's types by Confluent's settings, and has one created by Debezium's.
func copyEqualsSource(t *testing.T, s *tableSink, worker string) {
	source, name := testenv.Postgres(t), testenv.Name()
	var definitions, values, made []string
	for i, c := range sourceColumns {
		definitions, values, made = append(definitions, fmt.Sprintf("c%d %s", i, c.declared)), append(values, c.value), append(made, c.made)
	}
	create := `CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN positive AS integer;
		CREATE TABLE things (id integer PRIMARY KEY, n integer, large text, ` + strings.Join(definitions, ", ") + `); ALTER TABLE things ALTER large SET STORAGE EXTERNAL;`
	insert := func(from, to int) string {
		return fmt.Sprintf(`INSERT INTO things SELECT i, 0, repeat('x', 3000), %s FROM generate_series(%d, %d) AS i;`, strings.Join(values, ", "), from, to)
	}
	execute(t, source, create+insert(1, 20)+`INSERT INTO things (id) VALUES (0)`)
	s.executeSQL(create)

	address, err := url.Parse(source)
	testenv.Must(t, err)
	status, answer := callREST(t, worker, "PUT /connectors/"+name+"/config", fmt.Sprintf(`{"connector.class": "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname": %q, "database.port": %q, "database.user": "rekap", "database.dbname": %q, "plugin.name": "pgoutput", "slot.name": %q, "topic.prefix": %[4]q,
		"poll.interval.ms": 50, "topic.creation.default.partitions": 3, "topic.creation.default.replication.factor": 1}`, address.Hostname(), address.Port(), address.Path[1:], name))
	testenv.Must(t, testenv.Unless(status == http.StatusCreated, "%s", answer))
	t.Cleanup(func() { dropSlot(t, source, name) })
	s.processes["sink"].callConnect("PUT /connectors/confluent-"+name+"/config", `{"connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector",
		"topics.regex": "`+name+`\\.public\\..*", "insert.mode": "upsert", "pk.mode": "record_key", "delete.enabled": true, "auto.evolve": true, "errors.tolerance": "none",
		"transforms": "unwrap,route", "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
		"transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter", "transforms.route.regex": ".*\\.(.*)", "transforms.route.replacement": "$1"}`, http.StatusCreated)
	s.processes["sink"].callConnect("PUT /connectors/debezium-"+name+"/config", `{"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
		"topics": "`+name+`.public.things", "insert.mode": "upsert", "primary.key.mode": "record_key", "delete.enabled": true, "schema.evolution": "basic", "errors.tolerance": "none"}`, http.StatusCreated)

	madeTable := name + "_public_things"
	awaitEqual := func() {
		t.Helper()
		const cells = `SELECT id, cell.key, left(cell.value, 100), length(cell.value) FROM things, each(hstore(things)) AS cell`
		const some = `SELECT id, n, length(large), c2::text, c11, c27, c30, c32::text, c38::text, to_jsonb(c55)::text FROM `
		testenv.Eventually(t, func() error {
			states := s.processes["sink"].callConnect("GET /connectors?expand=status", "", http.StatusOK)
			if _, cause, hasStopped := strings.Cut(states, "stopped at"); hasStopped {
				t.Fatal("the connector has stopped at", cause)
			}
			want, got := strings.Split(dump(t, source, cells), "\n"), strings.Split(dump(t, s.historyAddress(), cells), "\n")
			if missing := slices.DeleteFunc(slices.Clone(want), func(cell string) bool { return slices.Contains(got, cell) }); len(missing) > 0 || len(got) != len(want) {
				return fmt.Errorf("the copy has %d of %d cells, and lacks %.1500s", len(got), len(want), strings.Join(missing, "; "))
			}
			if s.rows(`SELECT to_regclass('`+madeTable+`') IS NOT NULL`) != "true" {
				return fmt.Errorf("there is no table %s", madeTable)
			}
			wanted, created := dump(t, source, some+"things"), dump(t, s.historyAddress(), some+madeTable)
			return testenv.Unless(created == wanted, "the created table has\n%.600s\nwant\n%.600s", created, wanted)
		})
	}
	awaitEqual()
	expectText(t, s.rows(`SELECT string_agg(format_type(atttypid, NULL), E'\n' ORDER BY attnum) FROM pg_attribute WHERE attrelid = '`+madeTable+`'::regclass AND attnum > 3`),
		strings.Join(made, "; "))

	execute(t, source, insert(21, 40)+`UPDATE things SET n = 1 WHERE id % 2 = 0; DELETE FROM things WHERE id % 5 = 1`)
	s.awaitRows(`SELECT count(*) > 0 FROM things WHERE id > 20`, "true")
	s.processes["sink"].Kill()
	execute(t, source, `ALTER TABLE things ADD COLUMN added timestamp; UPDATE things SET n = n + 1, added = '2026-11-07 08:00' WHERE id % 3 = 0;
		UPDATE things SET id = 100, large = 'moved' WHERE id = 2; DELETE FROM things WHERE id % 7 = 0`)
	s.start("sink")
	awaitEqual()
}

// dropSlot comes before the database is dropped, which a slot would prevent.
func dropSlot(t *testing.T, address, slot string) {
	db, err := database.Open(address)
	testenv.Must(t, err)
	defer db.Close()
	testenv.Eventually(t, func() error {
		_, err := db.Write.Exec(`SELECT pg_terminate_backend(active_pid, 5000), pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1`, slot) //nolint:noctx // the test's has ended
		return err
	})
}

// sameAnswer leaves out what is each worker's own: its address, its version, the words of a message, and the settings that a plugin defines.
func sameAnswer(body string) string {
	var answer any
	if json.Unmarshal([]byte(body), &answer) != nil {
		return body
	}
	var reduce func(key string, value any) any
	reduce = func(key string, value any) any {
		switch value := value.(type) {
		case map[string]any:
			if key == "definition" {
				return slices.Sorted(maps.Keys(value))
			}
			for name, member := range value {
				value[name] = reduce(name, member)
			}
		case []any:
			for i := range value {
				value[i] = reduce(key, value[i])
			}
			if key == "configs" {
				return slices.DeleteFunc(value, func(setting any) bool { return strings.Contains(fmt.Sprint(setting), "errors:[]") })
			}
		}
		if slices.Contains([]string{"worker_id", "version", "message", "groups", "recommended_values"}, key) {
			return ""
		} else if _, isText := value.(string); isText && key == "errors" {
			return "an error"
		}
		return value
	}
	reduced, _ := json.Marshal(reduce("", answer))
	return string(reduced)
}

func answersAreTheWorkers(t *testing.T, s *tableSink, worker string) {
	const class = "io.debezium.connector.jdbc.JdbcSinkConnector"
	topic, theirs, ours := s.cluster.NewTopic(1).Name, testenv.Name(), testenv.Name()
	record := stream.Record{Topic: topic, Value: []byte(`{"schema":{"type":"struct","fields":[{"field":"n","type":"int32"}]},"payload":{"n":1}}`)}
	s.cluster.Produce(record, record)
	db, err := url.Parse(s.historyAddress())
	testenv.Must(t, err)
	s.executeSQL(fmt.Sprintf(`CREATE TABLE %s (n integer); CREATE TABLE %s (n integer)`, theirs, ours))
	config := fmt.Sprintf(`{"name":"NAME","connector.class":%q,"topics":%q,"connection.url":"jdbc:postgresql://%s%s","connection.username":"rekap","collection.name.format":"NAME"}`,
		class, topic, db.Host, db.Path)
	offset := func(value string) string {
		return fmt.Sprintf(`{"offsets":[{"partition":{"kafka_topic":%q,"kafka_partition":0},"offset":%s}]}`, topic, value)
	}
	const connector = "/connectors/NAME"
	const running = `{"state":"RUNNING","version":"","worker_id":""},"name":"NAME","tasks":[{"id":0,"state":"RUNNING"`
	call := func(address, name, line, body string) string {
		status, answer := callREST(t, address, strings.ReplaceAll(line, "NAME", name), strings.ReplaceAll(body, "NAME", name))
		return fmt.Sprint(status, " ", sameAnswer(strings.ReplaceAll(answer, name, "NAME")))
	}
	sink := s.processes["sink"].AwaitLog(`msg=listening .*http=(\S+)`)
	// A step's third part is what a GET must come to show, on both sides.
	for _, step := range [][3]string{
		{"GET " + connector}, {"GET " + connector + "/offsets"}, {"PUT " + connector + "/pause"}, {"PUT " + connector + "/stop"}, {"POST " + connector + "/restart"},
		{"PUT /connector-plugins/" + class + "/config/validate", config},
		{"PUT /connector-plugins/" + class + "/config/validate", strings.Replace(config, "{", `{"errors.tolerance":"some",`, 1)},
		{"PUT /connector-plugins/Unknown/config/validate", `{"connector.class":"Unknown"}`},
		{"GET /connector-plugins/Unknown/config"},
		{"POST /connectors", `{"name":"NAME","config":` + strings.Replace(config, `"topics"`, `"topics.regex":"a","topics"`, 1) + `}`},
		{"POST /connectors", `{"name":"NAME","initial_state":"STOPPED","config":` + config + `}`},
		{"POST /connectors", `{"name":"NAME","config":` + config + `}`},
		{"GET " + connector + "/status", "", "STOPPED"}, {"GET " + connector + "/offsets"},
		{"PUT " + connector + "/resume"}, {"GET " + connector + "/status", "", running},
		{"GET " + connector}, {"GET " + connector + "/config"}, {"GET " + connector + "/tasks/0/status"}, {"GET " + connector + "/tasks/1/status"},
		{"GET " + connector + "/offsets", "", `"kafka_offset":2`}, {"GET " + connector + "/topics", "", topic},
		{"PATCH " + connector + "/offsets", offset(`{"kafka_offset":1}`)}, {"DELETE " + connector + "/offsets"},
		{"POST " + connector + "/restart"}, {"POST " + connector + "/tasks/0/restart"}, {"GET " + connector + "/status", "", running},
		{"POST " + connector + "/restart?includeTasks=true&onlyFailed=true"}, {"POST " + connector + "/restart?includeTasks=true"},
		{"GET " + connector + "/status", "", running},
		{"PUT " + connector + "/pause"}, {"GET " + connector + "/status", "", strings.ReplaceAll(running, "RUNNING", "PAUSED")},
		{"PUT " + connector + "/stop"}, {"GET " + connector + "/status", "", `"tasks":[]`}, {"GET " + connector + "/tasks", "", "[]"}, {"GET " + connector + "/tasks/0/status"},
		{"PATCH " + connector + "/offsets", `{"offsets":[]}`}, {"PATCH " + connector + "/offsets", offset(`{"other":1}`)},
		{"PATCH " + connector + "/offsets", offset(`{"kafka_offset":1}`)}, {"GET " + connector + "/offsets"},
		{"PATCH " + connector + "/offsets", offset("null")}, {"GET " + connector + "/offsets"},
		{"PATCH " + connector + "/offsets", offset(`{"kafka_offset":1}`)}, {"DELETE " + connector + "/offsets"}, {"GET " + connector + "/offsets"},
		{"PATCH " + connector + "/config", `{"batch.size":"7"}`}, {"PUT " + connector + "/config", config},
		{"DELETE " + connector}, {"DELETE " + connector},
	} {
		var got, want string
		testenv.Eventually(t, func() error {
			got, want = call(sink, ours, step[0], step[1]), call(worker, theirs, step[0], step[1])
			return testenv.Unless(strings.Contains(got, step[2]) && strings.Contains(want, step[2]), "%s gives %s, and there %s", step[0], got, want)
		})
		if got != want {
			t.Errorf("%s %.60s\n got %s\nwant %s", step[0], step[1], got, want)
		}
	}
	_, plugins := callREST(t, worker, "GET /connector-plugins", "")
	for _, list := range []string{plugins, s.processes["sink"].callConnect("GET /connector-plugins", "", http.StatusOK)} {
		expectContains(t, sameAnswer(list), `{"class":"`+class+`","type":"sink","version":""}`)
	}
}
