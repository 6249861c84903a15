// Package kafka is rekap's only use of the Kafka client: topics, bounded reads,
// acknowledged writes, transactions and groups.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/rekap/rekap/internal/kafka/registry"
	"github.com/rekap/rekap/internal/serde"
)

const (
	adminTimeout = 10 * time.Second
	// Each admin call holds a thread while it waits.
	maxAdminCalls = 16
)

// EmbeddedUser logs in to an embedded broker that has a password.
const EmbeddedUser = "rekap"

// Config says how to reach a cluster.
type Config struct {
	// Brokers is HOST:PORT,…
	Brokers string
	// Properties have the settings for SASL and TLS, if any.
	Properties Properties
	// Registry has the schemas of the cluster's records, and may be nil.
	Registry *registry.Registry
	// Replication is for new topics. Zero means 3, or the size of a smaller cluster.
	Replication int
	// SessionTimeout is how long a group waits for a silent instance before it moves that instance's partitions.
	SessionTimeout time.Duration
	// Solo means that the broker is part of this process. No other instance can
	// exist then, so this one owns every partition without joining a group.
	Solo bool
	// Password is that of the embedded broker, if it wants one.
	Password string
	// TrustTopicNames accepts brokers that give their topics no ids.
	TrustTopicNames bool
	Log             *slog.Logger
}

// Cluster makes clients, and answers questions about topics.
type Cluster struct {
	config Config
	// The admin client borrows a producer's connections, because only a producer reports their errors.
	connection *Producer
	admin      *ck.AdminClient
	spares     spareClients
	cleared    clearedEnds
	consumers  consumerPool
	leaders    *lru.Cache[string, knownLeaders]

	adminCalls, offsetsClients, ownConsumers *semaphore.Weighted
}

// Connect returns at once; connections are made in the background.
func Connect(config Config) (*Cluster, error) {
	if config.Solo && len(config.Properties.values) > 0 {
		return nil, errors.New("--kafka-config is not for the embedded broker; add --kafka")
	}
	c := &Cluster{
		config: config, adminCalls: semaphore.NewWeighted(maxAdminCalls),
		offsetsClients: semaphore.NewWeighted(maxOffsetsClients), ownConsumers: semaphore.NewWeighted(maxOwnConsumers),
	}
	c.leaders, _ = lru.New[string, knownLeaders](maxTopicsLeaders) // it fails only for a size below 1
	var err error
	if c.connection, err = c.newProducer("admin", nil); err != nil {
		if len(config.Properties.values) > 0 {
			err = fmt.Errorf("%w; check --kafka-config", err)
		}
		return nil, err
	}
	if c.admin, err = ck.NewAdminClientFromProducer(c.connection.client); err != nil {
		c.connection.Close()
		return nil, err
	}
	return c, nil
}

// Registry is nil if there is none.
func (c *Cluster) Registry() *registry.Registry {
	if c == nil {
		return nil
	}
	return c.config.Registry
}

// Schemas is Registry as logic takes it.
func (c *Cluster) Schemas() serde.Schemas {
	if c.Registry() == nil {
		return nil
	}
	return c.config.Registry
}

// Close must follow the last use of the Cluster.
func (c *Cluster) Close() {
	c.spares.close()
	c.admin.Close()
	c.connection.Close()
}

// inTurn is for the admin calls that clients' requests can cause.
func inTurn[T any](ctx context.Context, c *Cluster, call func() (T, error)) (none T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	if err := c.adminCalls.Acquire(ctx, 1); err != nil {
		return none, fmt.Errorf("waiting for earlier requests to Kafka: %w", err)
	}
	defer c.adminCalls.Release(1)
	return call()
}

// Ping checks that a broker answers.
func (c *Cluster) Ping(ctx context.Context) error {
	_, err := c.liveBrokers(ctx)
	return err
}

func (c *Cluster) liveBrokers(ctx context.Context) ([]ck.Node, error) {
	const timeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	description, err := c.admin.DescribeCluster(ctx, ck.SetAdminRequestTimeout(timeout))
	if err != nil {
		if cause := c.connection.lastError.Load(); cause != nil {
			err = withAdvice(*cause)
		}
		return nil, fmt.Errorf("cannot reach Kafka at %s: %w", c.config.Brokers, err)
	}
	c.connection.lastError.Store(nil)
	return description.Nodes, nil
}

func withAdvice(cause ck.Error) error {
	if cause.Code() == ck.ErrAuthentication || cause.Code() == ck.ErrSsl {
		return fmt.Errorf("%w; check the login and the certificates in --kafka-config", cause)
	}
	return cause
}

func (c *Cluster) clientConfig(role string, settings ...ck.ConfigMap) *ck.ConfigMap {
	config := ck.ConfigMap{
		"bootstrap.servers":        c.config.Brokers,
		"client.id":                "rekap-" + role,
		"allow.auto.create.topics": false, // such topics would get the broker's settings
		"enable.metrics.push":      false,
		"log_level":                0,  // errors arrive as events, and are logged where they matter
		"reconnect.backoff.ms":     20, // half of this also passes between a new client's first connections
		"reconnect.backoff.max.ms": 1000,
		"socket.keepalive.enable":  true,
		"socket.nagle.disable":     true,
	}
	if c.config.Password != "" {
		maps.Copy(config, ck.ConfigMap{
			"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": EmbeddedUser, "sasl.password": c.config.Password,
		})
	}
	maps.Copy(config, c.config.Properties.values)
	for _, more := range settings {
		maps.Copy(config, more)
	}
	return &config
}

// consumerSettings never lets the client choose or store an offset.
func consumerSettings(group string) ck.ConfigMap {
	return ck.ConfigMap{
		"group.id":                 group,
		"group.protocol":           "classic",
		"auto.offset.reset":        "error",
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
		"isolation.level":          "read_committed",
	}
}

// isOutage reports whether the client gets over err by itself, once a broker is back.
func isOutage(err ck.Error) bool {
	switch err.Code() {
	case ck.ErrTransport, ck.ErrAllBrokersDown, ck.ErrResolve, ck.ErrTimedOut:
		return !err.IsFatal()
	default:
		return false
	}
}

func hasCode(err error, code ck.ErrorCode) bool {
	kafkaErr, ok := errors.AsType[ck.Error](err)
	return ok && kafkaErr.Code() == code
}

// asError turns the client's "no error" value into nil.
func asError(err ck.Error) error {
	if err.Code() == ck.ErrNoError {
		return nil
	}
	return err
}
