package transform

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

var rewrite = flag.Bool("rewrite", false, "save what Kafka's classes give now")

const (
	timeField    = `{"field":"at","type":"int64","optional":true,"name":"org.apache.kafka.connect.data.Timestamp","version":1}`
	decimalField = `{"field":"price","type":"bytes","optional":true,"name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{"scale":"2"}}`
	typedSchema  = `{"type":"struct","fields":[{"field":"id","type":"int64"},{"field":"text","type":"string","optional":true,"default":"5"},` +
		`{"field":"ratio","type":"double","optional":true},{"field":"on","type":"boolean","optional":true},` + timeField + `,` + decimalField +
		`,{"field":"place","type":"struct","optional":true,"fields":[{"field":"city","type":"string"},{"field":"zips","type":"array","optional":true,"items":{"type":"int32"}}]}]}`
	rowFields      = `"type":"struct","optional":true,"name":"db.t.Value","fields":[{"field":"id","type":"int32"},{"field":"text","type":"string","optional":true,"default":"5"}]`
	envelopeSchema = `{"type":"struct","name":"db.t.Envelope","fields":[{"field":"before",` + rowFields + `},{"field":"after",` + rowFields + `},` +
		`{"field":"source","type":"struct","fields":[{"field":"table","type":"string"},{"field":"ts_ms","type":"int64"}]},` +
		`{"field":"op","type":"string"},{"field":"ts_ms","type":"int64","optional":true}]}`
)

func wrap(schema, payload string) string {
	return `{"schema":` + schema + `,"payload":` + payload + `}`
}

func change(op, before, after string) string {
	return wrap(envelopeSchema, fmt.Sprintf(`{"before":%s,"after":%s,"source":{"table":"t","ts_ms":1},"op":%q,"ts_ms":2}`, before, after, op))
}

// records are the values for each kind of case. An empty one is a tombstone.
var records = map[string][]string{
	"rows": {
		wrap(typedSchema, `{"id":300,"text":"12","ratio":12345678.9,"on":true,"at":1794038700500,"price":"+y4=","place":{"city":"medan","zips":[1]}}`),
		wrap(typedSchema, `{"id":-1794038700123,"text":null,"ratio":null,"on":null,"at":null,"price":null,"place":null}`),
		wrap("null", `{"id":1794038700123,"text":"-7","ratio":-0.00050,"on":false,"at":86400000,"price":1e10,"place":{"city":"a","deep":{"zips":[1]},"none":{}}}`),
		wrap("null", `{"id":0,"text":"TRUE","ratio":3000000000.7,"place":null}`),
		"",
	},
	"single": {wrap(`{"type":"string"}`, `"12"`), wrap("null", "1794038700500"), wrap(`{"type":"bytes"}`, `"aGk="`), ""},
	"times": {
		wrap("null", `{"text":"2026-11-07 15:05:09.120+07:00"}`), wrap("null", `{"text":"2026-1-7 3:05:09.7Z"}`), wrap("null", `{"text":"20261107150509"}`),
		wrap("null", `{"text":"Sat, 07 Nov 26 12:05 AM +0130"}`), wrap("null", `{"text":"soon"}`),
	},
	"changes": {
		change("c", "null", `{"id":1,"text":null}`), change("u", `{"id":1,"text":"a"}`, `{"id":1,"text":"b"}`), change("d", `{"id":1,"text":"b"}`, "null"), "",
		wrap(typedSchema, `{"id":1,"text":"no change event"}`),
	},
}

// cases are the kind of records, the class, and settings. Those of the predicate start with "p.".
var cases = []string{
	"rows|Cast$Value|spec=id:int8,text:int32,ratio:int64,on:int16,price:int32",
	"rows|Cast$Value|spec=id:string,text:boolean,ratio:string,on:string,at:string,price:string",
	"rows|Cast$Value|spec=id:float64,text:float32,ratio:float32,on:float64,price:float64,at:int64",
	"rows|Cast$Value|spec=id:boolean,ratio:int32,price:boolean,missing:int8",
	"rows|Cast$Value|spec=ratio:int8,text:int64|replace.null.with.default=true",
	"rows|Cast$Value|spec=place:string",
	"rows|Cast$Key|spec=id:string",
	"single|Cast$Value|spec=int64",
	"single|Cast$Value|spec=string",
	"rows|ExtractField$Value|field=place",
	"rows|ExtractField$Value|field=missing",
	"rows|ExtractField$Value|field=text|replace.null.with.default=true",
	"rows|ExtractField$Value|field=place.`city`|field.syntax.version=V2",
	"rows|ExtractField$Key|field=id",
	"rows|ValueToKey|fields=text,id",
	"rows|ValueToKey|fields=missing",
	"single|HoistField$Value|field=line",
	"rows|ReplaceField$Value|exclude=place,on|renames=id:text,text:id",
	"rows|ReplaceField$Value|include=id,at,on|exclude=on|renames=at:time",
	"rows|ReplaceField$Key|renames=id:key_id",
	"rows|InsertField$Value|topic.field=topic!|partition.field=part?|offset.field=offset|timestamp.field=stamp|static.field=from|static.value=shop",
	"rows|Flatten$Value",
	"rows|Flatten$Value|delimiter=_|replace.null.with.default=true",
	"rows|MaskField$Value|fields=id,text,ratio,on,at,missing",
	"rows|MaskField$Value|fields=id,text,ratio|replacement=9",
	"rows|MaskField$Value|fields=place",
	"rows|MaskField$Value|fields=on|replacement=x",
	"rows|TimestampConverter$Value|field=id|target.type=Timestamp|unix.precision=microseconds",
	"rows|TimestampConverter$Value|field=id|target.type=Date",
	"rows|TimestampConverter$Value|field=id|target.type=Time",
	"rows|TimestampConverter$Value|field=at|target.type=unix|unix.precision=seconds",
	"rows|TimestampConverter$Value|field=at|target.type=string|format=EEE d MMMM yy 'at' hh:mm:ss.SSS a XXX Z z ''",
	"single|TimestampConverter$Value|target.type=string|format=yyyyMMdd'T'HH",
	"times|TimestampConverter$Value|field=text|target.type=unix|format=yyyy-MM-dd HH:mm:ss.SSSXXX",
	"times|TimestampConverter$Value|field=text|target.type=unix|format=yyyy-MM-dd",
	"times|TimestampConverter$Value|field=text|target.type=unix|format=EEE, dd MMM yy hh:mm a Z",
	"single|RegexRouter|regex=([^.]+)\\.public\\.(?<table>.*)|replacement=$1_\\$${table}$21",
	"single|RegexRouter|regex=shop|replacement=never",
	"single|RegexRouter|regex=shop\\..*?|replacement=",
	"single|RegexRouter|regex=.*|replacement=t|p.type=TopicNameMatches|p.pattern=shop.*|negate=true",
	"single|Filter|p.type=RecordIsTombstone",
	"single|Filter|p.type=HasHeaderKey|p.name=audit|negate=true",
	"single|Filter|p.type=TopicNameMatches|p.pattern=shop",
	"changes|ExtractNewRecordState",
	"changes|ExtractNewRecordState|delete.tombstone.handling.mode=drop|replace.null.with.default=true",
	"changes|ExtractNewRecordState|delete.tombstone.handling.mode=delete-to-tombstone",
	"changes|ExtractNewRecordState|delete.tombstone.handling.mode=rewrite|add.fields=op,table,source.ts_ms,ts_ms:sent",
	"changes|ExtractNewRecordState|delete.tombstone.handling.mode=rewrite-with-tombstone|add.fields=op|add.fields.prefix=|add.headers=op",
}

// trial is one case on one record, in the form that test/peers/Transforms.java reads.
type trial struct {
	name      string
	Transform map[string]string `json:"transform"`
	Predicate map[string]string `json:"predicate"`
	Topic     string            `json:"topic"`
	Key       string            `json:"key"`
	Value     string            `json:"value"`
	Headers   []string          `json:"headers"`
}

func trialsOf(text string) (trials []trial) {
	parts := strings.Split(text, "|")
	transform, predicate := map[string]string{"type": kafkaPackage + parts[1]}, map[string]string{}
	if parts[1] == "ExtractNewRecordState" {
		transform["type"] = unwrapClass
	}
	for _, pair := range parts[2:] {
		key, value, _ := strings.Cut(pair, "=")
		if key == "p.type" {
			predicate["type"], transform["predicate"] = predicatePackage+value, "p"
		} else if name, ok := strings.CutPrefix(key, "p."); ok {
			predicate[name] = value
		} else {
			transform[key] = value
		}
	}
	if !slices.Contains([]string{"Filter", "RegexRouter"}, parts[1]) {
		transform[ReplaceNull] = cmp.Or(transform[ReplaceNull], "false")
	}
	for i, value := range records[parts[0]] {
		trials = append(trials, trial{
			name: fmt.Sprintf("%s #%d", text, i), Transform: transform, Predicate: predicate, Topic: "shop.public.orders", Value: value,
			Key: wrap(`{"type":"struct","fields":[{"field":"id","type":"int32"}]}`, `{"id":7}`), Headers: []string{"other", "audit"}[:1+i%2],
		})
	}
	return trials
}

func allTrials() (trials []trial) {
	for _, text := range cases {
		trials = append(trials, trialsOf(text)...)
	}
	return trials
}

// describe gives each field's meaning and, where the input had a schema, the kind from which its column would be made.
func (c *trial) describe(topic string, parts ...serde.Value) string {
	for _, part := range parts {
		var fields []string
		add := func(path serde.FieldPath, field serde.Field) {
			isTyped := strings.HasPrefix(c.Value, `{"schema":{`)
			if at, ok := logicalTime(new(part.Member(strings.Join(path, "")))); ok && !isTyped {
				field.Kind, field.Text = serde.Integer, fmt.Sprint(at.UnixMilli())
			}
			if bits := map[bool]int{true: 32, false: 64}[isTyped && field.Kind == serde.Float32]; field.Kind.IsNumber() && (!isTyped || field.Kind >= serde.Float32) {
				f, _ := strconv.ParseFloat(field.Text, bits) // Java spells floats otherwise
				field.Text = serde.FloatValue(nil, f, bits).Text
			}
			if field.Null {
				field.Text = "null"
			}
			if isTyped && !field.Null {
				field.Text += fmt.Sprint(":", field.Kind)
			}
			fields = append(fields, strings.Join(path, "/")+"="+field.Text)
		}
		if part.Leaves(add) != nil {
			field, _ := part.Field("")
			add(nil, field)
		}
		if part.Type == nil { // Java's maps have no order
			slices.Sort(fields)
		}
		topic += " {" + strings.Join(fields, " ") + "}"
	}
	return topic
}

func decode(t *testing.T, text string) serde.Value {
	value, err := serde.Decode(nil, cmp.Or(text, "null"))
	testenv.Must(t, err)
	return value
}

func (c *trial) run(t *testing.T) string {
	config := map[string]string{"transforms": "t"}
	for key, value := range c.Transform {
		config["transforms.t."+key] = value
	}
	for key, value := range c.Predicate {
		config["predicates"], config["predicates.p."+key] = "p", value
	}
	var reader settings.Reader
	chain := Read(reader.Properties(config))
	testenv.Must(t, reader.All())
	r := &Record{Source: &stream.Record{Partition: 3, Offset: 42, TimeMs: 1794038700500}, Topic: c.Topic, Key: decode(t, c.Key), Value: decode(t, c.Value)}
	for _, name := range c.Headers {
		r.Source.Headers = append(r.Source.Headers, stream.Header{Key: name})
	}
	switch err := chain.Apply(r); {
	case errors.Is(err, ErrDropped):
		return "dropped"
	case err != nil:
		return "refused"
	case chain.Route(c.Topic) != r.Topic:
		t.Errorf("%s: the route is %s, but the record's topic %s", c.name, chain.Route(c.Topic), r.Topic)
	}
	return c.describe(r.Topic, r.Key, r.Value)
}

const answersFile = "testdata/kafka.txt"

func savedAnswers(t *testing.T) []string {
	text, err := os.ReadFile(answersFile)
	testenv.Must(t, err)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

// differences are the trials in which rekap is meant to differ, with its answer. The manual gives the reasons.
var differences = map[string]string{
	// A default replaces a null only when that is asked for, and then it does.
	"rows|Flatten$Value #1": "shop.public.orders {id=7:3} {id=-1794038700123:2 text=null ratio=null on=null at=null price=null place.city=null place.zips=null}",
	"changes|ExtractNewRecordState|delete.tombstone.handling.mode=drop|replace.null.with.default=true #0": "shop.public.orders {id=7:3} {id=1:3 text=5:1}",
	// Only JsonConverter refuses this null, which the transform has given.
	"rows|ExtractField$Value|field=place.`city`|field.syntax.version=V2 #1": "shop.public.orders {id=7:3} {=null}",
}

func TestEachTransformGivesWhatKafkasClassGave(t *testing.T) {
	answers, trials := savedAnswers(t), allTrials()
	if len(answers) != len(trials) {
		t.Fatalf("%s has %d answers for %d trials; run the next test with -rewrite", answersFile, len(answers), len(trials))
	}
	for i, c := range trials {
		want := cmp.Or(differences[c.name], answers[i])
		if c.Value == "" && strings.Contains(c.name, "MaskField") { // a tombstone has nothing to hide, and must still delete
			want = "shop.public.orders {id=7} {=null}"
		}
		if got := c.run(t); got != want {
			t.Errorf("%s\n got %s\nwant %s", c.name, got, want)
		}
	}
}

func TestKafkasClassesGiveTheSavedAnswers(t *testing.T) {
	testenv.NeedRealServers(t)
	trials := allTrials()
	var input strings.Builder
	for i := range trials {
		testenv.Must(t, json.NewEncoder(&input).Encode(&trials[i]))
	}
	classPath := kafkatest.KafkaClassPath(t) + ":" + testenv.RealServer(t, "REKAP_TEST_CONNECT_PLUGINS") + "/debezium-connector-postgres/*"
	command := exec.Command(testenv.Program(t, "java"), "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=OFF", "-cp", classPath, testenv.Path("test/peers/Transforms.java"))
	command.Stdin, command.Stderr = strings.NewReader(input.String()), t.Output()
	output, err := command.Output()
	testenv.Must(t, err)
	answers := strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
	for i, answer := range answers {
		if parts := strings.Split(answer, "\t"); len(parts) == 3 {
			answers[i] = trials[i].describe(parts[0], decode(t, parts[1]), decode(t, parts[2]))
		}
	}
	if *rewrite {
		testenv.Must(t, os.WriteFile(answersFile, []byte(strings.Join(answers, "\n")+"\n"), 0o600))
	}
	if !slices.Equal(answers, savedAnswers(t)) {
		t.Errorf("they differ from %s; run this with -rewrite, and read the changes", answersFile)
	}
}

func TestWhereKafkaWouldMisreadATime(t *testing.T) {
	micros := wrap(`{"type":"struct","fields":[{"field":"text","type":"int64","name":"io.debezium.time.MicroTimestamp"}]}`, `{"text":1794038700500999}`)
	for value, want := range map[string]string{
		micros: "text=1794038700500", wrap("null", `{"text":"2026-11-07 08:05:00.500999"}`): "text=1794038700500", wrap("null", `{"text":"2026-02-30 08:05:00.0"}`): "refused",
	} {
		c := trialsOf("times|TimestampConverter$Value|field=text|target.type=unix|format=yyyy-MM-dd HH:mm:ss.SSSSSS")[0]
		c.Value = value
		if got := c.run(t); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", value, got, want)
		}
	}
}
