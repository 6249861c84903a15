package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// tableSink is a sink whose connectors write tables of one database.
type tableSink struct {
	*system
	cluster  kafkatest.Cluster
	postgres bool
}

func newTableSink(t *testing.T, postgres bool) *tableSink {
	t.Parallel()
	db := "sqlite:" + filepath.Join(t.TempDir(), "tables.db")
	if postgres {
		db = testenv.Postgres(t)
	}
	s := newDeployed(t, "REKAP_DB="+db).start("sink")
	return &tableSink{s, s.kafka(), postgres}
}

func inBothDatabases(t *testing.T, test func(*testing.T, *tableSink)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { test(t, newTableSink(t, false)) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, newTableSink(t, true)) })
}

const upsertByID = `"insert.mode": "upsert", "pk.mode": "record_value", "pk.fields": "id", "auto.create": true, "auto.evolve": true`

// feed starts a connector on records that are written as VALUE, KEY→VALUE, or KEY→ for a tombstone. It returns the connector's name.
func (s *tableSink) feed(table, settings string, records ...string) string {
	s.t.Helper()
	topic := s.cluster.NewTopic(1).Name
	var all []stream.Record
	for _, text := range records {
		r := stream.Record{Topic: topic, Value: []byte(text)}
		if key, value, hasKey := strings.Cut(text, "→"); hasKey {
			r.Key, r.Value = []byte(key), append([]byte(nil), value...)
		}
		all = append(all, r)
	}
	s.cluster.Produce(all...)
	s.processes["sink"].callConnect("PUT /connectors/"+topic+"/config",
		fmt.Sprintf(`{"connector.class": "JdbcSinkConnector", "topics": %q, "table.name.format": %q, %s}`, topic, table, settings), http.StatusCreated)
	return topic
}

// write is feed that waits, and returns why records were set aside, by offset.
func (s *tableSink) write(table, settings string, records ...string) map[string]string {
	s.t.Helper()
	name, causes := s.feed(table, settings, records...), map[string]string{}
	offsets := fmt.Sprintf(` FROM rekap_offsets WHERE connector = '%s'`, name)
	awaitCell(s.t, s.historyAddress(), `SELECT next_offset`+offsets, fmt.Sprint(len(records)))
	if s.rows(`SELECT set_aside`+offsets) == "0" {
		return causes
	}
	for _, r := range s.cluster.ReadAll("connect-" + name + "-rekap-set-aside") {
		offset, _ := r.Header(stream.HeaderOriginOffset)
		detail, _ := r.Header(stream.HeaderDetail)
		causes[string(offset)] = string(detail)
	}
	return causes
}

func (s *tableSink) rows(query string) string {
	s.t.Helper()
	return strings.ReplaceAll(strings.TrimSpace(dump(s.t, s.historyAddress(), query)), "\n", "; ")
}

const setAside = "set aside"

// valueCase is a value for a column of a type, or for a new column if that is empty. The value may follow a schema and a bar.
type valueCase struct{ column, value, want string }

func (s *tableSink) expectValues(tableOptions string, cases []valueCase) {
	s.t.Helper()
	columns, records := []string{"id INTEGER PRIMARY KEY"}, []string(nil)
	for i, c := range cases {
		if c.column != "" {
			columns = append(columns, fmt.Sprintf("c%d %s", i, c.column))
		}
		record := fmt.Sprintf(`{"id":%d,"c%[1]d":%s}`, i, c.value)
		if schema, value, ok := strings.Cut(c.value, "|"); ok {
			record = fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"},{"field":"c%d",%s}]},"payload":{"id":%[1]d,"c%[1]d":%[3]s}}`,
				i, schema, value)
		}
		records = append(records, record)
	}
	s.executeSQL("DROP TABLE IF EXISTS t; CREATE TABLE t (" + strings.Join(columns, ", ") + ")" + tableOptions)
	causes := s.write("t", upsertByID, records...)
	for i, c := range cases {
		got, isSetAside := causes[fmt.Sprint(i)]
		if isSetAside && (strings.Contains(got, fmt.Sprintf(`"c%d"`, i)) || strings.Contains(got, fmt.Sprintf("t.c%d", i))) && c.want == setAside {
			continue
		}
		if !isSetAside {
			// SQLite's text and bytes are quoted, so that they differ from its numbers.
			query := `SELECT IIF(typeof(c%d) = 'real', c%[1]d, quote(c%[1]d)) FROM t WHERE id = %[1]d`
			if s.postgres {
				query = `SELECT COALESCE(c%d::text, 'NULL') FROM t WHERE id = %[1]d`
			}
			got = s.rows(fmt.Sprintf(query, i))
		}
		if got != c.want {
			s.t.Errorf("%s into a column %q: got %s, want %s", c.value, c.column, got, c.want)
		}
	}
}

const (
	decimalType   = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	timestampType = `"type":"int64","name":"org.apache.kafka.connect.data.Timestamp"`
	durationType  = `"type":"int64","optional":true,"name":"io.debezium.time.MicroDuration"`
	decimalsType  = `"type":"array","items":{` + decimalType + `}`
	colourType    = `"type":"string","optional":true,"default":"grey"`
)

const microTimestamp = `"type":"int64","name":"io.debezium.time.MicroTimestamp"|1790000000123456`

var logicalTypes = []valueCase{
	{"BIGINT", microTimestamp, "1790000000123456"}, // the column that Confluent's sink makes for it
	{"TEXT", `"type":"string","name":"com.example.Secret"|"x"`, setAside},
	{"", `"type":"array","items":{"type":"int64","name":"com.example.Ticks"}|[5000000]`, setAside},
	{"", `"type":"struct","name":"io.debezium.data.VariableScaleDecimal","fields":[{"field":"scale","type":"int32"}]|{"scale":1}`, setAside},
	{"", `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal"|"BOI="`, setAside},
	{"BIGINT", durationType + `|null`, "NULL"},
	{"TEXT", colourType + `|null`, "NULL"},
}

func TestAValueArrivesUnchangedInSQLiteOrIsSetAside(t *testing.T) {
	s := newTableSink(t, false)
	s.expectValues("", append([]valueCase{
		{"", `7`, `7`},
		{"", `2.5`, `2.5`},
		{"", `9223372036854775807`, `9223372036854775807`},
		{"", `18000000000000000001`, `'18000000000000000001'`},
		{"", `12345678901234567.89`, `'12345678901234567.89'`},
		{"", `1e400`, `'1e400'`},
		{"", `"007"`, `'007'`},
		{"", `true`, `1`},
		{"", decimalType + `|"ESIQ9H3pgRU="`, `'12345678901234567.89'`},
		{"", decimalsType + `|["BOI=",null]`, `'[12.50,null]'`},
		{"", `"type":"map","keys":{"type":"int32"},"values":{` + decimalType + `}|[[1,"BOI="]]`, `'[[1,12.50]]'`},
		{"", `"type":"struct","name":"Shop","fields":[{"field":"at",` + timestampType + `}]|{"at":1500}`, `'{"at":"1970-01-01T00:00:01.5Z"}'`},
		{"", `"type":"int64"|"007"`, setAside},
		{"", `"type":"bytes"|""`, `X''`},
		{"", durationType + `|5000000`, `'PT5S'`},
		{"", `"type":"array","items":{` + durationType + `}|[-3661500000]`, `'["PT-1H-1M-1.5S"]'`},
		{"", microTimestamp, `'2026-09-21T14:13:20.123456Z'`},
		{"", `"type":"string","name":"io.debezium.data.Enum"|"red"`, `'red'`},
		{"NUMERIC", `18000000000000000001`, setAside},
		{"NUMERIC", `12345678901234567.89`, setAside},
		{"NUMERIC", `1e-400`, setAside},
		{"NUMERIC", `"007"`, setAside},
		{"NUMERIC", `"1.10"`, setAside},
		{"NUMERIC", `"7"`, `7`},
		{"NUMERIC", `"seven"`, `'seven'`},
		{"NUMERIC", `9007199254740993.0`, `9007199254740993`},
		{"STRING", `"1e3"`, setAside},
		{"INTEGER", `" 7"`, setAside},
		{"INTEGER", `"+62812345"`, setAside},
		{"INTEGER", `-9223372036854775809`, setAside},
		{"REAL", `9007199254740993`, setAside},
		{"REAL", `0.30000000000000004`, `0.30000000000000004`},
		{"REAL", `0.10000000000000001`, `0.1`},
		{"TEXT", `1.50`, `'1.50'`},
		{"TEXT", `true`, `'true'`},
		{"BLOB", `"7"`, `'7'`},
		{"AS (id + 1)", `1`, setAside},
	}, logicalTypes...))
	s.expectValues(" STRICT", []valueCase{{"ANY", `"007"`, `'007'`}, {"INT", `"007"`, setAside}, {"INT", `1.5`, setAside}})
}

func TestAValueArrivesUnchangedInPostgresOrIsSetAside(t *testing.T) {
	s := newTableSink(t, true)
	s.executeSQL(`CREATE DOMAIN code AS varchar(2); CREATE DOMAIN price AS numeric(5,2); CREATE TYPE mood AS ENUM ('calm')`)
	s.expectValues("", append([]valueCase{
		{"", `18000000000000000001`, `18000000000000000001`},
		{"", `"a\u0000b"`, setAside},
		{"", decimalsType + `|["BOI="]`, `[12.50]`},
		{"numeric", `12345678901234567.89`, `12345678901234567.89`},
		{"numeric", `"007"`, setAside},
		{"numeric", `"12.50"`, `12.50`},
		{"numeric", `1e-20000`, setAside},
		{"numeric(5,2)", `1.005`, setAside},
		{"numeric(5,2)", `1.500`, `1.50`},
		{"numeric(5,2)", `"1.5"`, `1.50`},
		{"numeric(5,2)", `1000`, setAside},
		{"numeric(5)", `0.5`, setAside},
		{"numeric(5,-2)", `150`, setAside},
		{"numeric(5,-2)", `0`, `0`},
		{"price", `1.005`, setAside},
		{"money", `1.005`, setAside},
		{"int", `"007"`, setAside},
		{"int", `"7"`, `7`},
		{"int", `3e2`, `300`},
		{"int", `3.5`, setAside},
		{"smallint", `40000`, setAside},
		{"real", `0.1`, `0.1`},
		{"real", `16777217`, setAside},
		{"real", `21.123456789`, setAside},
		{"float8", `9007199254740993`, setAside},
		{"float8", `12345678901234567.89`, setAside},
		{"float8", `"type":"double"|"NaN"`, `NaN`},
		{"boolean", `"y"`, setAside},
		{"boolean", `false`, `false`},
		{"varchar(2)", `"éé"`, `éé`},
		{"varchar(2)", `"ab  "`, setAside},
		{"char(3)", `"a "`, setAside},
		{"code", `"abc"`, setAside},
		{"name", `"` + strings.Repeat("n", 64) + `"`, setAside},
		{`"char"`, `"ab"`, setAside},
		{"text", `"type":"bytes"|"aGk="`, setAside},
		{"bytea", `"\\101"`, `\x5c313031`},
		{"jsonb", `"7"`, `"7"`},
		{"jsonb", `"{\"a\":1}"`, `{"a": 1}`},
		{"uuid", `"type":"string","name":"io.debezium.data.Uuid"|"00000000-0000-0000-0000-000000000001"`, `00000000-0000-0000-0000-000000000001`},
		{"uuid", `"none"`, setAside},
		{"mood", `"wild"`, setAside},
		{"interval", durationType + `|5000000`, `00:00:05`},
		{"interval[]", `"type":"array","items":{` + durationType + `}|[-3661500000]`, `{-01:01:01.5}`},
		{"timestamp", microTimestamp, `2026-09-21 14:13:20.123456`},
		{"bytea[]", `"type":"array","items":{"type":"bytes"}|["aGk="]`, `{"\\x6869"}`},
		{"jsonb", `"type":"string","name":"io.debezium.data.Json"|"7"`, `7`},
		{"interval", `5000`, setAside},
		{"interval", `"5000"`, setAside},
		{"interval", `"PT5.5S"`, `00:00:05.5`},
		{"interval", `"1 day 02:00:00"`, `1 day 02:00:00`},
		{"interval(0)", `"PT5.5S"`, setAside},
		{"interval day", `"1 day 2 hours"`, setAside},
		{"timestamp", `"2026-11-07 15:00:00+07"`, `2026-11-07 08:00:00`},
		{"timestamp", `"2026-11-07T08:00"`, `2026-11-07 08:00:00`},
		{"timestamp", `"2026-11-07T08:00:00.123456789Z"`, setAside},
		{"timestamp", `"now"`, setAside},
		{"timestamp(0)", timestampType + `|1500`, setAside},
		{"timestamptz", `"2026-11-07T08:00:00"`, setAside},
		{"date", `"2026-11-07"`, `2026-11-07`},
		{"date", `"2026-11-07T08:00:00Z"`, setAside},
		{"date", `"01/02/03"`, setAside},
		{"date", `200101`, setAside},
		{"time", `"08:00:00.5"`, `08:00:00.5`},
		{"time", `"08:00:00+07:00"`, setAside},
		{"time", `123456`, setAside},
		{"timetz", `"08:00:00"`, setAside},
		{"numeric[]", decimalsType + `|["BOI=",null]`, `{12.50,NULL}`},
		{"numeric(5,2)[]", `[1,1.005]`, setAside},
		{"code[]", `["abc"]`, setAside},
		{"text[]", `["a\"\\","NULL",""]`, `{"a\"\\","NULL",""}`},
		{"int GENERATED ALWAYS AS (id + 1) STORED", `1`, setAside},
	}, logicalTypes...))
}

func TestKeysThatDifferStayApart(t *testing.T) {
	inBothDatabases(t, func(t *testing.T, s *tableSink) {
		causes := s.write("made", upsertByID, `{"id":18000000000000000001,"v":"a"}`, `{"id":18000000000000000002,"v":"b"}`,
			`{"id":7,"v":"c"}`, `{"id":1.0,"v":"replaced"}`, `{"id":1,"v":"d"}`, `{"id":"007","v":"e"}`)
		want := "007 e; 1 d; 18000000000000000001 a; 18000000000000000002 b; 7 c"
		if s.postgres {
			want = strings.Replace(want, "007 e; 1 ", "1.0 ", 1)
			expectContains(t, causes["5"], `the column "id"`)
		}
		expectText(t, s.rows(`SELECT CAST(id AS TEXT), v FROM made`), want)

		// The release gave a number such a column.
		s.executeSQL(`CREATE TABLE earlier (id NUMERIC PRIMARY KEY, v TEXT)`)
		causes = s.write("earlier", `"insert.mode": "upsert", "pk.mode": "record_key", "pk.fields": "id", "delete.enabled": true`,
			`7→{"v":"a"}`, `1.1→{"v":"b"}`, `007→{"v":"c"}`, `1.10→{"v":"d"}`, `07→`, `8→{"v":"e"}`, `8→`)
		expectText(t, s.rows(`SELECT CAST(id AS TEXT), v FROM earlier`), "1.1 b; 7 a")
		for _, offset := range []string{"2", "3", "4"} {
			expectContains(t, causes[offset], `the column "id"`)
		}

		s.executeSQL(`CREATE TABLE numbered (id INTEGER PRIMARY KEY)`)
		expectContains(t, s.write("numbered", upsertByID, `{"id":"one"}`)["0"], `the column "id"`)
	})
}

func TestWhatATableCannotTakeIsExplained(t *testing.T) {
	inBothDatabases(t, func(t *testing.T, s *tableSink) {
		sink := s.processes["sink"]
		s.executeSQL(`CREATE TABLE keyless (id INT, n INT); CREATE TABLE paint (id INT PRIMARY KEY, colour TEXT)`)
		name := s.feed("keyless", upsertByID, `{"id":1,"n":1}`)
		sink.awaitTaskState(name, `CREATE UNIQUE INDEX \"keyless_key\" ON \"keyless\" (\"id\")`)
		s.executeSQL(`CREATE UNIQUE INDEX "keyless_key" ON "keyless" ("id")`)
		awaitCell(t, s.historyAddress(), `SELECT n FROM keyless`, "1")

		causes := s.write("paint", upsertByID+`, "value.converter.replace.null.with.default": true`, "\x00\x00\x00\x00\x07"+`{"id":1}`, `{"id":2,"COLOUR":"red"}`,
			`{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"},{"field":"colour",`+colourType+`}]},"payload":{"id":3,"colour":null}}`)
		expectContains(t, causes["0"], "Schema Registry")
		if !s.postgres {
			expectText(t, s.rows(`SELECT * FROM paint`), "2 red; 3 grey")
			return
		}
		expectText(t, s.rows(`SELECT * FROM paint`), "3 grey")
		expectContains(t, causes["1"], `"colour", which differs only in case`)

		sink.awaitTaskState(s.feed("shop.public.items", upsertByID, `{"id":1}`), "set table.name.format")
		s.executeSQL(`CREATE TABLE counted (id INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n INT)`)
		s.write("counted", upsertByID, `{"id":5,"n":1}`)
		expectText(t, s.rows(`SELECT * FROM counted`), "5 1")
	})
}
