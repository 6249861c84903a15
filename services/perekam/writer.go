package perekam

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/stream"
)

// writer sends records in batches that fit the events topic. A topic refuses a batch whole, so
// those records go again one by one, and only a record that the topic refuses by itself fails.
type writer struct {
	*Config
	batched *kafka.Producer

	mu        sync.Mutex
	unbatched *kafka.Producer // nil until it is needed
	closed    bool
}

func (s *service) newWriter(ctx context.Context) (*writer, error) {
	batched, err := s.Kafka.NewProducer(ctx, "perekam", s.DeliveryTimeout, s.Events.Name)
	if err != nil {
		return nil, err
	}
	return &writer{Config: &s.Config, batched: batched}, nil
}

func (w *writer) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.batched.Close()
	if w.unbatched != nil {
		w.unbatched.Close()
	}
}

// send queues the records. The function that it returns waits for their receipts.
func (w *writer) send(records []stream.Record) (receipts func() []kafka.Receipt) {
	delivery := w.batched.Send(records)
	return func() []kafka.Receipt {
		receipts := delivery.Receipts()
		w.resendRefused(records, receipts)
		return receipts
	}
}

func (w *writer) resendRefused(records []stream.Record, receipts []kafka.Receipt) {
	var places []int
	var again []stream.Record
	for i, receipt := range receipts {
		if !kafka.IsRefusal(receipt.Err) {
			continue
		}
		record := records[i]
		// Later events may have overtaken it, which must not make it late.
		if _, heldBack := record.Header(stream.HeaderHeldBack); !heldBack {
			record.Headers = slices.Concat(record.Headers, heldBackHeaders)
		}
		places, again = append(places, i), append(again, record)
	}
	if len(again) == 0 {
		return
	}
	producer, err := w.unbatchedProducer()
	if err != nil {
		for _, place := range places {
			receipts[place].Err = err
		}
		return
	}
	var explained error
	for i, receipt := range producer.Send(again).Receipts() {
		if kafka.IsRefusal(receipt.Err) {
			if explained == nil {
				explained = w.explain(receipt.Err, again[i:])
			}
			receipt.Err = explained
		}
		receipts[places[i]] = receipt
	}
}

// explain advises a limit that lets the largest of the records through.
func (w *writer) explain(refusal error, records []stream.Record) error {
	largest := slices.MaxFunc(records, func(a, b stream.Record) int { return a.Size() - b.Size() })
	explained := w.Kafka.ExplainRefusal(refusal, slices.Values([]stream.Record{largest}))
	if explained.Error() == refusal.Error() {
		return fmt.Errorf("topic %s refuses a record (%w); check its max.message.bytes, and the rules that the brokers apply to records", largest.Topic, refusal)
	}
	return overLimitError{explained}
}

// overLimitError is a refusal that the topic's limits explain.
type overLimitError struct{ error }

func (e overLimitError) Unwrap() error { return e.error }

func (w *writer) unbatchedProducer() (_ *kafka.Producer, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, errors.New("the Kafka producer was closed")
	}
	if w.unbatched == nil {
		w.unbatched, err = w.Kafka.NewUnbatchedProducer("perekam", w.DeliveryTimeout)
	}
	return w.unbatched, err
}
