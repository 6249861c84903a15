package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// kill is kill -9, and every other time once more while the next process recovers.
func kill(s *system, name string, random *rand.Rand) {
	service := s.services[name]
	i := service.instances[0]
	for again := random.IntN(2) == 0; ; again = false {
		if i.Kill(); i.AwaitExit() != -1 {
			s.t.Fatalf("%s had stopped by itself", name)
		}
		service.launch(i)
		if !again {
			return
		}
		i.AwaitLog("taking partitions|msg=ready")
		time.Sleep(between(random, 0, 300*time.Millisecond))
	}
}

// freeze holds an instance until another has its partitions, and then lets it wake as a zombie.
func freeze(s *system, name string, random *rand.Rand) {
	service := s.services[name]
	frozen := service.instances[0]
	frozen.Signal(syscall.SIGSTOP)
	if name == "perekam" { // it is in no group, and its spool admits no second instance
		await(s.t, func() error {
			_, err := frozen.status(s.t.Context())
			return testenv.Unless(err != nil, "perekam still answers")
		})
		time.Sleep(between(random, time.Second, 2*time.Second)) // with the wait for an answer, past the session timeout
		frozen.Signal(syscall.SIGCONT)
		return
	}
	// The group lets the newcomer in only once it has given up on the frozen member.
	heir := service.add()
	await(s.t, func() error {
		return testenv.Unless(strings.Contains(heir.Stderr.String(), "taking partitions"), "no %s has taken over", name)
	})
	time.Sleep(between(random, 0, time.Second))
	frozen.Signal(syscall.SIGCONT)
	service.awaitSharing()
	service.remove(random.IntN(2))
}

// scale goes from one instance to four, and back.
func scale(s *system, name string, random *rand.Rand) {
	service := s.services[name]
	for range 3 {
		service.add()
		time.Sleep(between(random, 0, time.Second))
	}
	service.awaitSharing()
	for len(service.instances) > 1 {
		service.remove(random.IntN(len(service.instances)))
	}
}

// awaitSharing waits until every instance works in the group, and each partition has one owner.
func (s *service) awaitSharing() {
	await(s.t, func() error {
		owned, fewest, most := map[int32]int{}, 1<<30, 0
		for _, i := range s.instances {
			status, err := i.status(s.t.Context())
			if err != nil || !status.GetServing() {
				return errors.Join(err, fmt.Errorf("a %s says %v", s.name, status.GetDependencies()))
			}
			fewest, most = min(fewest, len(status.GetOwnedPartitions())), max(most, len(status.GetOwnedPartitions()))
			for _, partition := range status.GetOwnedPartitions() {
				if owned[partition]++; owned[partition] > 1 {
					return fmt.Errorf("two of %s own partition %d", s.name, partition)
				}
			}
		}
		return testenv.Unless(most > 0 && most-fewest <= 1, "the instances of %s own from %d to %d partitions", s.name, fewest, most)
	})
}

// deleteOffsets deletes a service's group with its offsets. Kafka does that only for a group without members.
func deleteOffsets(s *system, name string, _ *rand.Rand) {
	service, group := s.services[name], s.groups[name]
	topic := map[string]string{"perekap": eventsTopic, "sink": summariesTopic, "joiner": leftTopic, "shuffler": leftTopic}[name]
	awaitOffsets := func(present bool) {
		await(s.t, func() error {
			offsets, err := s.cluster.GroupOffsets(s.t.Context(), group, topic, 0)
			return errors.Join(err, testenv.Unless(len(offsets) > 0 == present, "the offsets of %s are %v", group, offsets))
		})
	}
	service.instances[0].stop()
	awaitOffsets(true)
	await(s.t, func() error {
		admin := s.kafka.newAdmin() // one that has outlived the group's coordinator may wait for it permanently
		defer admin.Close()
		answer, err := admin.DeleteConsumerGroups(s.t.Context(), []string{group}, ck.SetAdminRequestTimeout(callTimeout))
		if err != nil {
			return err
		}
		return unlessCode(answer.ConsumerGroupResults[0].Error, ck.ErrGroupIDNotFound)
	})
	awaitOffsets(false)
	service.launch(service.instances[0])
}

// unlessCode forgives the error that means that an earlier attempt, whose answer was lost, did the work.
func unlessCode(err ck.Error, done ck.ErrorCode) error {
	if err.Code() == ck.ErrNoError || err.Code() == done {
		return nil
	}
	return err
}
