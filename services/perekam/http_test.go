package perekam

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/servertest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

const envelope = `{"event_id":"e","occurred_at":"2020-01-01T08:05:00Z","data":{"id_perangkat":"a","suhu_c":24.5}}`

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, text)
	testenv.Must(t, errors.Join(err, w.Close()))
	return packed.String()
}

func TestPostingEvents(t *testing.T) {
	t.Parallel()
	cluster, topic := kafkatest.Connect(t, kafkatest.Kafka(t)), testenv.Name()
	service, err := New(Config{
		Kafka: cluster.Cluster, Events: kafka.TopicSpec{Name: topic, Partitions: 1}, Valid: event.DefaultRange(),
		QueueBytes: 1 << 20, DeliveryTimeout: testenv.Timeout, Log: testenv.Log(t),
	})
	testenv.Must(t, err)
	web, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	servertest.ServeWithHTTP(t, web, service)

	pretty, two := strings.ReplaceAll(envelope, ",", ",\n  "), envelope+"\n"+envelope
	verdicts, stored := regexp.MustCompile(`"(?:outcome":"OUTCOME_|reason":")([A-Z_]+)"`), 0
	for _, c := range []struct{ name, query, header, body, want string }{
		{name: "held back", query: "?held_back=true", body: envelope, want: "200 STORED"},
		{name: "one", body: "\ufeff" + pretty + "\r\n", want: "200 STORED"},
		{name: "array", body: "[" + pretty + ",1," + envelope + "]\n", want: "422 STORED REFUSED STORED"},
		{name: "empty array", body: "[]", want: "200"},
		{name: "lines", body: envelope + "\r\n\n" + envelope[:30] + "\n" + envelope, want: "422 STORED REFUSED STORED"},
		{name: "run of objects", body: pretty + pretty, want: "200 STORED STORED"},
		{name: "not UTF-8", body: strings.Replace(envelope, `"a"`, "\"\xff\"", 1), want: "422 REFUSED"},
		{name: "gzip", header: "Content-Encoding: gzip", body: gzipped(t, two), want: "200 STORED STORED"},
		{name: "unannounced gzip", body: gzipped(t, two), want: "200 STORED STORED"},
		{name: "cut gzip", body: gzipped(t, two)[:60], want: "400 INVALID_FIELD"},
		{name: "cut array", body: "[" + envelope, want: "400 INVALID_FIELD"},
		{name: "two arrays", body: "[]\n[" + envelope + "]", want: "400 INVALID_FIELD"},
		{name: "empty", want: "400 INVALID_FIELD"},
		{name: "other encoding", header: "Content-Encoding: br", body: envelope, want: "400 INVALID_FIELD"},
		{name: "misspelt mark", query: "?heldback=true", body: envelope, want: "400 INVALID_FIELD"},
		{name: "too large", body: envelope + strings.Repeat(" ", server.MaxRequestBytes), want: "413 BODY_TOO_LARGE"},
		{name: "too large unpacked", body: gzipped(t, envelope+strings.Repeat(" ", server.MaxRequestBytes)), want: "413 BODY_TOO_LARGE"},
		{name: "too many", body: strings.Repeat("{}\n", server.MaxRequestItems+1), want: "413 BODY_TOO_LARGE"},
	} {
		request, err := http.NewRequest(http.MethodPost, "http://"+web.Addr().String()+"/v1/events"+c.query, strings.NewReader(c.body))
		testenv.Must(t, err)
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			request.Header.Set(name, value)
		}
		answer, err := http.DefaultClient.Do(request)
		testenv.Must(t, err)
		body, err := io.ReadAll(answer.Body)
		testenv.Must(t, errors.Join(err, answer.Body.Close()))
		got := fmt.Sprint(answer.StatusCode)
		for _, match := range verdicts.FindAllStringSubmatch(string(body), -1) {
			got += " " + match[1]
		}
		if stored += strings.Count(c.want, "STORED"); got != c.want {
			t.Errorf("%s: got %s, want %s: %.300s", c.name, got, c.want, body)
		}
	}
	records := cluster.ReadAll(topic)
	if len(records) != stored {
		t.Errorf("the topic has %d events, want %d", len(records), stored)
	}
	for i, record := range records {
		if _, heldBack := record.Header(stream.HeaderHeldBack); heldBack != (i == 0) {
			t.Errorf("event %d: held back is %t", i, heldBack)
		}
	}
}
