package perekam

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// writer sends records in batches that fit the events topic. A topic refuses a batch whole, so the writer
// sends those records again, in the end one by one. Only a record that the topic refuses by itself fails.
type writer struct {
	*Config
	batched *kafka.Producer

	mu sync.Mutex
	// resenders are created on demand, by batch size. A writer is replaced when the topic's limit changes, so they are few.
	resenders map[int]*kafka.Producer
	closed    bool
}

func (s *service) newWriter(ctx context.Context) (*writer, error) {
	batched, err := s.Kafka.NewProducer(ctx, "perekam", s.DeliveryTimeout, s.Events.Name)
	if err != nil {
		return nil, err
	}
	return &writer{Config: &s.Config, batched: batched, resenders: map[int]*kafka.Producer{}}, nil
}

func (w *writer) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.batched.Close()
	for _, resender := range w.resenders {
		resender.Close()
	}
}

// send queues the records. The function that it returns waits for their receipts.
func (w *writer) send(records []stream.Record) (receipts func() []kafka.Receipt) {
	delivery := w.batched.Send(records)
	return func() []kafka.Receipt {
		receipts := delivery.Receipts()
		if len(refusedPlaces(receipts)) == 0 {
			return receipts
		}
		// The limit may have just been lowered. A request for each record would then outlast the delivery timeout.
		if fitting := w.Kafka.BatchBytes(context.Background(), w.Events.Name); fitting < w.batched.BatchBytes {
			w.resendRefused(records, receipts, fitting)
		}
		w.resendRefused(records, receipts, kafka.Unbatched)
		w.explainRefusals(records, receipts)
		return receipts
	}
}

func refusedPlaces(receipts []kafka.Receipt) (places []int) {
	for i, receipt := range receipts {
		if kafka.IsRefusal(receipt.Err) {
			places = append(places, i)
		}
	}
	return places
}

// resendRefused replaces the receipts of the records that it sends.
func (w *writer) resendRefused(records []stream.Record, receipts []kafka.Receipt, batchBytes int) {
	places := refusedPlaces(receipts)
	if len(places) == 0 {
		return
	}
	producer, err := w.resender(batchBytes)
	if err != nil {
		for _, place := range places {
			receipts[place].Err = err
		}
		return
	}
	again := make([]stream.Record, len(places))
	for i, place := range places {
		again[i] = records[place]
		// Later events may have overtaken it, which must not make it late.
		if _, heldBack := again[i].Header(stream.HeaderHeldBack); !heldBack {
			again[i].Headers = slices.Concat(again[i].Headers, heldBackHeaders)
		}
	}
	for i, receipt := range producer.Send(again).Receipts() {
		receipts[places[i]] = receipt
	}
}

// explainRefusals advises a limit that lets the largest of the refused records through.
func (w *writer) explainRefusals(records []stream.Record, receipts []kafka.Receipt) {
	places := refusedPlaces(receipts)
	if len(places) == 0 {
		return
	}
	largest := slices.MaxFunc(places, func(a, b int) int { return records[a].Size() - records[b].Size() })
	explained := w.explain(receipts[largest].Err, records[largest])
	for _, place := range places {
		receipts[place].Err = explained
	}
}

func (w *writer) explain(refusal error, record stream.Record) error {
	explained := w.Kafka.ExplainRefusal(refusal, slices.Values([]stream.Record{record}))
	if explained.Error() == refusal.Error() {
		return fmt.Errorf("topic %s refuses a record (%w); check its max.message.bytes, and the rules that the brokers apply to records", record.Topic, refusal)
	}
	return overLimitError{explained}
}

// overLimitError is a refusal that the topic's limits explain.
type overLimitError struct{ error }

func (e overLimitError) Unwrap() error { return e.error }

func (w *writer) resender(batchBytes int) (*kafka.Producer, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, errors.New("the Kafka producer was closed")
	}
	if w.resenders[batchBytes] == nil {
		producer, err := w.Kafka.NewResender("perekam", w.DeliveryTimeout, batchBytes)
		if err != nil {
			return nil, err
		}
		w.resenders[batchBytes] = producer
	}
	return w.resenders[batchBytes], nil
}
