package registry

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/testing/registrytest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func connect(t testing.TB, config Config) *Registry {
	r, err := New(config)
	testenv.Must(t, err)
	return r
}

func asJSON(r *Registry, framed []byte) string {
	text, err := serde.AsJSON(r, framed)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

const avroOrder = `{"type":"record","name":"Order","namespace":"shop","fields":[
	{"name":"id","type":"long"}, {"name":"note","type":["null","string"]}, {"name":"either","type":["null","int","string"]},
	{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}}, {"name":"local","type":{"type":"long","logicalType":"local-timestamp-millis"}},
	{"name":"prices","type":{"type":"array","items":{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}}},
	{"name":"took","type":{"type":"long","connect.name":"io.debezium.time.MicroDuration"}}, {"name":"odd","type":{"type":"int","logicalType":"unheard-of"}},
	{"name":"tags","type":{"type":"map","values":"float"}}, {"name":"raw","type":{"type":"fixed","name":"Two","size":2}},
	{"name":"state","type":{"type":"enum","name":"State","symbols":["NEW","PAID"]}},
	{"name":"chain","type":["null",{"type":"record","name":"Link","fields":[{"name":"on","type":"boolean"},{"name":"next","type":["null","Link"]}]}]}]}`

const protoOrder = `syntax = "proto3"; package shop;
	import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto"; import "google/protobuf/wrappers.proto";
	import "confluent/type/decimal.proto"; import "google/type/date.proto"; import "place.proto";
	message Other {}
	message Outer { message Order {
		uint64 id = 1; google.protobuf.Timestamp at = 2; repeated confluent.type.Decimal prices = 3; google.protobuf.Duration took = 4;
		google.protobuf.Int32Value boxed = 5; optional string note = 6; int32 zero = 7; Place place = 8; google.type.Date day = 9;
		oneof pay { string card = 10; string cash = 11; } map<int32, bool> flags = 12; Order next = 13;
	} }`

// message takes pairs of a field's number and a uint64 or a string.
func message(pairs ...any) string {
	var wire []byte
	for pair := range slices.Chunk(pairs, 2) {
		number := protowire.Number(pair[0].(int))
		if text, ok := pair[1].(string); ok {
			wire = protowire.AppendString(protowire.AppendTag(wire, number, protowire.BytesType), text)
		} else {
			wire = protowire.AppendVarint(protowire.AppendTag(wire, number, protowire.VarintType), pair[1].(uint64))
		}
	}
	return string(wire)
}

const jsonOrder = `{"type":"object","properties":{"id":{"type":"integer"},"place":{"$ref":"place.json"},"next":{"$ref":"#"},
	"at":{"oneOf":[{"type":"null"},{"type":"integer","title":"org.apache.kafka.connect.data.Timestamp","connect.type":"int64"}]},
	"days":{"type":"array","items":{"$ref":"#/definitions/day"}}},
	"definitions":{"day":{"type":"integer","title":"io.debezium.time.Date","connect.type":"int32"}}}`

type sample struct {
	framed []byte
	want   string
}

func samples(server *registrytest.Registry) []sample {
	huge, _ := new(big.Rat).SetString("-1234567890123456789012345.67")
	server.Register(sr.TypeProtobuf, "place.proto", `syntax = "proto3"; package shop; message Place { string city = 1; }`)
	server.Register(sr.TypeJSON, "place.json", `{"type":"object","properties":{"city":{"type":"string"},"zip":{"type":["null","string"]}}}`)
	server.Register(sr.TypeAvro, "geo.Place", `{"type":"record","name":"Place","namespace":"geo","fields":[{"name":"city","type":"string"}]}`)
	return []sample{{
		server.Avro(avroOrder)(map[string]any{
			"id": -7, "note": nil, "either": "x", "at": time.UnixMicro(1790000000123456), "local": int64(-1), "prices": []any{big.NewRat(25, 2), huge},
			"took": 90_500_000, "odd": 3, "tags": map[string]any{"a": float32(0.1)}, "raw": []byte("hi"), "state": "PAID",
			"chain": map[string]any{"on": true, "next": map[string]any{"on": false, "next": nil}},
		}),
		`{"id":-7,"note":null,"either":"x","at":"2026-09-21T14:13:20.123456Z","local":"1969-12-31T23:59:59.999","prices":[12.50,-1234567890123456789012345.67],` +
			`"took":"PT1M30.5S","odd":3,"tags":{"a":0.1},"raw":"aGk=","state":"PAID","chain":{"on":true,"next":{"on":false,"next":null}}}`,
	}, {
		append(server.Register(sr.TypeAvro, "referring", `{"type":"record","name":"R","fields":[{"name":"id","type":"int"},{"name":"place","type":"geo.Place"}]}`, "geo.Place"), "\x0e\x0amedan"...),
		`{"id":7,"place":{"city":"medan"}}`,
	}, {
		append(server.Register(sr.TypeProtobuf, "proto", protoOrder, "place.proto"), "\x04\x02\x00"+message(
			1, uint64(1<<63), 2, message(1, uint64(1790000000), 2, uint64(5)), 3, message(1, "\x04\xe2", 3, uint64(2)), 4, message(1, uint64(3600)), 5, "",
			8, message(1, "medan"), 9, message(1, uint64(2026), 2, uint64(11), 3, uint64(7)), 10, "visa", 11, "coins", 12, message(1, uint64(2), 2, uint64(1)), 99, "unknown")...),
		`{"id":9223372036854775808,"at":"2026-09-21T14:13:20.000000005Z","prices":[12.50],"took":"PT1H","boxed":0,"note":null,"zero":0,` +
			`"place":{"city":"medan"},"day":"2026-11-07","card":null,"cash":"coins","flags":{"2":true},"next":null}`,
	}, {
		append(server.Register(sr.TypeJSON, "json", jsonOrder, "place.json"), `{"more":[1.50],"id":7,"at":1500,"days":[1],"place":{"city":"medan"}}`...),
		`{"id":7,"place":{"city":"medan","zip":null},"next":null,"at":"1970-01-01T00:00:01.5Z","days":["1970-01-02"],"more":[1.50]}`,
	}}
}

func TestEachFormatArrivesAsWhatItMeans(t *testing.T) {
	server := registrytest.New(t)
	r := connect(t, Config{URLs: server.URL})
	all := samples(server)
	for range 2 {
		for _, s := range all {
			if got := asJSON(r, s.framed); got != s.want {
				t.Errorf("got  %s\nwant %s", got, s.want)
			}
		}
	}
	if requests := server.Requests.Load(); requests != 7 {
		t.Errorf("4 schemas with 3 references took %d requests", requests)
	}
}

var pickedPaths = []serde.FieldPath{{"id"}, {"at"}, {"place", "city"}, {"prices", "0"}, {"chain", "next", "on"}, {"card"}, {"none"}}

// pickAsWhole fails if decoding only some fields gives other ones than decoding all.
func pickAsWhole(r *Registry, framed []byte) error {
	picked := make([]serde.Field, len(pickedPaths))
	pickErr := serde.NewPicker(r, pickedPaths).Pick(string(framed), picked)
	whole, err := serde.Decode(r, string(framed))
	if err != nil || whole.Shape != serde.ObjectShape {
		return nil //nolint:nilerr // what is skipped need not be valid
	}
	for i, path := range pickedPaths {
		want, err := whole.At(path, "")
		if err != nil {
			return testenv.Unless(pickErr != nil, "%s was picked, though it %v", path, err)
		}
		if pickErr == nil && picked[i] != want {
			return fmt.Errorf("%s is %+v, want %+v", path, picked[i], want)
		}
	}
	return pickErr
}

func TestAnInstantIsReadAlikeWithoutItsText(t *testing.T) {
	server := registrytest.New(t)
	r, times := connect(t, Config{URLs: server.URL}), serde.NewTimeReader("in", "", nil)
	for logical, inSecond := range map[string]int64{"timestamp-millis": 1e3, "timestamp-micros": 1e6, "timestamp-nanos": 1e9} {
		frame := server.Register(sr.TypeAvro, testenv.Name(), `{"type":"record","name":"R","fields":[{"name":"at","type":{"type":"long","logicalType":"`+logical+`"}}]}`)
		picker, fields := serde.NewPicker(r, []serde.FieldPath{{"at"}}), make([]serde.Field, 1)
		picker.OnlyAsTime(0)
		for _, seconds := range []int64{-86_400, 0, 631_151_999, 631_152_000, 1_798_000_000, 4_102_444_799, 4_102_444_800} {
			testenv.Must(t, picker.Pick(string(binary.AppendVarint(slices.Clip(frame), seconds*inSecond+7)), fields))
			got, _, err := times.Read(fields[0])
			if want := time.Unix(seconds, 7*(1e9/inSecond)); err != nil || !got.Equal(want) {
				t.Errorf("%s: got %s, %v; want %s", logical, got, err, want)
			}
		}
	}
}

func TestDamagedRecordsAreJudgedAlikeWhateverIsPicked(t *testing.T) {
	server := registrytest.New(t)
	r, random := connect(t, Config{URLs: server.URL}), rand.New(rand.NewPCG(1, 2))
	for _, s := range samples(server) {
		testenv.Must(t, pickAsWhole(r, s.framed))
		for range 3000 {
			framed, at := slices.Clone(s.framed), 5+random.IntN(len(s.framed)-5)
			framed = slices.Replace(framed, at, at+random.IntN(2), []byte{byte(random.IntN(256))}[:random.IntN(2)]...)
			asJSON(r, framed)
			if err := pickAsWhole(r, framed); err != nil {
				t.Fatalf("%q: %v", framed, err)
			}
		}
	}
}

func FuzzFraming(f *testing.F) {
	server := registrytest.New(f)
	r, all := connect(f, Config{URLs: server.URL}), samples(server)
	for i, s := range all {
		f.Add(uint(i), s.framed[5:])
	}
	f.Fuzz(func(t *testing.T, i uint, payload []byte) {
		framed := slices.Concat(all[i%uint(len(all))].framed[:5], payload)
		asJSON(r, framed)
		testenv.Must(t, pickAsWhole(r, framed))
	})
}

func TestARecordThatClaimsTooMuchIsRefused(t *testing.T) {
	server := registrytest.New(t)
	r, huge := connect(t, Config{URLs: server.URL}), string(binary.AppendVarint(nil, 1<<60))
	nested := ""
	for range 500 {
		nested = message(1, nested)
	}
	for _, c := range []struct {
		kind                  sr.SchemaType
		schema, payload, want string
	}{
		{sr.TypeAvro, `"string"`, huge + "a", "claims a length"},
		{sr.TypeAvro, `{"type":"array","items":"null"}`, huge, "over 250000"},
		{sr.TypeAvro, `{"type":"array","items":"null"}`, strings.Repeat(string(binary.AppendVarint(nil, 200_000)), 100_000), "over 250000"},
		{sr.TypeAvro, `{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}`, strings.Repeat("\x02", 1<<20), "nested over 100"},
		{sr.TypeAvro, `"int"`, "\x02\x02", "1 bytes after"},
		{sr.TypeAvro, `{"type":"bytes","logicalType":"big-decimal"}`, "\x02\x01" + huge, "is not the avro.big-decimal"},
		{sr.TypeProtobuf, `syntax = "proto3"; message M { M next = 1; }`, "\x00" + nested, "recursion"},
		{sr.TypeProtobuf, `syntax = "proto3"; message M { M next = 1; }`, "\x00\x0a" + huge, "claims a length"},
		{sr.TypeProtobuf, `syntax = "proto3"; message M { M next = 1; }`, huge, "name no message"},
		{sr.TypeProtobuf, `syntax = "proto3"; import "gone.proto";`, "\x00", "without a reference"},
		{sr.TypeJSON, `{"$ref":"#"}`, strings.Repeat(`{"a":`, 1<<20), "nested over 100"},
	} {
		if got := asJSON(r, append(server.Register(c.kind, testenv.Name(), c.schema), c.payload...)); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %.200s, want %s", c.schema, got, c.want)
		}
	}
}

func TestOnlyAnUnknownSchemaIsTheRecordsFault(t *testing.T) {
	server := registrytest.New(t)
	seven := server.Avro(`"int"`)(7)
	for _, status := range []int32{http.StatusInternalServerError, http.StatusNotFound, http.StatusForbidden, http.StatusOK} {
		server.Status.Store(status)
		if _, err := serde.AsJSON(connect(t, Config{URLs: server.URL}), seven); serde.AsOutage(err) == nil {
			t.Errorf("HTTP %d gives %v", status, err)
		}
	}
	r := connect(t, Config{URLs: "http://" + testenv.FreeAddress(t) + "," + server.URL})
	asJSON(r, seven)
	server.Status.Store(0)
	testenv.Eventually(t, func() error { return testenv.Unless(asJSON(r, seven) == "7", "it still fails") })
	if _, err := serde.AsJSON(r, []byte("\x00\x00\x00\x01\x00")); err == nil || serde.AsOutage(err) != nil {
		t.Errorf("an unknown schema gives %v", err)
	}
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	authority := testenv.NewAuthority(t)
	client := authority.Issue()
	read := func(path string) string {
		text, err := os.ReadFile(path)
		testenv.Must(t, err)
		return string(text)
	}
	basic := base64.StdEncoding.EncodeToString([]byte("me:hunter2/"))
	for authorization, config := range map[string]Config{"Basic " + basic: {URLs: "https://me:hunter2%2F@"}, "Bearer hunter2": {URLs: "https://", Token: "hunter2"}} {
		server := registrytest.Unstarted(t)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{authority.Issue().Certificate}, ClientCAs: authority.Pool(), ClientAuth: tls.RequireAndVerifyClientCert}
		server.Authorization = authorization
		server.StartTLS()
		seven := server.Avro(`"int"`)(7)
		config.URLs += server.Listener.Addr().String()
		untrusting := asJSON(connect(t, config), seven)
		config.Authority, config.Certificate, config.Key = read(authority.CertFile), read(client.CertFile), read(client.KeyFile)
		admitted := asJSON(connect(t, config), seven)
		config.URLs, config.Token = "https://"+server.Listener.Addr().String(), "hunter2x"
		refused := asJSON(connect(t, config), seven)
		if admitted != "7" || !strings.Contains(untrusting, "certificate") || !strings.Contains(refused, "HTTP 401") || strings.Contains(untrusting+refused, "hunter2") {
			t.Errorf("%s: %q, %q, %q", authorization, admitted, untrusting, refused)
		}
	}
	for _, urls := range []string{"registry:8081", "http://me:hunter2/x@registry", "http://me:hunter2#x@registry", "http://me:hunter2,x@registry"} {
		if _, err := New(Config{URLs: urls}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", urls, err)
		}
	}
}

func TestTheCacheIsBoundedInBytes(t *testing.T) {
	server := registrytest.New(t)
	r := connect(t, Config{URLs: server.URL})
	var frames [][]byte
	for i := range 4 {
		frames = append(frames, append(server.Register(sr.TypeJSON, testenv.Name(), fmt.Sprintf(`{"title":"%d%s"}`, i, strings.Repeat("x", cacheBytes/3-1000))), '1'))
		asJSON(r, frames[i])
	}
	asJSON(r, frames[1])
	asJSON(r, frames[0])
	if requests := server.Requests.Load(); requests != 5 {
		t.Errorf("%d requests, want one for each schema and one more for the oldest", requests)
	}
}
