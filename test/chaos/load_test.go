package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	stepInterval = 400 * time.Millisecond
	devices      = 20
	// A window then has over 200 events, so its ids fill several chunks.
	stepsInWindow = 50
	// A sender waits this long for perekam, and then sends again.
	callTimeout = 5 * time.Second
)

// sender takes numbered steps at a steady pace. A step lasts until what it sends is acknowledged.
type sender struct {
	// running is held during a step, and by whoever pauses the load.
	running sync.Mutex
	steps   atomic.Int64
	random  *rand.Rand
	// producer is for the senders that write to Kafka themselves.
	producer *kafka.Producer
	// readings are those that were acknowledged, each once.
	readings []reading
	// counted is how many of those a comparison has found counted.
	counted int
	// conflicts repeat the ids of counted readings with other temperatures.
	conflicts []reading
}

// load is four senders: readings through perekam, readings without a key, both sides of the join, and clicks.
type load struct {
	system                        *system
	live, keyless, pairs, clicker sender
	clicks                        []click
	// committed are the readings that other producers' transactions have added.
	committed []reading

	joinStart time.Time
	// joinPartitions is among how many partitions new pairs are spread.
	joinPartitions atomic.Int32
	// rights wait for their steps. results are those that the records sent so far must give.
	rights  map[int64][]right
	results []result
	// leftsFrom is the first step whose left records are still on their topic, and knownFrom the first that the join has read.
	leftsFrom, knownFrom int64
}

type result struct {
	text     string
	leftStep int64
}

type right struct {
	record stream.Record
	// result is zero if the record comes too late for its partner.
	result result
}

func startLoad(s *system) *load {
	l := &load{system: s, joinStart: time.Now(), rights: map[int64][]right{}}
	l.joinPartitions.Store(3)
	l.renewProducers()
	var senders sync.WaitGroup
	for i, step := range []func(int64){l.sendLive, l.sendKeyless, l.sendPairs, l.sendClicks} {
		sender := l.senders()[i]
		sender.random = rand.New(rand.NewPCG(*seed, uint64(i)))
		senders.Go(func() { sender.run(s.t.Context(), step) })
	}
	s.t.Cleanup(func() {
		l.keyless.producer.Close() // ends a write that waits
		l.pairs.producer.Close()
		l.clicker.producer.Close()
		senders.Wait()
	})
	return l
}

func (l *load) senders() []*sender { return []*sender{&l.live, &l.keyless, &l.pairs, &l.clicker} }

func (s *sender) run(ctx context.Context, step func(number int64)) {
	for ticks := time.Tick(stepInterval); ctx.Err() == nil; <-ticks {
		s.paused(func() {
			step(s.steps.Load())
			s.steps.Add(1)
		})
	}
}

// paused runs work while the sender takes no other step.
func (s *sender) paused(work func()) {
	s.running.Lock()
	defer s.running.Unlock()
	work()
}

// renewProducers is for after a topic's deletion, which a producer may not get over. The load must be paused.
func (l *load) renewProducers() {
	l.renewProducer(&l.keyless, callTimeout)
	l.renewProducer(&l.pairs, timeout)
	l.renewProducer(&l.clicker, timeout)
}

func (l *load) renewProducer(s *sender, timeout time.Duration) {
	if s.producer != nil {
		s.producer.Close()
	}
	var err error
	s.producer, err = l.system.cluster.NewProducer(context.Background(), "load", timeout)
	testenv.Must(l.system.t, err)
}

// paused runs work between steps.
func (l *load) paused(work func()) {
	for _, sender := range l.senders() {
		sender.running.Lock()
		defer sender.running.Unlock()
	}
	work()
}

// awaitMore waits until each sender has begun and finished another step.
func (l *load) awaitMore() {
	var targets []int64
	for _, sender := range l.senders() {
		targets = append(targets, sender.steps.Load()+2)
	}
	for i, sender := range l.senders() {
		await(l.system.t, func() error { return testenv.Unless(sender.steps.Load() >= targets[i], "sender %d is stuck", i) })
	}
}

func newReading(id string, step int64, random *rand.Rand) reading {
	return reading{
		id: id, device: fmt.Sprintf("d%02d", random.IntN(devices)),
		at:           time.Unix(1_600_002_000+step*3600/stepsInWindow, 0).UTC(),
		milliDegrees: random.Int64N(2_000_000) - 200_000,
	}
}

// nextReadings returns new readings, and after them a few that were sent before, one with another temperature.
func (s *sender) nextReadings(idPrefix string, step int64, count int) (fresh, all []reading) {
	for i := range count {
		fresh = append(fresh, newReading(fmt.Sprint(idPrefix, len(s.readings)+i), step, s.random))
	}
	all = slices.Clone(fresh)
	for range min(3, len(s.readings)) {
		// Mostly recent ones, whose ids a fault could have just lost.
		all = append(all, s.readings[max(0, len(s.readings)-1-int(s.random.ExpFloat64()*1000))])
	}
	if s.counted > 0 { // the first copy wins, and only of these is it certain which is first
		conflict := pick(s.random, s.readings[:s.counted])
		conflict.milliDegrees ^= 1
		all, s.conflicts = append(all, conflict), append(s.conflicts, conflict)
	}
	return fresh, all
}

func (l *load) sendLive(step int64) {
	fresh, all := l.live.nextReadings("e", step, 80)
	l.record(all, false)
	l.live.readings = append(l.live.readings, fresh...)
}

// record sends readings to perekam until it has stored or spooled them all.
func (l *load) record(readings []reading, heldBack bool) {
	request := &rekapv1.RecordEventsRequest{HeldBack: heldBack}
	for _, r := range readings {
		request.Events = append(request.Events, &rekapv1.Event{Envelope: r.envelope()})
	}
	l.repeat(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		response, err := l.system.services["perekam"].instances[0].client.Ingest.RecordEvents(ctx, request)
		for _, result := range response.GetResults() {
			if outcome := result.GetOutcome(); outcome != rekapv1.Outcome_OUTCOME_STORED && outcome != rekapv1.Outcome_OUTCOME_SPOOLED {
				return fmt.Errorf("perekam answers %v", result)
			}
		}
		return err
	})
}

// repeat tries until send succeeds or the test ends.
func (l *load) repeat(send func(context.Context) error) {
	t := l.system.t
	await(t, func() error {
		if err := send(t.Context()); t.Context().Err() == nil {
			return err
		}
		return nil
	})
}

// sendKeyless spreads readings over any partition, so most must be forwarded. Now and then it adds a record that is no event.
func (l *load) sendKeyless(step int64) {
	fresh, all := l.keyless.nextReadings("k", step, 20)
	var records []stream.Record
	for _, r := range all {
		records = append(records, stream.Record{Topic: eventsTopic, Partition: stream.ByKey, Value: []byte(r.envelope())})
	}
	if step%10 == 0 { // on partition 0, whose books outlast an events topic that comes back smaller
		records = append(records, stream.Record{Topic: eventsTopic, Value: fmt.Append(nil, "not an event ", step)})
	}
	l.repeat(func(ctx context.Context) error {
		err := l.keyless.producer.Write(records)
		if err != nil && ctx.Err() == nil {
			l.renewProducer(&l.keyless, callTimeout)
		}
		return err
	})
	l.keyless.readings = append(l.keyless.readings, fresh...)
}

func (l *load) joinTimeMs(step int64) int64 {
	return l.joinStart.Add(time.Duration(step) * stepInterval).UnixMilli()
}

// sendPairs sends left records, and the right ones that are due. Their partners wait in the state for seconds, across faults.
// A join pairs a record that was sent twice twice, so this sender leaves repeating to its idempotent producer.
func (l *load) sendPairs(step int64) {
	timeMs := l.joinTimeMs
	var records []stream.Record
	for i := range 8 {
		// Both sides get one partition, so that a pair stays together when partitions are added.
		key, partition := fmt.Sprintf("p%d.%d", step, i), l.pairs.random.Int32N(l.joinPartitions.Load())
		records = append(records, stream.Record{Topic: leftTopic, Partition: partition, Key: []byte(key), Value: []byte("don"), TimeMs: timeMs(step)})
		for partner := range l.pairs.random.IntN(3) {
			due := step + l.pairs.random.Int64N(14)
			r := right{record: stream.Record{
				Topic: rightTopic, Partition: partition, Key: []byte(key), Value: fmt.Append(nil, "tt", partner), TimeMs: timeMs(due),
			}}
			if timeMs(due)-timeMs(step) <= joinWindow.Milliseconds() {
				r.result = result{fmt.Sprintf("%s=don|tt%d@%d", key, partner, timeMs(due)), step}
			}
			l.rights[due] = append(l.rights[due], r)
		}
	}
	for _, r := range l.rights[step] {
		if records = append(records, r.record); r.result != (result{}) {
			l.results = append(l.results, r.result)
		}
	}
	delete(l.rights, step)
	if err := l.pairs.producer.Write(records); l.system.t.Context().Err() == nil {
		testenv.Must(l.system.t, err)
	}
}
