package e2e

import (
	"crypto/tls"
	"fmt"
	"os/exec"
	"testing"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

const kafkaPassword = "canary-of-kafka"

// secureBroker is a Kafka that takes only SASL_SSL, with SCRAM for the user rekap.
type secureBroker struct {
	// inside needs no login.
	address, inside string
	// grant gives that user what docs/guides/security.md says that a system of this name needs. Only Apache Kafka has the ACLs.
	grant func(name string)
}

func startSecureBroker(t *testing.T, own testenv.Certificate) secureBroker {
	if !testenv.OnRealServers(t) {
		cluster := kafkatest.FakeKafka(t, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "rekap", kafkaPassword),
			kfake.TLS(&tls.Config{Certificates: []tls.Certificate{own.Certificate}}))
		return secureBroker{cluster.ListenAddrs()[0], "", func(string) {}}
	}
	address, inside, controller := testenv.FreeAddress(t), testenv.FreeAddress(t), testenv.FreeAddress(t)
	settings := writeFile(t, "server.properties", fmt.Sprintf(`process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[3]s
listeners=SASL_SSL://%[1]s,PLAINTEXT://%[2]s,CONTROLLER://%[3]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location=%[4]s
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
log.dirs=%[5]s
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
`, address, inside, controller, writeFile(t, "broker.pem", readFile(t, own.KeyFile)+readFile(t, own.CertFile)), t.TempDir()))
	java := []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", kafkatest.KafkaClassPath(t)}
	tool(t, "", "java", append(java, "kafka.tools.StorageTool", "format", "-t", "cmVrYXAtdGVzdC1rYWZrYQ", "-c", settings,
		"--add-scram", "SCRAM-SHA-512=[name=rekap,password="+kafkaPassword+"]")...)
	server := exec.Command("java", append(java, "kafka.Kafka", settings)...)
	server.Stdout, server.Stderr = t.Output(), t.Output()
	testenv.Must(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	kafkatest.Connect(t, inside)
	return secureBroker{address, inside, func(name string) { grantACLs(t, inside, name) }}
}

func grantACLs(t *testing.T, brokers, name string) {
	var bindings ck.ACLBindings
	allow := func(kind ck.ResourceType, prefix string, operations ...ck.ACLOperation) {
		for _, operation := range operations {
			bindings = append(bindings, ck.ACLBinding{
				Type: kind, Name: prefix, ResourcePatternType: ck.ResourcePatternTypePrefixed,
				Principal: "User:rekap", Host: "*", Operation: operation, PermissionType: ck.ACLPermissionTypeAllow,
			})
		}
	}
	const transactionalID = ck.ResourceType(5) // the client has no name for it
	for _, prefix := range []string{name, "connect-" + name} {
		allow(ck.ResourceTopic, prefix, ck.ACLOperationRead, ck.ACLOperationWrite, ck.ACLOperationCreate, ck.ACLOperationDescribeConfigs)
		allow(ck.ResourceGroup, prefix, ck.ACLOperationRead)
	}
	allow(transactionalID, name, ck.ACLOperationWrite)
	admin, err := ck.NewAdminClient(&ck.ConfigMap{"bootstrap.servers": brokers})
	testenv.Must(t, err)
	defer admin.Close()
	results, err := admin.CreateACLs(t.Context(), bindings)
	testenv.Must(t, err)
	for _, result := range results {
		testenv.Must(t, testenv.Unless(result.Error.Code() == ck.ErrNoError, "%v", result.Error))
	}
}

func kafkaLogin(t *testing.T, password, caFile string) string {
	return "REKAP_KAFKA_CONFIG=" + writeFile(t, "client.properties", "\ufeffsecurity.protocol=SASL_SSL\r\nsasl.mechanism=SCRAM-SHA-512\r\n"+
		"sasl.username=rekap\r\nsasl.password="+password+"\r\nssl.ca.location="+caFile+"\r\n")
}
