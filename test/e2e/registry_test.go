package e2e

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/registrytest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

const (
	avroSale = `{"type":"record","name":"Sale","fields":[%s{"name":"shop","type":["null","string"]},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"amount","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}`
	avroKey = `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`

	twinSales = "{name: %[1]s-hourly, in: {topic: %[1]s, time: at, id: $key.id, where: amount > 0}, group_by: {shop: shop}, window: 1h, " +
		"measures: {n: count(), total: sum(amount), p: p99(amount)}}"
)

func (j *jobs) rowsOf(name string) string {
	j.t.Helper()
	for _, service := range []string{"perekap", "sink"} {
		testenv.Must(j.t, j.client().DrainJob(j.t.Context(), service, j.prefix+name, testenv.Timeout))
	}
	return j.run("summaries", "--name", j.prefix+name, "--format", "csv")
}

func TestAnAvroTopicIsSummarizedAsItsJSONTwin(t *testing.T) {
	t.Parallel()
	registry, s := registrytest.New(t), newEmbedded(t)
	if testenv.OnRealServers(t) {
		s = newDeployed(t)
	}
	registry.Authorization = "Basic bWU6aHVudGVyMg=="
	j := declare(s, fmt.Sprintf(twinSales, "avro"), fmt.Sprintf(twinSales, "json"))
	withoutRegistry := j.settings
	j.settings = append(slices.Clip(j.settings), "REKAP_SCHEMA_REGISTRY="+strings.Replace(registry.URL, "//", "//me:hunter2@", 1))
	j.start(j.roles...)

	key, versions := registry.Avro(avroKey), []func(any) []byte{
		registry.Avro(fmt.Sprintf(avroSale, "")), registry.Avro(fmt.Sprintf(avroSale, `{"name":"tags","type":{"type":"array","items":"string"}},`)),
	}
	var records []stream.Record
	for i := range 600 {
		random := rand.New(rand.NewPCG(uint64(i%500), 1)) // the last hundred are repeats
		shop, at, amount := []any{"a", "b", nil}[random.IntN(3)], time.Date(2020, 1, 1, 8, random.IntN(180), 0, 0, time.UTC), big.NewRat(random.Int64N(9000)-100, 100)
		shopJSON := strings.Replace(fmt.Sprintf("%q", shop), "%!q(<nil>)", "null", 1)
		records = append(records, stream.Record{
			Topic: j.prefix + "avro", Partition: stream.ByKey, Key: key(map[string]any{"id": i % 500}),
			Value: versions[i%2](map[string]any{"shop": shop, "at": at, "amount": amount, "tags": []any{"x"}}),
		}, stream.Record{
			Topic: j.prefix + "json", Partition: stream.ByKey, Key: fmt.Appendf(nil, `{"id":%d}`, i%500), Value: []byte(sale(shopJSON, at.Format("15:04"), amount.FloatString(2))),
		})
	}
	registry.Status.Store(http.StatusServiceUnavailable)
	j.kafka().Produce(records...)
	want := j.rowsOf("json-hourly")
	testenv.Eventually(t, func() error {
		problems := fmt.Sprint(j.status().Services)
		return testenv.Unless(strings.Contains(problems, "waiting for the Schema Registry at "+registry.URL), "%s", problems)
	})
	registry.Status.Store(0)
	testenv.Eventually(t, func() error {
		problems := fmt.Sprint(j.status().Services)
		return testenv.Unless(!strings.Contains(problems, "false"), "%s", problems)
	})
	expectText(t, j.rowsOf("avro-hourly"), want)
	if lines := strings.Count(want, "\n"); lines != 1+3*3 {
		t.Errorf("the twin has %d lines", lines)
	}

	undated := registry.Avro(`{"type":"record","name":"Undated","fields":[{"name":"amount","type":"int"}]}`)(map[string]any{"amount": 5})
	j.kafka().Produce(stream.Record{Topic: j.prefix + "avro", Key: key(map[string]any{"id": 1}), Value: undated}, stream.Record{Topic: j.prefix + "avro", Value: []byte("\x00\x00\x00\x01\x00?")})
	expectText(t, j.rowsOf("avro-hourly"), want)
	expectContains(t, j.run("set-aside", "--name", j.prefix+"avro-hourly", "--records"), `at is missing`, `{"amount":5}`, `{"id":1}`, "schema 256, which the Schema Registry")
	expectContains(t, strings.Join(strings.Fields(j.inspect(0, "sample", "avro").Stdout.String()), " "), "$key.id number 601", "at time 600", "tags list 300")
	j.inspect(0, "check")
	for _, role := range j.roles {
		if strings.Contains(j.processes[role].Stderr.String(), "hunter2") {
			t.Errorf("the log of %s has the password", role)
		}
	}

	j.settings = withoutRegistry
	expectContains(t, j.inspect(0, "sample", "avro").Stderr.String(), "--schema-registry")
	j.stop()
	repair := j.inspect(1, "replay", "--apply")
	expectContains(t, repair.Stdout.String()+repair.Stderr.String(), "--schema-registry")
	expectContains(t, j.spawn(j.roles[0]).expectExit(1).Stderr.String(), "name the registry with --schema-registry")
}

func TestAJoinReadsFramedRecordsAndDebeziumsChanges(t *testing.T) {
	registry := registrytest.New(t)
	key, order := registry.Avro(avroKey), registry.Avro(`{"type":"record","name":"Order","fields":[{"name":"customer","type":"long"}]}`)
	envelope := registry.Avro(`{"type":"record","name":"Envelope","fields":[{"name":"op","type":"string"},{"name":"after","type":["null",
		{"type":"record","name":"Value","fields":[{"name":"name","type":"string"},{"name":"born","type":{"type":"int","connect.name":"io.debezium.time.Date"}}]}]}]}`)
	withJoiner(t, func(_ *testing.T, j *joins) {
		j.runJoins(
			j.ownJoin("rich", "key: customer", "debezium: true", "kind: stream-table; type: left; out: {topic: @rich, format: json}"),
			j.ownJoin("raw", "", "", "kind: stream-table"))
		placed := func(id int, at time.Duration) stream.Record {
			return j.record("rich-l", "", string(order(map[string]any{"customer": id})), at*time.Second)
		}
		changed := func(op string, after any, at time.Duration) stream.Record {
			return j.record("rich-r", string(key(map[string]any{"id": 7})), string(envelope(map[string]any{"op": op, "after": after})), at*time.Second)
		}
		j.send("rich", changed("c", map[string]any{"name": "Ani", "born": 1}, 1), placed(7, 2), changed("d", nil, 3), placed(7, 4),
			j.record("rich-r", `{"id":8}`, `{"before":null,"after":{"name":"Budi"},"op":"r"}`, 5*time.Second), placed(8, 6),
			changed("t", nil, 7), changed("u", map[string]any{"name": "__debezium_unavailable_value", "born": 1}, 8), j.record("rich-r", "9", `{"name":"flat"}`, 9*time.Second))
		j.expectJoined("rich", `7 {"left":{"customer":7},"right":{"name":"Ani","born":"1970-01-02"}}`, `7 {"left":{"customer":7},"right":null}`,
			`8 {"left":{"customer":8},"right":{"name":"Budi"}}`)
		j.expectSetAside("rich", "truncated", "REPLICA IDENTITY FULL", "leave debezium out")

		const binary = "\x00\x00\x00\x09\x01\x02\x03\x04"
		j.send("raw", j.record("raw-r", binary, binary, 0), j.record("raw-l", binary, "x", time.Second))
		j.expectJoined("raw", binary+" x|"+binary)
	}, "REKAP_SCHEMA_REGISTRY="+registry.URL)
}

func TestWhatConfluentsSerializersWriteBecomesRows(t *testing.T) {
	python, registry := testenv.Python(t), registrytest.New(t)
	serialize := exec.Command(python, testenv.Path("test/peers/serialize.py"), registry.URL)
	serialize.Stderr = t.Output()
	output, err := serialize.Output()
	testenv.Must(t, err)
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	if len(lines) != 3 {
		t.Fatalf("it printed %q", output)
	}
	converters := map[string]string{"avro": "avro.AvroConverter", "protobuf": "protobuf.ProtobufConverter", "json_schema": "json.JsonSchemaConverter"}
	inBothDatabases(t, func(t *testing.T, s *tableSink) {
		for _, line := range lines {
			parts := strings.Fields(line)
			key, _ := hex.DecodeString(parts[1])
			value, _ := hex.DecodeString(parts[2])
			settings := `"insert.mode": "upsert", "pk.mode": "record_key", "auto.create": true, "transforms": "f", "transforms.f.type": "org.apache.kafka.connect.transforms.Flatten$Value"`
			for _, part := range []string{"key", "value"} {
				settings += fmt.Sprintf(`, "%s.converter": "io.confluent.connect.%s", "%[1]s.converter.schema.registry.url": %[3]q`, part, converters[parts[0]], registry.URL)
			}
			if causes := s.write(parts[0], settings, string(key)+"→"+string(value)); len(causes) > 0 {
				t.Fatal(parts[0], causes)
			}
			expectText(t, s.rows(`SELECT CAST(id AS TEXT), CAST(day AS TEXT), "place.city", CAST(tags AS TEXT) FROM `+parts[0]+
				` WHERE amount = -12.5 AND note IS NULL AND at IN ('2020-01-01T08:05:00.123456Z', '2020-01-01T08:05:00.123456+00:00')`), `7 2020-01-02 médan ["a"]`)
			if s.postgres {
				expectText(t, s.rows(`SELECT concat_ws(',', pg_typeof(id), pg_typeof(at), pg_typeof(day), pg_typeof(amount), pg_typeof(tags), pg_typeof(note)) FROM `+parts[0]),
					"bigint,timestamp with time zone,date,numeric,jsonb,text")
			}
		}
	})
}
