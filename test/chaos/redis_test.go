package chaos

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/rekap/rekap/internal/testing/testenv"
)

const sentinelName = "rekap"

type redisNode struct {
	*server
	client *redis.Client
}

// redisPair is a primary and its replica, under a Sentinel.
type redisPair struct {
	t                *testing.T
	primary, replica redisNode
	sentinel         *redis.SentinelClient
	sentinelAddress  string
	// snapshot is a dump from earlier in the run, and snapshotMark the value of its key "mark".
	snapshot     []byte
	snapshotMark string
}

func startRedis(t *testing.T) *redisPair {
	logging.Disable()
	newNode := func(name string) redisNode {
		s := newServer(t, name, "PING\r\n")
		client := redis.NewClient(&redis.Options{Addr: s.address, ReadTimeout: timeout})
		t.Cleanup(func() { _ = client.Close() })
		return redisNode{s, client}
	}
	r := &redisPair{t: t, primary: newNode("redis-a"), replica: newNode("redis-b")}
	r.primary.start(nil)
	r.startReplica()

	sentinel := newServer(t, "sentinel", "PING\r\n")
	config := filepath.Join(sentinel.dir, "sentinel.conf")
	// Only the failover fault shortens down-after, so that each other fault of Redis stays what it is.
	testenv.Must(t, os.WriteFile(config, fmt.Appendf(nil,
		"bind 127.0.0.1\nport %s\nsentinel monitor %s 127.0.0.1 %s 1\nsentinel down-after-milliseconds %[2]s 600000\nsentinel failover-timeout %[2]s 5000\n",
		port(sentinel.address), sentinelName, port(r.primary.link.Address)), 0o600))
	sentinel.run(testenv.Program(t, "redis-server"), config, "--sentinel")
	sentinel.awaitAnswer()
	r.sentinel, r.sentinelAddress = redis.NewSentinelClient(&redis.Options{Addr: sentinel.address}), sentinel.address
	t.Cleanup(func() { _ = r.sentinel.Close() })
	testenv.Must(t, r.sentinel.Process(t.Context(),
		redis.NewStatusCmd(t.Context(), "sentinel", "debug", "info-period", 500, "publish-period", 500, "tilt-period", 1000)))
	return r
}

func (r *redisPair) url() string { return "redis+sentinel://" + r.sentinelAddress + "/" + sentinelName }

func (n redisNode) dumpPath() string { return filepath.Join(n.dir, "dump.rdb") }

// start gives the node the data of a snapshot, or none.
func (n redisNode) start(snapshot []byte, args ...string) {
	if err := os.Remove(n.dumpPath()); !errors.Is(err, fs.ErrNotExist) {
		testenv.Must(n.t, err)
	}
	if snapshot != nil {
		testenv.Must(n.t, os.WriteFile(n.dumpPath(), snapshot, 0o600))
	}
	n.run(testenv.Program(n.t, "redis-server"), append([]string{
		"--bind", "127.0.0.1", "--port", port(n.address), "--dir", n.dir, "--save", "",
		"--repl-diskless-sync-delay", "0", "--replica-announce-port", port(n.link.Address),
	}, args...)...)
	await(n.t, func() error { return n.client.Ping(n.t.Context()).Err() })
}

func (r *redisPair) startReplica() {
	r.replica.start(nil, "--replicaof", "127.0.0.1", port(r.primary.link.Address))
}

func (n redisNode) info(section, field string) string {
	_, rest, _ := strings.Cut(n.client.Info(n.t.Context(), section).Val(), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// mark writes a value by which a later fault can tell what the primary's data went back to.
func (r *redisPair) mark() string {
	mark := testenv.Name()
	testenv.Must(r.t, r.primary.client.Set(r.t.Context(), "mark", mark, 0).Err())
	return mark
}

func (r *redisPair) takeSnapshot() {
	r.snapshotMark = r.mark()
	await(r.t, func() error { return r.primary.client.Save(r.t.Context()).Err() }) // refused while the replica is being sent one
	var err error
	r.snapshot, err = os.ReadFile(r.primary.dumpPath())
	testenv.Must(r.t, err)
}

// awaitReplica waits until Sentinel could promote the replica.
func (r *redisPair) awaitReplica() {
	await(r.t, func() error {
		replicas, err := r.sentinel.Replicas(r.t.Context(), sentinelName).Result()
		ready := len(replicas) == 1 && replicas[0]["flags"] == "slave" && replicas[0]["master-link-status"] == "ok" &&
			r.replica.info("replication", "master_link_status") == "up"
		return errors.Join(err, testenv.Unless(ready, "Sentinel's replicas are %v", replicas))
	})
}
