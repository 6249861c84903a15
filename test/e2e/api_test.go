package e2e

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func expectCode(t *testing.T, err error, code codes.Code, text string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v, want %s with %q", err, code, text)
	}
}

func brief(summaries ...*rekapv1.Summary) string {
	var parts []string
	for _, s := range summaries {
		parts = append(parts, fmt.Sprintf("%s@%02d=%d", s.GetDeviceId(), s.GetWindowStart().AsTime().Hour(), s.GetCount()))
	}
	return strings.Join(parts, " ")
}

// The commands and their answers are the README's own.
func TestGrpcurlNeedsNoProtoFiles(t *testing.T) {
	testenv.Program(t, "grpcurl")
	inBothModes(t, func(t *testing.T, s *system) {
		readme := strings.ReplaceAll(readFile(t, testenv.Path("README.md")), "\\\n", "")
		commands := regexp.MustCompile(`(?m)^\$ grpcurl -plaintext\s+(?:-d '([^']+)'\s+)?localhost:7070 (\S+)\n((?:[^$\x60].*\n)*)`).FindAllStringSubmatch(readme, -1)
		var transcript string
		for _, command := range commands {
			args, service := []string{"-plaintext"}, "perekam"
			if command[1] != "" {
				args = append(args, "-d", command[1])
			}
			if strings.Contains(command[2], "SummaryService") {
				service = "perekap"
				s.drain()
			}
			answer := tool(t, "", "grpcurl", append(args, s.addressOf(service), command[2])...)
			if transcript += answer; command[2] != "list" || s.addresses["up"] != "" { // a service alone lists less
				expectText(t, answer, command[3])
			}
		}
		expectContains(t, transcript, "grpc.health.v1.Health\n", "rekap.v1.IngestService\n", "rekap.v1.StatusService\n",
			`"status": "SERVING"`, `"outcome": "OUTCOME_STORED"`, `"windowStart": "2026-11-07T10:00:00Z"`, `"meanC": 4.5`)
		expectContains(t, tool(t, "", "grpcurl", "-plaintext", s.addressOf("sink"), "describe", "rekap.v1.ListSummariesRequest"),
			"// At most 1,000 devices; none means all.")
	})
}

func TestEachEventGetsItsResult(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		at, c := timestamppb.New(reading("", "", "08:00", 0).OccurredAt), s.client()
		const envelope = `{"event_id":"x", "occurred_at":"2020-01-01T08:00:00Z","data":{"id_perangkat":"a","suhu_c":2.675,"rh":40}}`
		events := []*rekapv1.Event{
			{EventId: "1", OccurredAt: at, DeviceId: "a", TemperatureC: new(0.0)},
			{OccurredAt: at, DeviceId: "a", TemperatureC: new(1.0)},
			{EventId: "2", DeviceId: "a", TemperatureC: new(1.0)},
			{EventId: "2", OccurredAt: &timestamppb.Timestamp{Seconds: 1.7e12}, DeviceId: "a", TemperatureC: new(1.0)},
			{EventId: "2", OccurredAt: at, DeviceId: "a\x00", TemperatureC: new(1.0)},
			{EventId: "2", OccurredAt: at, DeviceId: "a"},
			{EventId: "2", OccurredAt: at, DeviceId: "a", TemperatureC: new(math.NaN())},
			{EventId: "2", OccurredAt: at, DeviceId: "a", TemperatureC: new(-300.0)},
			{Envelope: envelope},
			{Envelope: strings.Replace(envelope, "2.675", "null", 1)},
			{Envelope: envelope, DeviceId: "b"},
		}
		response, err := c.Ingest.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: events})
		testenv.Must(t, err)
		var got []string
		for _, r := range response.GetResults() {
			if got = append(got, r.GetField()); r.GetOutcome() == rekapv1.Outcome_OUTCOME_STORED {
				got[len(got)-1] = "stored"
			} else if r.GetOutcome() != rekapv1.Outcome_OUTCOME_REFUSED || r.GetReason() == "" {
				t.Error(r)
			}
		}
		expectText(t, strings.Join(got, " "),
			"stored event_id occurred_at occurred_at device_id temperature_c temperature_c temperature_c stored data.suhu_c envelope")
		if records := s.kafka().ReadAll(s.events); len(records) != 2 || records[1].Text() != envelope {
			t.Errorf("the topic holds %v", records)
		}
		_, err = c.Ingest.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: slices.Repeat(events[:1], 10_001)})
		expectCode(t, err, codes.InvalidArgument, "at most 10000")

		// On a stream, the second batch is late and the third is the same but held back.
		call, err := c.Ingest.StreamEvents(t.Context())
		testenv.Must(t, err)
		old := messages(reading("3", "a", "08:30", 0.325), reading("", "a", "08:30", 1))
		for _, request := range []*rekapv1.StreamEventsRequest{{Events: messages(reading("4", "a", "12:00", 1))}, {Events: old[:1]}, {Events: old, HeldBack: true}, {}} {
			testenv.Must(t, call.Send(request))
		}
		testenv.Must(t, call.CloseSend())
		for _, want := range []int{1, 1, 2, 0} {
			if response, err := call.Recv(); err != nil || len(response.GetResults()) != want {
				t.Fatal(response, err)
			}
		}
		if _, err := call.Recv(); !errors.Is(err, io.EOF) {
			t.Error(err)
		}
		s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,3,1.00,0.00,2.68\na,2020-01-01T12:00:00Z,1,1.00,1.00,1.00\n")
		s.expectBooks(5, 4, 0, 0, 1)
	})
}

// pages follows next_page_token to its end, and puts a bar between pages.
func pages(t *testing.T, list func(token string) (items, next string, err error)) string {
	t.Helper()
	var all []string
	for token := ""; len(all) == 0 || token != ""; {
		items, next, err := list(token)
		testenv.Must(t, err)
		all, token = append(all, items), next
	}
	return strings.Join(all, " | ")
}

func TestQueries(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.sendLive(reading("1", "a", "08:00", 1), reading("2", "a", "08:30", 2), reading("3", "a", "09:00", 3), reading("1", "B", "08:00", 1),
			reading("1", "é", "09:00", 1), reading("1", "'; --", "10:00", 1))
		s.drain()
		ctx, c := t.Context(), s.client()
		at := func(clock string, plus time.Duration) *timestamppb.Timestamp {
			return timestamppb.New(reading("", "", clock, 0).OccurredAt.Add(plus))
		}

		for want, request := range map[string]*rekapv1.GetSummaryRequest{
			"a@09=1": {DeviceId: "a"}, "a@08=2": {DeviceId: "a", WindowStart: at("08:59", 0)},
		} {
			response, err := c.Summaries.GetSummary(ctx, request)
			testenv.Must(t, err)
			expectText(t, brief(response.GetSummary()), want)
		}
		_, err := c.Summaries.GetSummary(ctx, &rekapv1.GetSummaryRequest{DeviceId: "a", WindowStart: at("07:00", 0)})
		expectCode(t, err, codes.NotFound, "HistoryService")
		_, err = c.Summaries.GetSummary(ctx, &rekapv1.GetSummaryRequest{})
		expectCode(t, err, codes.InvalidArgument, "device_id")
		expectText(t, pages(t, func(token string) (string, string, error) {
			page, err := c.Summaries.ListLatestSummaries(ctx, &rekapv1.ListLatestSummariesRequest{PageSize: 2, PageToken: token})
			return brief(page.GetSummaries()...), page.GetNextPageToken(), err
		}), "'; --@10=1 B@08=1 | a@09=1 é@09=1")

		for want, request := range map[string]*rekapv1.ListSummariesRequest{
			"B@08=1 a@08=2 a@09=1 | é@09=1 '; --@10=1": {PageSize: 3},
			"a@08=2 | a@09=1 | '; --@10=1":             {PageSize: 1, DeviceIds: []string{"a", "'; --", "none"}},
			"a@09=1 é@09=1":                            {StartTime: at("09:00", 0), EndTime: at("10:00", 0)},
			"'; --@10=1":                               {StartTime: at("09:00", 1), EndTime: at("10:00", 1)},
		} {
			expectText(t, pages(t, func(token string) (string, string, error) {
				request.PageToken = token
				page, err := c.History.ListSummaries(ctx, request)
				return brief(page.GetSummaries()...), page.GetNextPageToken(), err
			}), want)
		}
		first, err := c.History.ListSummaries(ctx, &rekapv1.ListSummariesRequest{PageSize: 1})
		testenv.Must(t, err)
		for field, request := range map[string]*rekapv1.ListSummariesRequest{
			"page_token": {PageToken: first.GetNextPageToken(), DeviceIds: []string{"a"}},
			"page_size":  {PageSize: -1},
			"end_time":   {StartTime: at("09:00", 0), EndTime: at("08:00", 0)},
			"device_ids": {DeviceIds: []string{"a\x00"}},
		} {
			_, err := c.History.ListSummaries(ctx, request)
			expectCode(t, err, codes.InvalidArgument, field)
		}
		expectText(t, pages(t, func(token string) (items, next string, err error) {
			page, err := c.History.ListDevices(ctx, &rekapv1.ListDevicesRequest{PageSize: 3, PageToken: token})
			for _, d := range page.GetDevices() {
				items += fmt.Sprintf("[%s %d-%d]", d.GetDeviceId(), d.GetFirstWindowStart().AsTime().Hour(), d.GetLastWindowStart().AsTime().Hour())
			}
			return items, page.GetNextPageToken(), err
		}), "['; -- 10-10][B 8-8][a 8-9] | [é 9-9]")
	})
}
