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
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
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
	// The shuffler is a second joiner, which joins the same inputs through a shuffle. This is its join and its output.
	shuffledTopic = "j-shuffled"
)

// The grace is far below its default, so that the join's records expire within a short run.
const joinWindow, joinGrace = 5 * time.Second, 10 * time.Second

// system is the servers, the services and their load.
type system struct {
	t        *testing.T
	kafka    *kafkaCluster
	redis    *redisPair
	postgres postgres
	// cluster goes past the links.
	cluster  kafkatest.Cluster
	services map[string]*service
	// groups are those of the services that have one.
	groups   map[string]string
	joinFile string
	// log is that of every instance so far.
	log      testenv.Output
	load     *load
	observer observer
	declared declaredOutputs
	// hasBackup is set once the table has rows that the summary topic no longer holds.
	hasBackup bool
}

func startSystem(t *testing.T) *system {
	s := &system{t: t, kafka: startKafka(t), postgres: startPostgres(t), redis: startRedis(t), services: map[string]*service{}, observer: newObserver()}
	s.kafka.awaitWhole()
	s.cluster = kafkatest.Connect(t, strings.Join(s.kafka.direct, ","))

	s.groups = map[string]string{"perekap": "m8-perekap-streams", "sink": "connect-sink-jdbc-suhu", "shuffler": shuffledTopic}
	s.joinFile = filepath.Join(t.TempDir(), "join.yaml")
	s.nameJoin("j-don-tt")
	settings := []string{
		"REKAP_KAFKA=" + s.kafka.linkedAddresses(), "REKAP_REDIS=" + s.redis.url(), "REKAP_DB=" + databaseAt(s.postgres.link.Address),
		"REKAP_REPLICATION=3", "REKAP_SPOOL=" + t.TempDir(), "REKAP_SESSION_TIMEOUT=" + sessionTimeout.String(), "REKAP_HTTP=127.0.0.1:0",
	}
	shuffledFile := filepath.Join(t.TempDir(), "shuffled.yaml")
	s.writeJoin(shuffledFile, shuffledTopic, shuffledTopic, true)
	for _, name := range []string{"perekam", "perekap", "sink", "joiner", "shuffler"} {
		command, file := name, s.joinFile
		if name == "shuffler" {
			command, file = "joiner", shuffledFile
		}
		s.services[name] = &service{
			t: t, name: name, command: command, settings: append(slices.Clip(settings), "REKAP_JOIN="+file), log: io.MultiWriter(&s.log, logFile(t, name)),
		}
		s.services[name].add()
	}
	s.services["declared"] = &service{
		t: t, name: "declared", command: "perekap", settings: append(slices.Clip(settings), s.writeDeclaredJobs()), log: io.MultiWriter(&s.log, logFile(t, "declared")),
	}
	s.services["declared"].add()
	s.declared.rows = map[string]map[string]string{}
	s.awaitHealth()
	s.load = startLoad(s)
	s.awaitRecovery()
	s.load.paused(s.expectExactlyOnce) // from here on there are counted events to conflict with
	s.redis.takeSnapshot()
	return s
}

// nameJoin writes the file that the joiner reads when it starts.
func (s *system) nameJoin(name string) {
	s.groups["joiner"] = name
	s.writeJoin(s.joinFile, name, pairsTopic, false)
}

func (s *system) writeJoin(file, name, output string, repartition bool) {
	testenv.Must(s.t, os.WriteFile(file, fmt.Appendf(nil,
		"{name: %s, kind: stream-stream, window: %s, grace: %s, left: {topic: %s}, right: {topic: %s}, out: {topic: %s}, repartition: %t}",
		name, joinWindow, joinGrace, leftTopic, rightTopic, output, repartition), 0o600))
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

// awaitRecovery waits until the load flows, every instance is healthy, and each service has passed what its input holds now.
func (s *system) awaitRecovery() {
	s.load.awaitMore()
	s.awaitHealth()
	ends := map[*instance][]*rekapv1.InputProgress{}
	for name := range s.groups {
		i := s.services[name].instances[0]
		ends[i] = i.awaitProgress().GetInputs()
	}
	for i, inputs := range ends {
		i.awaitPassing(inputs)
	}
}

// drain waits until all that was acknowledged has come out at the far end.
func (s *system) drain() {
	s.services["perekam"].instances[0].awaitStatus(func(status *rekapv1.ServiceStatus) bool {
		return status.GetSpool() != nil && status.GetSpool().GetSizeBytes() == 0
	})
	// perekap comes twice, as it forwards to itself.
	for _, name := range []string{"perekap", "perekap", "sink", "joiner", "shuffler"} {
		i := s.services[name].instances[0]
		i.awaitPassing(i.awaitProgress().GetInputs())
	}
}

// service is the running instances of one command. Between faults there is one.
type service struct {
	t         *testing.T
	name      string
	command   string
	settings  []string
	log       io.Writer
	instances []*instance
	// clients has the client of each instance as a key, for faults that only watch the service.
	clients sync.Map
}

type instance struct {
	*testenv.Process
	t       *testing.T
	service *service
	address string
	client  *client.Client
}

func (s *service) add() *instance {
	i := &instance{t: s.t, service: s, address: testenv.FreeAddress(s.t)}
	var err error
	i.client, err = client.Dial([]string{i.address})
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { _ = i.client.Close() })
	s.instances = append(s.instances, i)
	s.clients.Store(i.client, nil)
	s.launch(i)
	return i
}

// launch starts a process on an instance's address.
func (s *service) launch(i *instance) {
	command := testenv.Rekap(s.t, slices.Concat([]string{s.command, "--listen", i.address}, s.settings)...)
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
	s.clients.Delete(s.instances[index].client)
	_ = s.instances[index].client.Close()
	s.instances = slices.Delete(s.instances, index, index+1)
}

// status starts an instance again that has stopped by itself, as a supervisor would, so that a long run
// still comes to its comparison. The run fails at its end.
func (i *instance) status(ctx context.Context) (*rekapv1.ServiceStatus, error) {
	if i.Exited() {
		log := i.Stderr.String()
		i.t.Logf("%s stopped by itself (%s):\n%s", i.service.name, i.Command.ProcessState, log[max(0, len(log)-2000):])
		i.t.Cleanup(func() { i.t.Errorf("%s stopped by itself: see above", i.service.name) })
		i.service.launch(i)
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

// awaitPassing waits until the positions have reached the ends that some inputs had.
func (i *instance) awaitPassing(inputs []*rekapv1.InputProgress) {
	i.awaitStatus(func(status *rekapv1.ServiceStatus) bool {
		return !slices.ContainsFunc(inputs, func(was *rekapv1.InputProgress) bool {
			return !slices.ContainsFunc(status.GetInputs(), func(is *rekapv1.InputProgress) bool {
				return is.GetTopic() == was.GetTopic() && is.GetPartition() == was.GetPartition() && is.GetPosition() >= was.GetEndOffset()
			})
		})
	})
}

func (s *service) awaitHealth() {
	for _, i := range s.instances {
		i.awaitStatus((*rekapv1.ServiceStatus).GetServing)
	}
}
