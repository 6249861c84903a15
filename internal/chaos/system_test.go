package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rekap/rekap/internal/testenv"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// The servers are the run's own, so every name is the default.
const (
	eventsTopic      = "m8-suhu-kejadian"
	summariesTopic   = "m8-suhu-rangkuman"
	repartitionTopic = "m8-perekap-streams-rekap-repartition"
	setAsideTopic    = "m8-perekap-streams-rekap-set-aside"
	leftTopic        = "j-don"
	rightTopic       = "j-tt"
	pairsTopic       = "j-out"
)

var groups = map[string]string{"perekap": "m8-perekap-streams", "sink": "connect-sink-jdbc-suhu", "joiner": "j-don-tt"}

// system is the servers, the services and their load.
type system struct {
	t        *testing.T
	kafka    *kafkaCluster
	redis    *redisPair
	postgres postgres
	// cluster goes past the links.
	cluster  testenv.Cluster
	services map[string]*service
	// log is that of every instance so far.
	log      testenv.Output
	load     *load
	observer observer
}

func startSystem(t *testing.T) *system {
	s := &system{t: t, kafka: startKafka(t), postgres: startPostgres(t), redis: startRedis(t), services: map[string]*service{}}
	s.kafka.awaitWhole()
	s.cluster = testenv.Connect(t, strings.Join(s.kafka.direct, ","))

	join := filepath.Join(t.TempDir(), "join.yaml")
	testenv.Must(t, os.WriteFile(join, fmt.Appendf(nil,
		"{name: %s, kind: stream-stream, window: %s, grace: 10s, left: {topic: %s}, right: {topic: %s}, out: {topic: %s}}",
		groups["joiner"], joinWindow, leftTopic, rightTopic, pairsTopic), 0o600))
	settings := []string{
		"REKAP_KAFKA=" + s.kafka.linkedAddresses(), "REKAP_REDIS=" + s.redis.url(), "REKAP_DB=" + databaseAt(s.postgres.link.Address),
		"REKAP_SPOOL=" + t.TempDir(), "REKAP_JOIN=" + join, "REKAP_SESSION_TIMEOUT=" + sessionTimeout.String(), "REKAP_HTTP=127.0.0.1:0",
	}
	for _, name := range []string{"perekam", "perekap", "sink", "joiner"} {
		s.services[name] = &service{t: t, name: name, settings: settings, log: io.MultiWriter(&s.log, logFile(t, name))}
		s.services[name].add()
	}
	s.awaitHealth()
	s.load = startLoad(s)
	s.awaitRecovery()
	s.redis.takeSnapshot()
	return s
}

// awaitSaid waits until some instance logs a pattern, after the log had a length.
func (s *system) awaitSaid(since int, pattern string) {
	expression := regexp.MustCompile(pattern)
	await(s.t, func() error {
		return testenv.Unless(expression.MatchString(s.log.String()[since:]), "no service has said %q", pattern)
	})
}

func (s *system) logLength() int { return len(s.log.String()) }

func (s *system) awaitHealth() {
	for _, service := range s.services {
		service.awaitHealth()
	}
}

// awaitRecovery waits until every instance is healthy, and records sent from now on have come out at the far end.
func (s *system) awaitRecovery() {
	s.load.awaitMore()
	s.awaitHealth()
	s.drain()
}

func (s *system) drain() {
	var addresses []string
	for _, name := range []string{"perekam", "perekap", "sink"} {
		addresses = append(addresses, s.services[name].instances[0].address)
	}
	c, err := client.Dial(addresses)
	testenv.Must(s.t, err)
	defer c.Close()
	testenv.Must(s.t, c.Drain(s.t.Context(), patience))

	joiner := s.services["joiner"].instances[0]
	ends := joiner.awaitProgress().GetInputs()
	await(s.t, func() error {
		for i, input := range joiner.awaitProgress().GetInputs() {
			if i < len(ends) && input.GetPosition() < ends[i].GetEndOffset() {
				return fmt.Errorf("the joiner is at %v", input)
			}
		}
		return nil
	})
}

// service is the running instances of one command. Between faults there is one.
type service struct {
	t         *testing.T
	name      string
	settings  []string
	log       io.Writer
	instances []*instance
}

type instance struct {
	*testenv.Process
	t       *testing.T
	address string
	client  *client.Client
}

func (s *service) add() *instance {
	i := &instance{t: s.t, address: testenv.FreeAddress(s.t)}
	var err error
	i.client, err = client.Dial([]string{i.address})
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { _ = i.client.Close() })
	s.instances = append(s.instances, i)
	s.launch(i)
	return i
}

// launch starts a process on an instance's address.
func (s *service) launch(i *instance) {
	command := testenv.Rekap(s.t, slices.Concat([]string{s.name, "--listen", i.address}, s.settings)...)
	command.Stderr = s.log
	i.Process = testenv.Start(s.t, command)
}

// stop is a clean stop. While a server is down, it may end in giving up, which must be said.
func (i *instance) stop() {
	i.AwaitLog("msg=listening") // from then on it handles the signal
	i.Signal(syscall.SIGTERM)
	if i.AwaitExit() != 0 {
		i.AwaitLog("gave up stopping .* nothing is lost")
	}
}

func (s *service) remove(index int) {
	s.instances[index].stop()
	_ = s.instances[index].client.Close()
	s.instances = slices.Delete(s.instances, index, index+1)
}

// status fails the test if the instance has stopped by itself.
func (i *instance) status(ctx context.Context) (*rekapv1.ServiceStatus, error) {
	if i.Exited() {
		log := i.Stderr.String()
		i.t.Fatalf("%s stopped by itself:\n%s", i.Command.Args[1:], log[max(0, len(log)-2000):])
	}
	answer := i.client.Status(ctx)[0]
	if answer.Err != nil {
		return nil, answer.Err
	}
	return answer.Services[0], nil
}

func (i *instance) awaitStatus(check func(*rekapv1.ServiceStatus) bool) (status *rekapv1.ServiceStatus) {
	i.t.Helper()
	await(i.t, func() (err error) {
		status, err = i.status(i.t.Context())
		return errors.Join(err, testenv.Unless(err == nil && check(status), "%s says %v", i.Command.Args[1:], status))
	})
	return status
}

func (i *instance) awaitProgress() *rekapv1.ServiceStatus {
	return i.awaitStatus(func(status *rekapv1.ServiceStatus) bool { return len(status.GetInputs()) > 0 })
}

func (s *service) awaitHealth() {
	for _, i := range s.instances {
		i.awaitStatus((*rekapv1.ServiceStatus).GetServing)
	}
}
