//go:build !race

// The race detector's own memory would not fit under the cap.

package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// limited is a `rekap up` under a memory cap.
type limited struct {
	*system
	api *client.Client
	web string
}

const (
	// The peak resident size must stay under this, as in a container of that size.
	residentCapBytes = 512 << 20
	// The kernel stops the process when it has mapped this much more. That counts each thread's untouched stack too.
	mappedCapBytes = 2 << 30
)

func capMappedMemory(p *process) {
	most := uint64(memoryOf(p, "VmData") + mappedCapBytes)
	testenv.Must(p.t, unix.Prlimit(p.Command.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: most, Max: most}, nil))
}

// The figures are those of docs/reference/limits.md, and are written out so that a change of one is noticed.
func TestJustBelowAndJustPastEachLimit(t *testing.T) {
	t.Parallel()
	l := &limited{system: newEmbedded(t).start("up")}
	up := l.processes["up"]
	l.api, l.web = l.client(), up.AwaitLog(`msg=listening .*http=(\S+)`)
	capMappedMemory(up)

	l.tryConnections() // first, while no other client is connected
	l.tryEvents()
	l.tryBatches()
	l.tryLines()
	l.tryPages()
	l.tryWatchers()
	peak := memoryOf(up, "VmHWM")
	if t.Logf("peak resident size: %d MiB", peak>>20); peak > residentCapBytes {
		t.Error("that is over the cap")
	}
	up.stop()
}

func memoryOf(p *process, field string) int64 {
	_, rest, _ := strings.Cut(readFile(p.t, fmt.Sprintf("/proc/%d/status", p.Command.Process.Pid)), field+":")
	var kiB int64
	_, err := fmt.Sscan(rest, &kiB)
	testenv.Must(p.t, err)
	return kiB << 10
}

func envelopeWith(id, extra string) string {
	return fmt.Sprintf(`{"event_id":%q,"occurred_at":"2020-01-01T00:00:00Z","data":{"id_perangkat":"d","suhu_c":1},"extra":%s}`, id, extra)
}

func envelopeOfSize(id string, size int) string {
	return envelopeWith(id, `"`+strings.Repeat("x", size-len(envelopeWith(id, `""`)))+`"`)
}

func envelopeOfDepth(id string, depth int) string {
	return envelopeWith(id, strings.Repeat("[", depth-1)+strings.Repeat("]", depth-1))
}

func (l *limited) post(body io.Reader) (answer string, _ error) {
	request, err := http.NewRequestWithContext(l.t.Context(), http.MethodPost, "http://"+l.web+"/v1/events", body)
	if err != nil {
		return "", err
	}
	request.Close = true
	response, err := (&http.Client{Timeout: testenv.Timeout}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 1000))
	return fmt.Sprintf("HTTP %d %s", response.StatusCode, text), err
}

func (l *limited) expectAnswer(body string, parts ...string) {
	l.t.Helper()
	answer, err := l.post(strings.NewReader(body))
	testenv.Must(l.t, err)
	expectContains(l.t, answer, parts...)
}

func (l *limited) expectRefusal(err error, code codes.Code, text string) {
	l.t.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), text) {
		l.t.Errorf("got %v, want %s with %q", err, code, text)
	}
}

func (l *limited) tryEvents() {
	l.expectAnswer(envelopeOfSize("large", 512<<10), "HTTP 200")
	l.expectAnswer(envelopeOfSize("too large", 512<<10+1), "HTTP 422", "has 524289 bytes; the limit is 524288")
	l.expectAnswer(envelopeWith(strings.Repeat("i", 256), "0"), "HTTP 200")
	l.expectAnswer(envelopeWith(strings.Repeat("i", 257), "0"), "HTTP 422", "event_id", "256")
	l.expectAnswer(envelopeOfDepth("deep", 10_000), "HTTP 200")
	l.expectAnswer(envelopeOfDepth("too deep", 10_001), "HTTP 422", "more than 10000 levels deep")
	l.expectAnswer(strings.Repeat("[", 4<<20), "HTTP 400", "max depth")
	l.drain()
	l.expectBooks(4, 4, 0, 0, 0) // with the event of tryConnections
}

// hourly has a window for each event.
func hourly(count int) []*rekapv1.Event {
	events := make([]event.Event, count)
	for n := range events {
		events[n] = event.Event{ID: "e", Device: "hourly", OccurredAt: time.Unix(1_500_000_000+int64(n)*3600, 0)}
	}
	return messages(events...)
}

func (l *limited) tryBatches() {
	record := func(events []*rekapv1.Event) error {
		_, err := l.api.Ingest.RecordEvents(l.t.Context(), &rekapv1.RecordEventsRequest{Events: events})
		return err
	}
	testenv.Must(l.t, record(hourly(10_000)))
	l.expectRefusal(record(hourly(10_001)), codes.InvalidArgument, "at most 10000")
	testenv.Must(l.t, record([]*rekapv1.Event{{Envelope: strings.Repeat("x", 4<<20-10)}}))
	l.expectRefusal(record([]*rekapv1.Event{{Envelope: strings.Repeat("x", 4<<20-9)}}), codes.InvalidArgument, "4 MiB")
	packs := grpc.UseCompressor("gzip")
	_, err := l.api.Ingest.RecordEvents(l.t.Context(), &rekapv1.RecordEventsRequest{Events: hourly(10_000)}, packs)
	testenv.Must(l.t, err)
	_, err = l.api.Ingest.RecordEvents(l.t.Context(), &rekapv1.RecordEventsRequest{Events: []*rekapv1.Event{{Envelope: strings.Repeat("x", 64<<20)}}}, packs)
	l.expectRefusal(err, codes.InvalidArgument, "4 MiB")
	// Each reason quotes and escapes its time, so that all of them would be more than a client takes.
	testenv.Must(l.t, record(slices.Repeat([]*rekapv1.Event{{
		Envelope: `{"event_id":"e","occurred_at":"` + strings.Repeat("\u0080", 150) + `","data":{"id_perangkat":"d","suhu_c":1}}`,
	}}, 10_000)))

	line := envelopeWith("again", "0") + "\n"
	l.expectAnswer(strings.Repeat(line, 10_000), "HTTP 200")
	l.expectAnswer(strings.Repeat(line, 10_001), "HTTP 413", "10000 events")
	full := strings.Repeat(envelopeOfSize("full", 512<<10-1)+"\n", 8)
	l.expectAnswer(full, "HTTP 200")
	l.expectAnswer(packed(full+"\n", 1), "HTTP 413", "4 MiB")

	// Each of these would unpack to twice the cap.
	bomb := packed(strings.Repeat(" ", 1<<20), 2*residentCapBytes>>20)
	var senders errgroup.Group
	for range 32 {
		senders.Go(func() error {
			answer, err := l.post(strings.NewReader(bomb))
			return testenv.Unless(strings.HasPrefix(answer, "HTTP 413") || strings.HasPrefix(answer, "HTTP 429"), "a bomb got %q, %v", answer, err)
		})
	}
	testenv.Must(l.t, senders.Wait())
}

// packed is gzip of the text, some times over.
func packed(text string, times int) string {
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	_, _ = io.WriteString(w, text) // a buffer takes everything
	_ = w.Close()
	return strings.Repeat(member.String(), times)
}

func (l *limited) tryLines() {
	spawn(l.t, envelopeOfSize("line", 512<<10)+"\r\n", "import", "-", l.addrSetting()).expectExit(0)
	const hugeBytes = 32 << 20
	lines := envelopeWith("first", "0") + "\n" + envelopeOfSize("long", 512<<10+1) + "\n" + strings.Repeat("x", hugeBytes) + "\n" + envelopeWith("last", "0") + "\n"
	importer := spawn(l.t, lines, "import", "-", l.addrSetting()).expectExit(1)
	if said := importer.Stderr.String(); strings.Count(said, "longer than 512 KiB") != 2 {
		l.t.Errorf("two lines are too long, but import says: %s", said)
	}
}

func (l *limited) tryPages() {
	l.drain()
	list := func(request *rekapv1.ListSummariesRequest) (int, error) {
		response, err := l.api.History.ListSummaries(l.t.Context(), request)
		return len(response.GetSummaries()), err
	}
	for size, want := range map[int32]int{0: 1000, 5000: 5000, 5001: 5000, 1<<31 - 1: 5000} {
		if got, err := list(&rekapv1.ListSummariesRequest{PageSize: size}); got != want {
			l.t.Errorf("a page size of %d gave %d, %v", size, got, err)
		}
	}
	_, err := list(&rekapv1.ListSummariesRequest{PageSize: -1})
	l.expectRefusal(err, codes.InvalidArgument, "page_size")

	var devices []string
	for n := range 1001 {
		devices = append(devices, fmt.Sprint("d", n))
	}
	_, err = list(&rekapv1.ListSummariesRequest{DeviceIds: devices[:1000]})
	testenv.Must(l.t, err)
	_, err = list(&rekapv1.ListSummariesRequest{DeviceIds: devices})
	l.expectRefusal(err, codes.InvalidArgument, "1000")
}

func (l *limited) tryWatchers() {
	ctx, leave := context.WithTimeout(l.t.Context(), 2*testenv.Timeout)
	defer leave()
	watch := func() error {
		call, err := l.api.Summaries.WatchSummaries(ctx, &rekapv1.WatchSummariesRequest{DeviceIds: []string{"d"}})
		if err == nil {
			_, err = call.Recv()
		}
		return err
	}
	var watchers errgroup.Group
	watchers.SetLimit(20)
	for range 1000 {
		watchers.Go(watch)
	}
	testenv.Must(l.t, watchers.Wait())
	l.expectRefusal(watch(), codes.ResourceExhausted, "limit of 1000 watchers")
}

// hold opens connections that say a greeting and then stay, until release is called.
func (l *limited) hold(address string, count int, greeting string) (release func()) {
	var held []net.Conn
	for range count {
		conn, err := net.Dial("tcp", address)
		testenv.Must(l.t, err)
		_, err = io.WriteString(conn, greeting)
		testenv.Must(l.t, err)
		_, err = conn.Read(make([]byte, 1)) // it has been accepted
		testenv.Must(l.t, err)
		held = append(held, conn)
	}
	return func() {
		for _, conn := range held {
			_ = conn.Close()
		}
	}
}

func (l *limited) tryConnections() {
	const limit = 4096
	const openHTTP2 = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	release := l.hold(l.addresses["up"], limit-1, openHTTP2)
	testenv.Must(l.t, l.client().Status(l.t.Context())[0].Err)
	surplus := l.client()
	l.expectRefusal(surplus.Status(l.t.Context())[0].Err, codes.ResourceExhausted, "limit of 4096 connections")
	release()
	testenv.Eventually(l.t, func() error { return surplus.Status(l.t.Context())[0].Err })

	release = l.hold(l.web, limit, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	l.expectAnswer(envelopeWith("surplus", "0"), "HTTP 503", "limit of 4096 connections")
	release()
	expectContains(l.t, l.expectChecks("availability fail", "--only", "availability", "--min-availability", "100"), "TOO_MANY_CONNECTIONS")
	testenv.Eventually(l.t, func() error {
		answer, err := l.post(strings.NewReader(envelopeWith("surplus", "0")))
		return testenv.Unless(strings.HasPrefix(answer, "HTTP 200"), "%s, %v", answer, err)
	})
}
