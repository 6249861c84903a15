package chaos

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/redis/go-redis/v9"

	"github.com/rekap/rekap/internal/testing/testenv"
)

const rebuilt = "restored the working copy"

// killLeader kills the broker that leads some partition, which may be a coordinator's. It catches up again during the next faults.
func killLeader(s *system, _ string, random *rand.Rand) {
	k := s.kafka
	topics := k.awaitWhole().Topics
	topic := topics[pick(random, slices.Sorted(maps.Keys(topics)))]
	was := pick(random, topic.Partitions)
	k.nodes[was.Leader].Kill()
	await(s.t, func() error {
		moved := slices.ContainsFunc(k.metadata().Topics[topic.Topic].Partitions, func(is ck.PartitionMetadata) bool {
			return is.ID == was.ID && is.Leader >= 0 && is.Leader != was.Leader
		})
		return testenv.Unless(moved, "%s partition %d has no new leader", topic.Topic, was.ID)
	})
	k.start(int(was.Leader))
}

func emptyRedis(s *system, _ string, _ *rand.Rand) { s.restartRedis(nil, "") }

func rollRedisBack(s *system, _ string, random *rand.Rand) {
	s.restartRedis(s.redis.snapshot, s.redis.snapshotMark)
	if random.IntN(2) == 0 { // otherwise the next rollback goes further back
		s.redis.takeSnapshot()
	}
}

func (s *system) restartRedis(snapshot []byte, wantMark string) {
	primary := s.redis.primary
	s.redis.mark()
	primary.Kill()
	since := s.logLength()
	primary.start(snapshot)
	if mark, err := primary.client.Get(s.t.Context(), "mark").Result(); mark != wantMark || err != nil && !errors.Is(err, redis.Nil) {
		s.t.Fatalf("Redis came back with the mark %q, not %q: %v", mark, wantMark, err)
	}
	s.awaitSaid(since, rebuilt)
}

// deleteRedisKeys deletes the hash or the sorted set of each store, as a careless cleanup would.
func deleteRedisKeys(s *system, _ string, random *rand.Rand) {
	s.harmStores(func(primary *redis.Client, values, listed string) (int64, error) {
		return primary.Del(s.t.Context(), pick(random, []string{values, listed})).Result()
	})
}

// deleteRedisFields takes from each store its checkpoint, some of its values, or a listed key.
func deleteRedisFields(s *system, _ string, random *rand.Rand) {
	ctx := s.t.Context()
	s.harmStores(func(primary *redis.Client, values, listed string) (int64, error) {
		switch random.IntN(4) {
		case 0:
			return primary.HDel(ctx, values, "!checkpoint").Result()
		case 1:
			removed, err := primary.ZPopMin(ctx, listed).Result()
			return int64(len(removed)), err
		}
		fields, err := primary.HKeys(ctx, values).Result()
		fields = slices.DeleteFunc(fields, func(field string) bool { return strings.HasPrefix(field, "!") || random.IntN(2) == 0 })
		if len(fields) == 0 {
			return 0, err
		}
		return primary.HDel(ctx, values, fields...).Result()
	})
}

// harmStores deletes something from each task's store, and waits for a restore. harm returns how much it deleted.
func (s *system) harmStores(harm func(primary *redis.Client, values, listed string) (int64, error)) {
	primary, since := s.redis.primary.client, s.logLength()
	hashes, err := primary.Keys(s.t.Context(), "rekap:*:values").Result()
	if len(hashes) == 0 {
		s.t.Fatalf("Redis has no store: %v", err)
	}
	slices.Sort(hashes)
	for _, values := range hashes {
		await(s.t, func() error {
			deleted, err := harm(primary, values, strings.TrimSuffix(values, "values")+"listed")
			return errors.Join(err, testenv.Unless(deleted > 0, "nothing of %s was deleted", values))
		})
	}
	s.awaitSaid(since, rebuilt)
}

// failRedisOver has Sentinel promote the replica: after the primary's death, or by order while the primary still takes writes, which are lost.
func failRedisOver(s *system, _ string, random *rand.Rand) {
	r, ctx := s.redis, s.t.Context()
	r.awaitReplica()
	// Only the services send WATCH, before each write, and it is not replicated.
	watches := func(node redisNode) string { return node.info("commandstats", "cmdstat_watch") }
	before := watches(r.replica)
	dies := random.IntN(2) == 0
	if dies {
		r.primary.Kill()
		testenv.Must(s.t, r.sentinel.Set(ctx, sentinelName, "down-after-milliseconds", "1000").Err())
	}
	await(s.t, func() error {
		state, err := r.sentinel.Master(ctx, sentinelName).Result()
		if state["port"] == port(r.replica.link.Address) {
			return nil
		}
		if !dies && state["flags"] == "master" {
			err = r.sentinel.Failover(ctx, sentinelName).Err()
		}
		return errors.Join(err, testenv.Unless(false, "Sentinel's primary is %v", state))
	})
	testenv.Must(s.t, r.sentinel.Set(ctx, sentinelName, "down-after-milliseconds", "600000").Err())
	if r.primary, r.replica = r.replica, r.primary; dies {
		r.startReplica()
	}
	r.mark() // a replica would refuse it
	await(s.t, func() error {
		now := watches(r.primary)
		return testenv.Unless(now != "" && now != before, "no service has written to the new primary")
	})
}

func exhaustRedis(s *system, _ string, random *rand.Rand) {
	primary, since := s.redis.primary.client, s.logLength()
	testenv.Must(s.t, primary.ConfigSet(s.t.Context(), "maxmemory", "1").Err())
	s.awaitSaid(since, "Redis.*(OOM|out of memory)")
	time.Sleep(between(random, 0, 3*time.Second))
	testenv.Must(s.t, primary.ConfigSet(s.t.Context(), "maxmemory", "0").Err())
}

// restartPostgres is a fast shutdown, or an immediate one, which is followed by crash recovery.
func restartPostgres(s *system, _ string, random *rand.Rand) {
	before := s.postgres.startedAt()
	s.postgres.Signal(pick(random, []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT}))
	s.postgres.AwaitExit()
	time.Sleep(between(random, 0, 2*time.Second))
	if s.postgres.start(); !s.postgres.startedAt().After(before) {
		s.t.Fatal("PostgreSQL did not restart")
	}
}
