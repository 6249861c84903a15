package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestARoleWithRowPrivilegesIsEnough(t *testing.T) {
	t.Parallel()
	owner, role := testenv.Postgres(t), testenv.Name()
	s := newEmbedded(t, "REKAP_DB="+owner).start("up")
	s.processes["up"].stop()
	connection, err := pgx.Connect(t.Context(), owner)
	testenv.Must(t, err)
	execute := func(statement string) {
		_, err := connection.Exec(context.WithoutCancel(t.Context()), strings.ReplaceAll(statement, "ROLE_NAME", role))
		testenv.Must(t, err)
	}
	execute("CREATE ROLE ROLE_NAME LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	t.Cleanup(func() {
		execute("DROP OWNED BY ROLE_NAME; DROP ROLE ROLE_NAME")
		_ = connection.Close(context.Background())
	})
	limited, _ := url.Parse(owner)
	limited.User = url.User(role)
	s.settings = append(s.settings, "REKAP_DB="+limited.String())
	up := s.spawn("up")
	up.AwaitLog("denies this role a privilege")

	execute("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO ROLE_NAME")
	up.awaitReady()
	s.run("import", exampleFile, "--wait")
	s.expectSummaries(exampleSummary)
	s.expectChecks("", "--only", "history,replay")
}

// startPgBouncer pools in transaction mode, on two server connections so that clients keep changing theirs.
func startPgBouncer(t *testing.T, database string) string {
	pooled, _ := url.Parse(database)
	address := testenv.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	settings := fmt.Sprintf("[databases]\n* = host=%s port=%s user=%s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\n"+
		"unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n", pooled.Hostname(), pooled.Port(), pooled.User.Username(), port)
	if os.Getuid() == 0 {
		settings += "user = nobody\n" // it refuses to run as root
	}
	program, err := exec.LookPath("/usr/sbin/pgbouncer")
	if err != nil {
		program = testenv.Program(t, "pgbouncer")
	}
	testenv.Start(t, exec.Command(program, writeFile(t, "pgbouncer.ini", settings))).AwaitLog("process up")
	pooled.Host, pooled.RawQuery = address, "sslmode=disable"
	return pooled.String()
}

func TestTheSinkWorksThroughPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	direct := testenv.Postgres(t)
	s := newEmbedded(t, "REKAP_DB="+direct).start("up") // which creates the database
	s.settings = append(s.settings, "REKAP_DB="+startPgBouncer(t, direct))
	for range 2 {
		s.restart()
		s.run("import", exampleFile, "--wait")
		s.expectSummaries(exampleSummary)
		s.expectChecks("", "--only", "history,replay")
		if log := s.processes["up"].Stderr.String(); strings.Contains(log, "level=WARN") {
			t.Fatal(log)
		}
	}
}

func TestAClusterThatCapsMessagesAt8MiBTakesEveryTopic(t *testing.T) {
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	broker.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		topic, response := request.(*kmsg.CreateTopicsRequest).Topics[0], request.ResponseKind().(*kmsg.CreateTopicsResponse)
		for _, setting := range topic.Configs {
			if size, _ := strconv.Atoi(*setting.Value); setting.Name == "max.message.bytes" && size > 8_388_608 {
				response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic, ErrorCode: kerr.PolicyViolation.Code}}
				return response, nil, true
			}
		}
		return nil, nil, false
	})
	s := newDeployedOn(t, broker.ListenAddrs()[0]).start("perekam", "perekap", "sink")
	s.run("import", exampleFile, "--wait")
	s.expectSummaries(exampleSummary)
}

func TestBrokersWithoutTopicIDsAreRefusedUnlessNamesAreTrusted(t *testing.T) {
	t.Parallel()
	s := newDeployedOn(t, kafkatest.FakeKafka(t, kfake.MaxVersions(kversion.V2_7_0())).ListenAddrs()[0])
	s.spawn("perekap").expectRefused("no id", "--trust-topic-names")
	s.settings = append(s.settings, "REKAP_TRUST_TOPIC_NAMES=true")
	s.start("perekam", "perekap", "sink").run("import", exampleFile, "--wait")
	s.restart()
	s.expectSummaries(exampleSummary)
	s.expectBooks(8, 7, 1, 0, 0)
}

func TestAUserWithoutTheAlterACLIsToldWhichTopicToGrow(t *testing.T) {
	testenv.NeedRealServers(t)
	t.Parallel()
	authority := testenv.NewAuthority(t)
	broker := startSecureBroker(t, authority.Issue())
	s := newDeployedOn(t, broker.address, kafkaLogin(t, kafkaPassword, authority.CertFile))
	broker.grant(s.group)
	s.start("perekam", "perekap", "sink").run("import", exampleFile, "--wait")

	admin := kafkatest.Connect(t, broker.inside)
	grow := func(name string) {
		topic, err := admin.Describe(t.Context(), name)
		testenv.Must(t, err)
		_, err = admin.AddPartitions(t.Context(), topic, 4)
		testenv.Must(t, err)
	}
	grow(s.events)
	changelog := s.group + "-rekap-changelog"
	s.awaitStatusTable(1, "problem: perekap .*ACL Alter.*--alter --topic "+changelog+" --partitions 4")
	grow(changelog)
	s.awaitStatusTable(0, "perekap .* 0 1 2 3")
	s.run("import", exampleFile, "--wait")
	s.expectSummaries(exampleSummary)
}

func TestTheLargestValueOfAJoinFitsTheTopicsThatItCreates(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		j.runJoins(j.ordersJoin("large", "kind: stream-stream; window: 5s"))
		noise := make([]byte, 2<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		j.kafka().Produce(j.record("j-don", "k", string(noise), 0), j.record("j-tt", "k", string(noise), 0))
		if figures := j.awaitRead(j.api(), "large", 2); figures.GetResults() != 1 {
			t.Errorf("the figures are %v", figures)
		}
	})
}
