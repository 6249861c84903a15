package chaos

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// linked returns the servers whose links a fault harms: of Kafka, all brokers or one that leads a partition of the events. They answer now.
func (s *system) linked(part string, random *rand.Rand) (servers []*server) {
	switch part {
	case "kafka":
		leader := pick(random, s.kafka.awaitWhole().Topics[eventsTopic].Partitions).Leader
		servers = pick(random, [][]*server{s.kafka.nodes, {s.kafka.nodes[leader]}})
	case "redis":
		servers = []*server{s.redis.primary.server}
	default:
		servers = []*server{s.postgres.server}
	}
	for _, server := range servers {
		server.awaitAnswer()
	}
	return servers
}

// cut drops connections and refuses new ones. It holds the answers back first, so that
// requests take effect whose senders never learn of it.
func cut(s *system, part string, random *rand.Rand) {
	servers := s.linked(part, random)
	for _, server := range servers {
		server.link.Delay(time.Minute)
	}
	time.Sleep(stepInterval * 3 / 2)
	for _, server := range servers {
		server.link.Set(false)
		server.link.Delay(0)
		if _, err := server.roundTrip(); err == nil {
			s.t.Fatalf("%s answers through a cut link", server.name)
		}
	}
	s.awaitFelt(part, func(status *rekapv1.ServiceStatus, _ time.Duration) bool {
		return len(status.GetInputs()) == 0 && strings.Contains(fmt.Sprint(status.GetWarnings()), "not known")
	})
	time.Sleep(between(random, 0, 2*sessionTimeout))
	for _, server := range servers {
		server.link.Set(true)
	}
}

func delay(s *system, part string, random *rand.Rand) {
	servers, latency := s.linked(part, random), between(random, 100*time.Millisecond, 1500*time.Millisecond).Truncate(time.Millisecond)
	for _, server := range servers {
		server.link.Delay(latency)
	}
	if took, err := servers[0].roundTrip(); err != nil || took < latency {
		s.t.Fatalf("%s answers in %s under a delay of %s: %v", servers[0].name, took, latency, err)
	}
	s.awaitFelt(part, func(_ *rekapv1.ServiceStatus, took time.Duration) bool { return took >= latency })
	time.Sleep(between(random, 2*time.Second, sessionTimeout))
	for _, server := range servers {
		server.link.Delay(0)
	}
}

// awaitFelt asks a service for its status, which it reads from the harmed part, until the answer shows the harm.
func (s *system) awaitFelt(part string, shows func(status *rekapv1.ServiceStatus, took time.Duration) bool) {
	service := s.services["perekap"]
	if part == "postgres" {
		service = s.services["sink"]
	}
	await(s.t, func() error {
		for key := range service.clients.Range { // another fault may be changing its instances
			started := time.Now()
			answer := key.(*client.Client).Status(s.t.Context())[0]
			if answer.Err == nil && shows(answer.Services[0], time.Since(started)) {
				return nil
			}
		}
		return fmt.Errorf("no %s has felt the fault of %s", service.name, part)
	})
}
