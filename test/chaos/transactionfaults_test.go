package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// A join that took a held input for caught up would, after this many steps, expire records whose partners wait there.
const stepsHeld = int64((joinWindow + joinGrace + 3*time.Second) / stepInterval)

// abortedSummary would be a row of its own.
const abortedSummary = `{"id_perangkat":"aborted","jam_window":"2020-09-13T13:00:00Z","jumlah":1,"suhu_rata":1.00,"suhu_min":1.00,"suhu_max":1.00}`

// foreignTransaction is another producer's, with what the outcome must gain if it commits.
type foreignTransaction struct {
	*kafkatest.Transaction
	readings []reading
	results  []result
}

func openThenCommit(s *system, _ string, random *rand.Rand) {
	x := s.holdInputs(random)
	x.Commit()
	s.load.committed = append(s.load.committed, x.readings...)
	s.load.pairs.paused(func() { s.load.results = append(s.load.results, x.results...) })
}

// openThenAbort also holds the sink's input, where nobody but perekap may commit.
func openThenAbort(s *system, _ string, random *rand.Rand) {
	s.holdInputs(random, stream.Record{Topic: summariesTopic, Value: []byte(abortedSummary)}).Abort()
}

// holdInputs opens a transaction on some partitions of the events and on one whole side of the join,
// and returns when the load has gone on behind it for stepsHeld.
func (s *system) holdInputs(random *rand.Rand, records ...stream.Record) (x foreignTransaction) {
	l, name := s.load, testenv.Name()
	events, _ := s.extents(eventsTopic)
	for _, partition := range random.Perm(int(events.Partitions))[:1+random.IntN(int(events.Partitions))] {
		r := newReading(fmt.Sprint(name, ".", partition), l.keyless.steps.Load(), random)
		x.readings = append(x.readings, r)
		records = append(records, stream.Record{Topic: eventsTopic, Partition: int32(partition), Value: []byte(r.envelope())})
	}
	var step int64
	l.pairs.paused(func() { // so that the join's inputs stay in time order
		step = l.pairs.steps.Load()
		var sides [2][]stream.Record
		for partition := range l.joinPartitions.Load() {
			key, timeMs := fmt.Append(nil, name, ".", partition), l.joinTimeMs(step)
			sides[0] = append(sides[0], stream.Record{Topic: leftTopic, Partition: partition, Key: key, Value: []byte("don"), TimeMs: timeMs})
			sides[1] = append(sides[1], stream.Record{Topic: rightTopic, Partition: partition, Key: key, Value: []byte("tt"), TimeMs: timeMs})
			x.results = append(x.results, result{fmt.Sprintf("%s=don|tt@%d", key, timeMs), step})
		}
		held := random.IntN(2)
		records = append(records, sides[held]...)
		x.Transaction = kafkatest.OpenTransaction(s.t, strings.Join(s.kafka.direct, ","), records...)
		testenv.Must(s.t, l.pairs.producer.Write(sides[1-held]))
	})
	await(s.t, func() error {
		return testenv.Unless(l.pairs.steps.Load() >= step+stepsHeld, "the join's sender is stuck")
	})
	for _, r := range records {
		s.expectHeld(r.Topic, r.Partition)
	}
	return x
}

func (s *system) expectHeld(topic string, partition int32) {
	_, extents := s.extents(topic)
	await(s.t, func() error {
		stable, err := s.cluster.StablePart(s.t.Context(), extents[partition])
		return errors.Join(err, testenv.Unless(stable.End < extents[partition].End, "nothing holds %s partition %d", topic, partition))
	})
}
