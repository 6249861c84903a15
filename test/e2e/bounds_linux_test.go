//go:build !race

package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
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

// underCaps runs a load, and holds the process to the bounds of docs/reference/limits.md. With -v it prints the peaks.
func underCaps(p *process, load func()) {
	const mostBytes, mostThreads = 400_000_000, 150
	pid, t := p.Command.Process.Pid, p.t
	capMappedMemory(p)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var counting sync.WaitGroup
	threads := 0
	counting.Go(func() {
		for ticks := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-ticks {
			tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // a process that has died fails the test below
			threads = max(threads, len(tasks))
		}
	})
	load()
	stop()
	counting.Wait()
	peak := memoryOf(p, "VmHWM")
	if t.Logf("peak: %d MB, %d threads", peak/1e6, threads); peak > mostBytes || threads > mostThreads {
		t.Error("that is over the bound")
	}
}

// sendRounds gives each device an event in each round, and lets the watchers see the rounds apart.
func (s *system) sendRounds(devices, from, to int) {
	for round := from; round < to; round++ {
		events := make([]event.Event, devices)
		for i := range events {
			events[i] = reading(fmt.Sprint(round), fmt.Sprintf("sensor-%05d", i), "08:00", float64(round))
		}
		s.sendLive(events...)
		s.drain()
	}
}

// openWatches opens them all at once, and reads each as far as read does.
func (s *system) openWatches(count int, read func(grpc.ServerStreamingClient[rekapv1.WatchSummariesResponse]) error) {
	var opening errgroup.Group
	var c *client.Client
	for n := range count {
		if n%250 == 0 {
			var err error
			c, err = client.Dial([]string{s.addressOf("up")}, grpc.WithStaticStreamWindowSize(64<<10))
			testenv.Must(s.t, err)
			own := c
			s.t.Cleanup(func() { _ = own.Close() })
		}
		api := c.Summaries
		opening.Go(func() error {
			call, err := api.WatchSummaries(s.t.Context(), new(rekapv1.WatchSummariesRequest))
			if err != nil {
				return err
			}
			return read(call)
		})
	}
	testenv.Must(s.t, opening.Wait())
}

func TestHTTPWatchesThatNeverReadAreBounded(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	up := s.processes["up"]
	s.sendRounds(1000, 0, 1)
	underCaps(up, func() {
		var watches []net.Conn
		for range 500 {
			watches = append(watches, startRequest(t, up, "GET /v1/summaries/watch HTTP/1.1\r\nHost: localhost\r\n\r\n"))
		}
		for _, watch := range watches {
			expectContains(t, statusLine(t, watch), "200")
		}
		s.sendRounds(1000, 1, 10)
		expectContains(t, statusWithToken(t, up.url()+"/v1/status", ""), "200")
	})
}

func TestAThousandWatchesThatOpenAtOnceAndNeverReadAreBounded(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	s.sendRounds(1000, 0, 1)
	underCaps(s.processes["up"], func() {
		s.openWatches(1000, func(call grpc.ServerStreamingClient[rekapv1.WatchSummariesResponse]) error {
			_, err := call.Recv()
			return err
		})
		s.sendRounds(1000, 1, 40)
	})
}

func TestWatchesOfManyDevicesEachGetEveryDevice(t *testing.T) {
	t.Parallel()
	const devices = 10_000
	s := newEmbedded(t).start("up")
	up := s.processes["up"]
	s.sendRounds(devices, 0, 1)
	before := cpuTimeOf(up)
	underCaps(up, func() {
		s.openWatches(200, func(call grpc.ServerStreamingClient[rekapv1.WatchSummariesResponse]) error {
			for got := 0; ; {
				response, err := call.Recv()
				if err != nil || response.GetLive() {
					return errors.Join(err, testenv.Unless(got == devices, "a watch got %d devices", got))
				}
				got += len(response.GetSummaries())
			}
		})
	})
	t.Logf("opening took %s of CPU time", cpuTimeOf(up)-before)
}

func cpuTimeOf(p *process) time.Duration {
	const userAt, systemAt, tick = 13, 14, 10 * time.Millisecond
	fields := strings.Fields(readFile(p.t, fmt.Sprintf("/proc/%d/stat", p.Command.Process.Pid)))
	var user, system time.Duration
	_, err := fmt.Sscan(fields[userAt]+" "+fields[systemAt], &user, &system)
	testenv.Must(p.t, err)
	return (user + system) * tick
}

func TestManyLargeRequestsAtOnceAreBounded(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	ingest := s.client().Ingest
	sendAtOnce := func(count int, events []*rekapv1.Event, wanted ...codes.Code) (outcomes map[codes.Code]int) {
		results := make(chan error, count)
		for range count {
			go func() {
				_, err := ingest.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: events})
				results <- err
			}()
		}
		outcomes = map[codes.Code]int{}
		for range count {
			err := <-results
			if outcomes[status.Code(err)]++; !slices.Contains(wanted, status.Code(err)) {
				t.Errorf("got %v, want one of %v", err, wanted)
			}
		}
		return outcomes
	}
	underCaps(s.processes["up"], func() {
		large := slices.Repeat([]*rekapv1.Event{{Envelope: envelopeOfSize("large", 3500<<10/10_000)}}, 10_000)
		if outcomes := sendAtOnce(100, large, codes.OK, codes.ResourceExhausted); outcomes[codes.OK] == 0 {
			t.Error("no request was taken")
		}
		sendAtOnce(10, slices.Repeat([]*rekapv1.Event{{}}, 2_000_000), codes.InvalidArgument, codes.ResourceExhausted)
		s.drain()
	})
}

func TestABacklogThatCompressesWellIsBounded(t *testing.T) {
	t.Parallel()
	const events = 2000
	s := newDeployed(t).start("perekam")
	producer, err := kgo.NewClient(kgo.SeedBrokers(s.brokers), kgo.DefaultProduceTopic(s.events), kgo.ProducerBatchCompression(kgo.ZstdCompression()),
		kgo.MaxBufferedRecords(50))
	testenv.Must(t, err)
	defer producer.Close()
	for n := range events {
		producer.Produce(t.Context(), &kgo.Record{Key: []byte("d"), Value: []byte(envelopeOfSize(fmt.Sprint(n), 490_000))}, func(_ *kgo.Record, err error) {
			if err != nil {
				t.Error(err)
			}
		})
	}
	testenv.Must(t, producer.Flush(t.Context()))
	underCaps(s.spawn("perekap"), func() { s.awaitRead(events) })
}

// startRequest sends the start of an HTTP request, on a connection that takes little unless it is read.
func startRequest(t *testing.T, p *process, start string) net.Conn {
	connection, err := net.Dial("tcp", strings.TrimPrefix(p.url(), "http://"))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	testenv.Must(t, errors.Join(connection.(*net.TCPConn).SetReadBuffer(4096), connection.SetDeadline(time.Now().Add(testenv.Timeout))))
	_, err = io.WriteString(connection, start)
	testenv.Must(t, err)
	return connection
}

func statusLine(t *testing.T, connection net.Conn) string {
	line, err := bufio.NewReaderSize(connection, 16).ReadString('\n')
	testenv.Must(t, err)
	return line
}

func postOf(size int) string {
	return fmt.Sprintf("POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", size)
}

func TestSlowUploadsHoldUpNoOther(t *testing.T) {
	t.Parallel()
	up := newEmbedded(t).start("up").processes["up"]
	large := strings.Repeat(envelopeOfSize("large", 400_000)+"\n", 9)
	underCaps(up, func() {
		for _, sent := range []int{10, 300_000} {
			for range 16 {
				startRequest(t, up, postOf(4<<20)+strings.Repeat(" ", sent))
			}
		}
		expectContains(t, statusLine(t, startRequest(t, up, postOf(len(envelopeWith("small", "0")))+envelopeWith("small", "0"))), "200")
		// The slow ones that wait for room take their turns first, and each gives it back soon.
		for answer := ""; !strings.Contains(answer, "200"); {
			if answer = statusLine(t, startRequest(t, up, postOf(len(large))+large)); !strings.Contains(answer, "200") {
				expectContains(t, answer, "429")
			}
		}
	})
	expectContains(t, statusWithToken(t, up.url()+"/healthz", ""), "200")
}

func TestAClientThatSendsAllBeforeItReadsGetsItsRefusal(t *testing.T) {
	t.Parallel()
	const size = 64 << 20
	up := newEmbedded(t).start("up").processes["up"]
	answer, err := http.ReadResponse(bufio.NewReader(startRequest(t, up, postOf(size)+strings.Repeat(" ", size))), nil)
	testenv.Must(t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	testenv.Must(t, err)
	expectContains(t, answer.Status+string(body), "413", "BODY_TOO_LARGE")
}

func TestTooFewFileDescriptorsAreNamed(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	up, c := s.processes["up"], s.client()
	testenv.Must(t, c.Status(t.Context())[0].Err)
	pid := up.Command.Process.Pid
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	var usual unix.Rlimit
	testenv.Must(t, errors.Join(err, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &usual)))
	testenv.Must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(len(open)), Max: usual.Max}, nil))
	up.AwaitLog(`not serving.*file descriptors.*ulimit -n`)
	if service := c.Status(t.Context())[0].Services[0]; service.GetServing() {
		t.Errorf("the status is %v", service)
	}
	testenv.Must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &usual, nil))
	s.awaitHealth("up", true)
}

func TestManyIdlePartitionsShareTheirClients(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t, "REKAP_PARTITIONS=48").start("up")
	s.run("import", exampleFile, "--wait")
	s.expectSummaries(exampleSummary)
	testenv.Eventually(t, func() error {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", s.processes["up"].Command.Process.Pid))
		return testenv.Unless(err == nil && len(threads) <= 100, "there are %d threads: %v", len(threads), err)
	})
}
