package perekam

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/telemetry"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	// How long a unary call waits for room in the queue. A stream waits as long as it takes.
	queueTimeout = time.Second
	// How many of a stream's batches may wait for their acknowledgements.
	batchesInFlight = 16
	// What a queued record costs beside its bytes, here and in the Kafka client.
	recordOverhead = 400
)

func (s *service) RecordEvents(ctx context.Context, request *rekapv1.RecordEventsRequest) (*rekapv1.RecordEventsResponse, error) {
	timeout, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	b, err := s.submit(timeout, request.GetEvents(), request.GetHeldBack(), false)
	if err != nil {
		return nil, err
	}
	results, err := b.await(ctx)
	return &rekapv1.RecordEventsResponse{Results: results}, err
}

func (s *service) StreamEvents(call grpc.BidiStreamingServer[rekapv1.StreamEventsRequest, rekapv1.StreamEventsResponse]) error {
	ctx, cancel := context.WithCancel(call.Context())
	defer cancel()
	submitted := make(chan *batch, batchesInFlight)
	var ended error
	go func() {
		defer close(submitted)
		ended = s.receive(ctx, call.Recv, submitted)
	}()
	for {
		select {
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		case b, ok := <-submitted:
			if !ok {
				return ended // after the results of every batch before the error
			}
			results, err := b.await(ctx)
			if err != nil {
				return err
			}
			if err := call.Send(&rekapv1.StreamEventsResponse{Results: results}); err != nil {
				return err
			}
		}
	}
}

func (s *service) receive(ctx context.Context, next func() (*rekapv1.StreamEventsRequest, error), submitted chan<- *batch) error {
	for {
		request, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		b, err := s.submit(ctx, request.GetEvents(), request.GetHeldBack(), true)
		if err != nil {
			return err
		}
		select {
		case submitted <- b:
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

// submit hands a batch's valid events to Kafka or the spool, all of them or none. It waits for room until ctx ends.
func (s *service) submit(ctx context.Context, events []*rekapv1.Event, heldBack, inStream bool) (*batch, error) {
	defer server.Release(ctx) // from then on, the queue bounds the batch
	b := s.newBatch(events, heldBack)
	ctx = telemetry.StartSend(ctx, s.Events.Name, b.records, inStream)
	b.settled = func(results []*rekapv1.EventResult) { s.observeResults(ctx, results) }
	if err := s.hand(ctx, b); err != nil {
		s.observe(ctx, tally{turnedAway: len(events)}, err)
		return nil, err
	}
	return b, nil
}

// write is for the records that are no live events. It returns their receipts.
func (s *service) write(records []stream.Record) []kafka.Receipt {
	s.sending.RLock()
	defer s.sending.RUnlock()
	return s.writer.Load().send(records)()
}

// refused is notified of every call to the process that is refused whole. An invalid one is listed under the device of its
// first event, and one that there was no room for counts against availability. Events that are not known count as one.
func (s *service) refused(ctx context.Context, refusal server.Refusal) {
	if refusal.Call != postRoute && !strings.HasPrefix(refusal.Call, "/"+rekapv1.IngestService_ServiceDesc.ServiceName+"/") {
		return
	}
	count := max(1, refusal.Items)
	if status.Code(refusal.Cause) == codes.ResourceExhausted {
		cause := CauseConnections
		if errors.Is(refusal.Cause, server.ErrBusy) {
			cause = CauseRequests
		}
		s.writes.fail(cause, count)
		ingested.Add(ctx, int64(count), outcomeLabels[turnedAway]...)
		return
	}
	var device string
	if start, ok := refusal.Start.(interface{ GetEvents() []*rekapv1.Event }); ok && len(start.GetEvents()) > 0 {
		first, _ := readEvent(start.GetEvents()[0]) // only the device is needed, which an invalid event may have too
		device = cmp.Or(first.Device, start.GetEvents()[0].GetDeviceId())
	}
	s.refusals.add(device, "", "was in a request that was refused whole: "+status.Convert(refusal.Cause).Message(), count, time.Now())
	ingested.Add(ctx, int64(count), outcomeLabels[rekapv1.Outcome_OUTCOME_REFUSED]...)
}

// hand sees to it that the batch is settled, unless it returns an error.
func (s *service) hand(ctx context.Context, b *batch) error {
	if len(b.records) == 0 {
		b.settle(nil)
		return nil
	}
	if outage := s.outage(); outage != nil {
		return s.divert(b, outage)
	}
	weight := min(int64(b.bytes+len(b.records)*recordOverhead), s.QueueBytes)
	// Acquire fails on an ended context even if there is room, and reading a large batch may have used up the timeout.
	if !s.queue.TryAcquire(weight) && s.queue.Acquire(ctx, weight) != nil {
		s.writes.fail(CauseQueueFull, len(b.records))
		return api.Error(codes.ResourceExhausted, "QUEUE_FULL",
			"Kafka is taking events more slowly than they arrive; nothing of this batch was stored, so send it again after a pause")
	}
	receipts := s.writer.Load().send(b.records)
	// The room is freed when Kafka answers, even if the caller has gone by then.
	go func() {
		defer s.queue.Release(weight)
		s.await(b, receipts)
	}()
	return nil
}
