package main

import (
	"context"
	"net"
	"os/exec"
	"strconv"

	"github.com/redis/go-redis/v9"
)

type redisServer struct {
	*process
	address string
}

// startRedis gives a run a server of its own, so that all its time and memory are that run's.
func (l *lab) startRedis(ctx context.Context) (*redisServer, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(address)
	p, err := launch(exec.Command("redis-server", "--bind", host, "--port", port, "--save", "", "--dir", l.Work))
	if err != nil {
		return nil, err
	}
	if err = p.awaitListening(ctx, address); err != nil {
		p.stop()
	}
	return &redisServer{p, address}, err
}

func (r *redisServer) url() string { return "redis://" + r.address }

// heldBytes is what maxmemory limits.
func (r *redisServer) heldBytes(ctx context.Context) (float64, error) {
	client := redis.NewClient(&redis.Options{Addr: r.address})
	defer client.Close()
	info := client.InfoMap(ctx, "memory")
	if err := info.Err(); err != nil {
		return 0, err
	}
	return strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
}
