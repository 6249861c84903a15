package state

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// go-redis writes to standard error what it also returns as errors.
var silenceRedisLog = sync.OnceFunc(logging.Disable)

// Redis keeps each store in one hash, with a sorted set for its listed keys.
type Redis struct {
	client  redis.UniversalClient
	address string
}

// OpenRedis takes the URL of a server, of sentinels or of a cluster. It does not connect yet.
func OpenRedis(url string) (*Redis, error) {
	silenceRedisLog()
	client, address, err := newRedisClient(url)
	if err != nil {
		return nil, err
	}
	return &Redis{client: client, address: address}, nil
}

// Ping checks that Redis answers and will not evict state. In a cluster, every master must.
func (r *Redis) Ping(ctx context.Context) (err error) {
	if cluster, ok := r.client.(*redis.ClusterClient); ok {
		err = checkCluster(ctx, cluster)
	} else {
		err = checkServer(ctx, r.client, r.address)
	}
	if err != nil && !errors.As(err, new(unfitError)) {
		return fmt.Errorf("cannot reach Redis at %s: %w%s", r.address, err, adviceFor(err))
	}
	return err
}

// unfitError is about a server that answers, but cannot keep state.
type unfitError struct{ error }

// checkCluster passes over masters without slots: one that was replaced stays a master until it is back.
func checkCluster(ctx context.Context, cluster *redis.ClusterClient) error {
	ranges, err := cluster.ClusterSlots(ctx).Result() //nolint:staticcheck // its successor needs Redis 7
	if err != nil {
		cluster.ReloadState(ctx)
		return err
	}
	return cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
		owns := func(r redis.ClusterSlot) bool { return len(r.Nodes) > 0 && r.Nodes[0].Addr == master.NodeAddress() }
		if !slices.ContainsFunc(ranges, owns) {
			return nil
		}
		return checkServer(ctx, master, master.Options().Addr)
	})
}

func checkServer(ctx context.Context, server redis.Cmdable, address string) error {
	if err := server.Ping(ctx).Err(); err != nil {
		return err
	}
	// Some hosted servers refuse INFO; then there is nothing to check.
	switch info := server.Info(ctx).Val(); {
	case strings.Contains(info, "redis_mode:sentinel"):
		return unfitError{fmt.Errorf("the Redis at %s is a sentinel; write redis+sentinel://%[1]s/MASTER", address)}
	case strings.Contains(info, "maxmemory_policy:allkeys") && !strings.Contains(info, "\nmaxmemory:0\r"):
		return unfitError{fmt.Errorf("the Redis at %s may evict state when it is full; set its maxmemory-policy to noeviction", address)}
	default:
		return nil
	}
}

func adviceFor(err error) string {
	switch text := err.Error(); {
	case strings.Contains(text, "MOVED "):
		return "; if it is a cluster, write redis+cluster:// in the URL"
	case strings.Contains(text, "all sentinels") && strings.Contains(text, redis.Nil.Error()):
		return "; check the master's name in the URL"
	case strings.Contains(text, "all sentinels") && (strings.Contains(text, "NOAUTH") || strings.Contains(text, "WRONGPASS")):
		return "; check the URL's sentinel_username and sentinel_password"
	case strings.Contains(text, "NOAUTH") || strings.Contains(text, "WRONGPASS"):
		return "; check the user and password in the URL"
	case strings.Contains(text, "tls: "):
		return "; check the URL's tls_ca, tls_cert and tls_key"
	default:
		return ""
	}
}

// Close closes the connections.
func (r *Redis) Close() error { return r.client.Close() }

// Open implements Stores.
func (r *Redis) Open(name string, partition int32) Store {
	// The braces keep both keys in one slot of a cluster.
	prefix := fmt.Sprintf("rekap:{%s:%d}:", name, partition)
	return &redisStore{redis: r, values: prefix + "values", listed: prefix + "listed"}
}

// Release leaves the store to its next owner.
func (r *Redis) Release(string, int32) {}

// Shared implements Stores.
func (r *Redis) Shared() bool { return true }

func (r *Redis) failed(err error) error {
	if cluster, ok := r.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(context.Background()) // a dead master sends no redirect to its successor
	}
	return fmt.Errorf("using Redis at %s: %w%s", r.address, err, adviceFor(err))
}
