package chaos

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/jackc/pgx/v5"

	"github.com/rekap/rekap/internal/testing/linktest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// timeout bounds each wait. Several faults at once, on a busy machine, need more than other tests.
const timeout = 2 * testenv.Timeout

// await polls slowly, to leave the processors to the services. It gives up early if another fault has failed the test.
func await(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(timeout); ; time.Sleep(300 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
	}
}

// logFile is kept with go test's -artifacts.
func logFile(t *testing.T, name string) *os.File {
	file, err := os.Create(filepath.Join(t.ArtifactDir(), name+".log"))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// server keeps its folder and its addresses while it is down. The services know it only through its link.
type server struct {
	*testenv.Process
	t                  *testing.T
	name, dir, address string
	link               *linktest.Link
	log                *os.File
	// greeting is the shortest request that the server answers.
	greeting string
}

func newServer(t *testing.T, name, greeting string) *server {
	s := &server{t: t, name: name, dir: t.TempDir(), address: testenv.FreeAddress(t), log: logFile(t, name), greeting: greeting}
	s.link = linktest.NewLink(t, "tcp://"+s.address)
	s.link.Set(true)
	return s
}

func (s *server) run(program string, args ...string) {
	command := exec.Command(program, args...)
	command.Stdout, command.Stderr = s.log, s.log
	s.Process = testenv.Start(s.t, command)
}

// roundTrip times an answer through the link.
func (s *server) roundTrip() (time.Duration, error) {
	started := time.Now()
	connection, err := net.Dial("tcp", s.link.Address)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", s.name, err)
	}
	defer connection.Close()
	_ = connection.SetDeadline(started.Add(timeout))
	if _, err = connection.Write([]byte(s.greeting)); err == nil {
		_, err = connection.Read(make([]byte, 1))
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", s.name, err)
	}
	return time.Since(started), nil
}

func (s *server) awaitAnswer() {
	await(s.t, func() error { _, err := s.roundTrip(); return err })
}

// kafkaCluster is three nodes, each a broker and a controller.
type kafkaCluster struct {
	t           *testing.T
	nodes       []*server
	controllers []string
	// direct are listeners past the links, for the brokers themselves and for the test.
	direct []string
	admin  *ck.AdminClient
}

func startKafka(t *testing.T) *kafkaCluster {
	const apiVersions = "\x00\x00\x00\x0a\x00\x12\x00\x00\x00\x00\x00\x01\x00\x00"
	k := &kafkaCluster{t: t}
	for id := range 3 {
		k.nodes = append(k.nodes, newServer(t, fmt.Sprint("kafka-", id), apiVersions))
		k.controllers, k.direct = append(k.controllers, testenv.FreeAddress(t)), append(k.direct, testenv.FreeAddress(t))
	}
	for id := range k.nodes {
		k.start(id)
	}
	k.admin = k.newAdmin()
	t.Cleanup(k.admin.Close)
	return k
}

func (k *kafkaCluster) newAdmin() *ck.AdminClient {
	admin, err := ck.NewAdminClient(&ck.ConfigMap{"bootstrap.servers": strings.Join(k.direct, ","), "log_level": 0, "reconnect.backoff.max.ms": 500})
	testenv.Must(k.t, err)
	return admin
}

func (k *kafkaCluster) start(id int) {
	node := k.nodes[id]
	node.run(testenv.Path("scripts/servers"), "broker", node.dir, port(k.direct[id]), port(k.controllers[id]),
		fmt.Sprint("node.id=", id),
		fmt.Sprintf("controller.quorum.voters=0@%s,1@%s,2@%s", k.controllers[0], k.controllers[1], k.controllers[2]),
		fmt.Sprintf("listeners=PLAINTEXT://%s,LINKED://%s,CONTROLLER://%s", k.direct[id], node.address, k.controllers[id]),
		fmt.Sprintf("advertised.listeners=PLAINTEXT://%s,LINKED://%s", k.direct[id], node.link.Address),
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,LINKED:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"offsets.topic.replication.factor=3", "transaction.state.log.replication.factor=3",
		"min.insync.replicas=2", "transaction.state.log.min.isr=2", "auto.create.topics.enable=false",
		// A dead node is noticed, leaders move back and changelogs are compacted soon enough to happen within a run.
		"broker.session.timeout.ms=5000", "broker.heartbeat.interval.ms=500", "leader.imbalance.check.interval.seconds=20",
		"log.roll.ms=60000", "log.cleaner.dedupe.buffer.size=16777216",
		"num.network.threads=1", "num.io.threads=2")
}

func (k *kafkaCluster) linkedAddresses() string {
	var addresses []string
	for _, node := range k.nodes {
		addresses = append(addresses, node.link.Address)
	}
	return strings.Join(addresses, ",")
}

func (k *kafkaCluster) metadata() (metadata *ck.Metadata) {
	await(k.t, func() (err error) {
		metadata, err = k.admin.GetMetadata(nil, true, 2000)
		return err
	})
	return metadata
}

// awaitWhole waits until every node has every partition, so that one can be lost.
func (k *kafkaCluster) awaitWhole() (metadata *ck.Metadata) {
	await(k.t, func() error {
		metadata = k.metadata()
		for _, topic := range metadata.Topics {
			for _, partition := range topic.Partitions {
				if len(partition.Isrs) < len(k.nodes) || partition.Leader < 0 {
					return fmt.Errorf("%s partition %d is in sync only on %v", topic.Topic, partition.ID, partition.Isrs)
				}
			}
		}
		return testenv.Unless(len(metadata.Brokers) == len(k.nodes), "the brokers are %v", metadata.Brokers)
	})
	return metadata
}

type postgres struct{ *server }

func startPostgres(t *testing.T) postgres {
	const sslRequest = "\x00\x00\x00\x08\x04\xd2\x16\x2f"
	p := postgres{newServer(t, "postgres", sslRequest)}
	for _, dir := range []string{p.dir, filepath.Dir(p.dir)} { // under root, the server runs as another user
		testenv.Must(t, os.Chmod(dir, 0o755))
	}
	p.start()
	return p
}

func (p postgres) start() {
	p.run(testenv.Path("scripts/servers"), "postgres", p.dir, port(p.address))
	process := p.Process
	p.t.Cleanup(func() { // a kill would leave its shared memory behind
		process.Signal(syscall.SIGQUIT)
		process.AwaitExit()
	})
}

func databaseAt(address string) string { return "postgres://rekap@" + address + "/postgres" }

// use calls work with a connection past the link, once the server takes one.
func (p postgres) use(work func(*pgx.Conn) error) {
	var connection *pgx.Conn
	await(p.t, func() (err error) {
		connection, err = pgx.Connect(p.t.Context(), databaseAt(p.address))
		return err
	})
	defer connection.Close(p.t.Context())
	testenv.Must(p.t, work(connection))
}

// execute tries again after a restart of the server, or a deadlock with the sink.
func (p postgres) execute(statement string) {
	await(p.t, func() (err error) {
		p.use(func(c *pgx.Conn) error {
			_, err = c.Exec(p.t.Context(), statement)
			return nil
		})
		return err
	})
}

func (p postgres) startedAt() (at time.Time) {
	p.use(func(c *pgx.Conn) error {
		return c.QueryRow(p.t.Context(), "SELECT pg_postmaster_start_time()").Scan(&at)
	})
	return at
}
