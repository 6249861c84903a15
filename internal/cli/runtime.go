package cli

import (
	"errors"
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/settings"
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
	f.Redis, err = app.Secret("--redis", f.Redis, f.RedisFile)
	f.RedisFile = "" // so that a second call changes nothing
	return errors.Join(
		err,
		settings.Require(f.CommitInterval.Duration >= time.Millisecond && f.CommitInterval.Duration <= time.Minute,
			"--commit-interval must be from 1ms to 1m"),
		settings.Require(f.CacheMB >= 1 && f.CacheMB <= 1<<20, "--cache-mb must be from 1 to 1048576"),
	)
}

func (f *runtimeFlags) settings() app.State {
	return app.State{Redis: f.Redis, CommitInterval: f.CommitInterval.Duration, CacheBytes: f.CacheMB << 20}
}
