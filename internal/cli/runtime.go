package cli

import (
	"errors"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
)

// runtimeFlags are those of every service that keeps state.
type runtimeFlags struct {
	Redis          string   `placeholder:"URL" help:"Redis for the working copy of the state, such as redis://127.0.0.1:6379; also rediss, redis+sentinel and redis+cluster (default: in the process)."`
	RedisFile      string   `placeholder:"FILE" help:"File whose first line is that URL."`
	CommitInterval duration `default:"100ms" help:"Time between commits; while behind, ten times as long, up to 1s."`
	CacheMB        int      `default:"32" help:"The most MiB of state that each partition keeps in memory."`
}

func (f *runtimeFlags) Validate() error {
	var err error
	f.Redis, err = secretOf("--redis", f.Redis, f.RedisFile)
	f.RedisFile = "" // so that a second call changes nothing
	return errors.Join(
		err,
		checkThat(f.CommitInterval.Duration >= time.Millisecond && f.CommitInterval.Duration <= time.Minute,
			"--commit-interval must be from 1ms to 1m"),
		checkThat(f.CacheMB >= 1 && f.CacheMB <= 1<<20, "--cache-mb must be from 1 to 1048576"),
	)
}

// config lacks the job's names. The stores are those to use unless Redis is given.
func (f *runtimeFlags) config(p *process, cluster *kafka.Cluster, journals engine.Journals, stores state.Stores) (engine.Config, error) {
	if f.Redis != "" {
		redis, err := state.OpenRedis(f.Redis)
		if err != nil {
			return engine.Config{}, usagef("--redis: %w", err)
		}
		p.atExit(redis.Close)
		stores = redis
	}
	return engine.Config{
		Kafka: cluster, Journals: journals, Stores: stores,
		CommitInterval: f.CommitInterval.Duration, CacheBytes: f.CacheMB << 20, Log: p.log,
	}, nil
}
