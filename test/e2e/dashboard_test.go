package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func TestADashboardsQuestions(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.sendHeldBack(reading("1", "a", "08:10", 2), reading("2", "a", "09:50", 9.125), reading("3", "a", "09:10", 20),
			reading("1", "b", "08:10", 10), reading("2", "b", "09:10", 11), reading("3", "b", "12:10", 12), reading("1", "c", "08:10", -3))
		s.drain()
		ask := func(args string) string {
			_, rows, _ := strings.Cut(s.run(append(strings.Fields(args), "--format", "csv")...), "\n")
			return strings.NewReplacer("2020-01-01T", "", ":00Z", "").Replace(rows)
		}
		expectText(t, ask("latest"), "a,09:00,2,14.56,9.13,20.00,09:50,9.125\nb,12:00,1,12.00,12.00,12.00,12:10,12\nc,08:00,1,-3.00,-3.00,-3.00,08:10,-3\n")
		const a, b, c = "a,08:00,3,10.37,2.00,20.00,", "b,08:00,3,11.00,10.00,12.00,", "c,08:00,1,-3.00,-3.00,-3.00,"
		expectText(t, ask("worst"), a+"\n"+b+"\n"+c+"\n")
		expectText(t, ask("worst --by mean --top 1 --from 2020-01-01 --to 2020-02-01"), b+"\n")
		expectText(t, ask("worst --by hours-out --below 0 --above 8"), b+"3\n"+a+"1\n"+c+"1\n")
		expectText(t, ask("summaries --combine --device a --device c"), ",08:00,2,-0.50,-3.00,2.00\n,09:00,2,14.56,9.13,20.00\n")
		expectText(t, ask("summaries --every 6h --tz +07:00 --device b"), "b,05:00,2,10.50,10.00,11.00\nb,11:00,1,12.00,12.00,12.00\n")
		expectContains(t, s.command("summaries", "--every", "90m").expectExit(1).Stderr.String(), "a multiple of the window")

		first, err := s.client().History.RankDevices(t.Context(), &rekapv1.RankDevicesRequest{By: rekapv1.Ranking_RANKING_MIN, PageSize: 1})
		testenv.Must(t, err)
		rest, err := s.client().History.RankDevices(t.Context(), &rekapv1.RankDevicesRequest{By: rekapv1.Ranking_RANKING_MIN, PageToken: first.GetNextPageToken()})
		testenv.Must(t, err)
		expectText(t, brief(first.GetDevices()[0].GetSummary(), rest.GetDevices()[0].GetSummary(), rest.GetDevices()[1].GetSummary()), "c@08=1 a@08=3 b@08=3")
	})
}

func TestEachReadingBehindAFigureHasItsOutcome(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.sendLive(reading("wrong", "a", "08:01", 50))
		s.run("retract", "--device", "a", "--apply")
		late := reading("late", "a", "08:30", 3)
		s.sendLive(reading("1", "a", "08:10", 1), reading("1", "a", "08:10", 1), reading("1", "a", "08:10", 2), reading("1", "other", "08:10", 1),
			reading("next", "a", "10:00", 1), late)
		own := stream.PartitionFor("a", 3)
		s.kafka().Produce(s.keyless(own, reading("cold", "a", "08:40", -300)))
		s.sendHeldBack(late, reading("1", "a", "08:10", 1))
		s.drain()
		const want = "wrong RETRACTED|1 COUNTED|1 DUPLICATE|1 SET_ASIDEconflict|late SET_ASIDElate|cold SET_ASIDEinvalid|late COUNTED|1 DUPLICATE"
		list := func(size int32) (outcomes string, missing int64) {
			request := &rekapv1.ListReadingsRequest{DeviceId: "a", StartTime: timestamppb.New(reading("", "", "08:00", 0).OccurredAt), PageSize: size}
			var found []string
			for more := true; more; more = request.GetPageToken() != "" {
				page, err := s.client().Summaries.ListReadings(t.Context(), request)
				testenv.Must(t, err)
				for _, r := range page.GetReadings() {
					found = append(found, r.GetEventId()+" "+strings.TrimPrefix(r.GetOutcome().String(), "READING_OUTCOME_")+r.GetReason())
				}
				request.PageToken, missing = page.GetNextPageToken(), page.GetMissingCount()
			}
			return strings.Join(found, "|"), missing
		}
		for _, size := range []int32{0, 3} {
			if got, missing := list(size); got != want || missing != 0 {
				t.Errorf("in pages of %d: %s, with %d missing", size, got, missing)
			}
		}
		expectContains(t, s.run("readings", "--device", "a", "--from", "2020-01-01", "--to", "2020-01-02", "--format", "csv"),
			"\nlate,2020-01-01T08:30:00Z,3,late,", "\nnext,2020-01-01T10:00:00Z,1,counted,")

		s.trim(s.events)
		if got, missing := list(0); got != "" || missing != 2 {
			t.Errorf("without the log: %q, with %d missing", got, missing)
		}
	})
}

func TestWebOffersEveryServiceAtOneAddress(t *testing.T) {
	t.Parallel()
	const admin, reader = "a-token-for-everything", "a-token-only-for-reading"
	s := newDeployed(t, "REKAP_ADMIN_TOKEN="+admin, "REKAP_READ_TOKEN="+reader).start("perekam", "perekap", "sink")
	startWeb := func(args ...string) *process {
		return spawn(t, "", append([]string{"web", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", s.addrSetting()}, args...)...).awaitReady()
	}
	web := startWeb()
	rekap(t, "import", exampleFile, "--wait", "--addr", web.address(), "--token", admin)
	expectContains(t, rekap(t, "status", "--addr", web.address(), "--token", reader), s.addresses["perekam"], s.addresses["sink"], "8 read")
	expectContains(t, spawn(t, "", "latest", "--addr", web.address()).expectExit(1).Stderr.String(), "needs the read or admin token")
	expectContains(t, spawn(t, "", "retract", "--device", "sensor-01", "--apply", "--addr", web.address(), "--token", reader).expectExit(1).Stderr.String(),
		"a read token does not allow this call")
	for path, want := range map[string]string{
		"/v1/summaries/latest": `"last_c":25.1`, "/v1/devices/worst?by=RANKING_MIN&page_size=1": `"device_id":"sensor-03"`, "/v1/retractions": `"retractions":[]`,
		"/v1/summaries?combine_devices=true&period=2h": `"count":"7"`, "/v1/readings?device_id=sensor-02&start_time=2026-11-07T08:00:00Z": "OUTCOME_COUNTED",
	} {
		expectContains(t, mustAnswer(t, http.MethodGet, web.url()+path, "", "Authorization", "Bearer "+reader), want)
	}

	c, err := client.Dial([]string{web.address()}, client.WithToken(admin))
	testenv.Must(t, err)
	defer c.Close()
	call, err := c.Ingest.StreamEvents(t.Context())
	testenv.Must(t, err)
	for n := range 2 {
		testenv.Must(t, call.Send(&rekapv1.StreamEventsRequest{Events: messages(reading(fmt.Sprint(n), "streamed", "08:00", 1))}))
		response, err := call.Recv()
		testenv.Must(t, err)
		expectContains(t, fmt.Sprint(response), "OUTCOME_STORED")
	}
	testenv.Must(t, call.CloseSend())
	if _, err := call.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ends with %v", err)
	}

	lender, err := client.Dial([]string{startWeb("--token", admin).address()})
	testenv.Must(t, err)
	defer lender.Close()
	_, err = lender.History.ListDevices(t.Context(), new(rekapv1.ListDevicesRequest))
	testenv.Must(t, err)
	_, err = lender.Summaries.Retract(t.Context(), &rekapv1.RetractRequest{DeviceIds: []string{"sensor-01"}})
	expectCode(t, err, codes.PermissionDenied, "passes on only queries")
}
