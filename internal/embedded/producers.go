package embedded

import (
	"context"
	"sync"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const deliveryTimeout = 30 * time.Second

// producers lets the tasks of a job share one. It is the outbox that fences them, and not the producer.
type producers struct {
	cluster *kafka.Cluster
	outputs []kafka.Topic

	mu sync.Mutex
	// current is the one that the next task gets, or nil.
	current *sharedProducer
}

type sharedProducer struct {
	from     *producers
	producer *kafka.Producer
	users    int
}

func (p *producers) acquire(ctx context.Context) (*sharedProducer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		producer, err := p.cluster.NewProducer(ctx, "task", deliveryTimeout, kafka.Names(p.outputs...)...)
		if err != nil {
			return nil, err
		}
		p.current = &sharedProducer{from: p, producer: producer}
	}
	p.current.users++
	return p.current, nil
}

// write returns once every record has its answer. After an error, later tasks get a new producer, which fits the topics as they are then.
func (s *sharedProducer) write(records []stream.Record) error {
	err := s.producer.Write(records)
	if err != nil {
		s.from.mu.Lock()
		defer s.from.mu.Unlock()
		s.retire()
	}
	return err
}

func (s *sharedProducer) retire() {
	if s.from.current == s {
		s.from.current = nil
	}
}

func (s *sharedProducer) release() {
	s.from.mu.Lock()
	defer s.from.mu.Unlock()
	if s.users--; s.users == 0 {
		s.retire()
		s.producer.Close()
	}
}
