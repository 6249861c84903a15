package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func (s *system) addPartition(name string) (total int32) {
	s.kafka.awaitWhole() // a new partition needs three brokers
	topic, _ := s.extents(name)
	await(s.t, func() error {
		_, err := s.cluster.AddPartitions(s.t.Context(), topic, topic.Partitions+1)
		return err
	})
	return topic.Partitions + 1
}

func (s *service) awaitOwning(partitions int32) {
	s.instances[0].awaitStatus(func(status *rekapv1.ServiceStatus) bool { return len(status.GetOwnedPartitions()) == int(partitions) })
}

func (i *instance) expectRefusal(pattern string) {
	if i.AwaitLog(pattern); i.AwaitExit() != 1 {
		i.t.Fatalf("%s did not stop with a failure", i.Command.Args[1:])
	}
}

// addPartitions grows the input of perekap or the sink.
func addPartitions(s *system, name string, _ *rand.Rand) {
	s.services[name].awaitOwning(s.addPartition(map[string]string{"perekap": eventsTopic, "sink": summariesTopic}[name]))
}

// addJoinPartitions grows the join's inputs, which would strand what it has stored, so the joiner must stop.
// Under a new name, as it advises, it must give each pair that the inputs still hold to an output that starts empty.
func addJoinPartitions(s *system, name string, _ *rand.Rand) {
	service, l := s.services[name], s.load
	i := service.instances[0]
	var total int32
	l.paused(func() {
		s.expectExactlyOnce()
		total = s.addPartition(leftTopic)
		advice := fmt.Sprintf("from %d to %d partitions.*new name", total-1, total)
		i.expectRefusal(advice)
		s.addPartition(rightTopic)
		service.launch(i)
		i.expectRefusal(advice)

		output, _ := s.extents(pairsTopic)
		s.replaceTopic(output, 0)
		s.observer.results = nil
		l.knownFrom = l.leftsFrom
		l.renewProducers()
		l.joinPartitions.Store(total)
	})
	s.nameJoin(fmt.Sprint("j-don-tt-", total))
	service.launch(i)
	service.awaitOwning(total)
}

// replaceTopic deletes a topic, and creates it again unless a service is quicker.
func (s *system) replaceTopic(old kafka.Topic, pause time.Duration) (present kafka.Topic) {
	name := old.Name
	await(s.t, func() error {
		topic, err := s.cluster.Describe(s.t.Context(), name)
		if kafka.IsMissingTopic(err) || err == nil && topic.ID != old.ID {
			return nil
		}
		results, err := s.kafka.admin.DeleteTopics(s.t.Context(), []string{name}, ck.SetAdminRequestTimeout(timeout), ck.SetAdminOperationTimeout(timeout))
		if err != nil {
			return err
		}
		return unlessCode(results[0].Error, ck.ErrUnknownTopicOrPart)
	})
	time.Sleep(pause)
	await(s.t, func() (err error) {
		present, err = s.cluster.EnsureTopic(s.t.Context(), kafka.TopicSpec{Name: name, Partitions: old.Partitions, Retention: 7 * 24 * time.Hour})
		return errors.Join(err, testenv.Unless(present.ID != old.ID, "%s is still the same topic", name))
	})
	return present
}

// expectLossReported replaces a topic, and waits until its reader's status reports that.
func (s *system) expectLossReported(reader, topic string, replace func()) {
	s.expectNewWarning(reader, topic+" was deleted and created again", replace)
}

// expectNewWarning does harm, and waits until a service's status has a new warning with some text.
func (s *system) expectNewWarning(service, text string, harm func()) {
	i := s.services[service].instances[0]
	before := i.awaitProgress().GetWarnings()
	harm()
	i.awaitStatus(func(status *rekapv1.ServiceStatus) bool {
		return slices.ContainsFunc(status.GetWarnings(), func(warning string) bool {
			return strings.Contains(warning, text) && !slices.Contains(before, warning)
		})
	})
}

// deleteEvents deletes a topic of perekap's input under load, which destroys what it held unread.
// Status must say so, and sending again, as it advises, must make every summary exact.
func deleteEvents(s *system, topic string, random *rand.Rand) {
	s.kafka.awaitWhole()
	l := s.load
	var liveConflicts, keylessConflicts int
	l.paused(func() {
		s.expectExactlyOnce()
		liveConflicts, keylessConflicts = len(l.live.conflicts), len(l.keyless.conflicts)
	})
	l.awaitMore()
	s.expectLossReported("perekap", topic, func() {
		old, _ := s.extents(topic)
		present := s.replaceTopic(old, pick(random, []time.Duration{0, 4 * time.Second}))
		// perekap makes it as large as the events topic, which may have grown. It must stop then, and its advice must work.
		if topic == repartitionTopic && present.Partitions != old.Partitions {
			perekap := s.services["perekap"]
			perekap.instances[0].expectRefusal(fmt.Sprint("create that topic again with ", old.Partitions))
			present.Partitions = old.Partitions
			s.replaceTopic(present, 0)
			perekap.launch(perekap.instances[0])
		}
	})
	s.awaitRecovery()
	l.paused(func() {
		unsure := slices.Concat(l.live.readings[l.live.counted:], l.keyless.readings[l.keyless.counted:],
			l.live.conflicts[liveConflicts:], l.keyless.conflicts[keylessConflicts:])
		for again := range slices.Chunk(unsure, 1000) {
			l.record(again, true)
		}
		// Nobody can know how many records were destroyed, so the books are held to the topic from here on.
		books, records := s.settle()
		s.observer.readElsewhere = books.GetRead() - records
		s.expectExactlyOnce()
	})
}

// deleteAtRest deletes a topic whose records cannot be sent again, at a moment when all are read. Nothing may
// be lost then, nor read twice, although the load goes on before the services have noticed.
func deleteAtRest(s *system, topic string, _ *rand.Rand) {
	s.kafka.awaitWhole()
	replace := func() {
		s.load.paused(func() {
			s.expectExactlyOnce()
			switch topic {
			case summariesTopic:
				s.backUpTable()
			case leftTopic:
				s.load.leftsFrom = s.load.pairs.steps.Load()
			}
			old, _ := s.extents(topic)
			s.replaceTopic(old, 0)
			s.load.renewProducers()
		})
	}
	if reader := map[string]string{summariesTopic: "sink", leftTopic: "joiner", rightTopic: "joiner"}[topic]; reader != "" {
		s.expectLossReported(reader, topic, replace)
	} else {
		replace()
	}
}
