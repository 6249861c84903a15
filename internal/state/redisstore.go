package state

import (
	"context"
	"errors"
	"slices"
	"unsafe"

	"github.com/redis/go-redis/v9"
)

// The stamp lives in the same hash as the values, so that neither can be lost without the other.
const stampField = "!stamp"

// Lists of arguments are allocated at this length, so that none is copied as it grows.
const argumentsPerCommand = 512

type redisStore struct {
	redis          *Redis
	values, listed string
}

func (s *redisStore) Get(ctx context.Context, keys []string) ([][]byte, Stamp, error) {
	args := append(make([]any, 0, len(keys)+3), "hmget", s.values)
	for i := range keys {
		args = append(args, &keys[i])
	}
	read := redis.NewSliceCmd(ctx, append(args, stampField)...)
	if err := s.redis.client.Process(ctx, read); err != nil {
		return nil, Stamp{}, s.redis.failed(err)
	}
	values := make([][]byte, len(read.Val()))
	for i, reply := range read.Val() {
		if text, ok := reply.(string); ok {
			values[i] = unsafe.Slice(unsafe.StringData(text), len(text)) // nothing else has the text
		}
	}
	stamp, err := ParseStamp(string(values[len(keys)]))
	return values[:len(keys)], stamp, err
}

func (s *redisStore) List(ctx context.Context, after string, limit int) ([]string, Stamp, error) {
	tx := s.redis.client.TxPipeline()
	keys := tx.ZRangeArgs(ctx, redis.ZRangeArgs{Key: s.listed, Start: "(" + after, Stop: "+", ByLex: true, Count: int64(limit)})
	stampReply := tx.HMGet(ctx, s.values, stampField)
	if _, err := tx.Exec(ctx); err != nil {
		return nil, Stamp{}, s.redis.failed(err)
	}
	text, _ := stampReply.Val()[0].(string)
	stamp, err := ParseStamp(text)
	return keys.Val(), stamp, err
}

func (s *redisStore) Apply(ctx context.Context, expect, next Stamp, changes []Change) error {
	return s.write(ctx, expect, next, func(tx redis.Pipeliner) {
		set, unset := &command{name: "hset", key: s.values}, &command{name: "hdel", key: s.values}
		list, unlist := &command{name: "zadd", key: s.listed}, &command{name: "zrem", key: s.listed}
		for i := range changes {
			c := &changes[i]
			key := &c.Key // a pointer goes into an interface without an allocation
			if c.Value != nil {
				set.add(key, c.Value)
			} else {
				unset.add(key)
			}
			switch {
			case !isListed(c.Key):
			case c.Value == nil:
				unlist.add(key)
			case !c.Replaces:
				list.add("0", key)
			}
		}
		for _, args := range slices.Concat(unset.pieces, set.pieces, unlist.pieces, list.pieces) {
			tx.Do(ctx, args...)
		}
	})
}

// command is one that takes any number of arguments, cut into several.
type command struct {
	name, key string
	pieces    [][]any
}

func (c *command) add(args ...any) {
	if len(c.pieces) == 0 || len(c.pieces[len(c.pieces)-1])+len(args) > argumentsPerCommand {
		c.pieces = append(c.pieces, append(make([]any, 0, argumentsPerCommand), c.name, c.key))
	}
	last := &c.pieces[len(c.pieces)-1]
	*last = append(*last, args...)
}

func (s *redisStore) Clear(ctx context.Context, expect, next Stamp) error {
	return s.write(ctx, expect, next, func(tx redis.Pipeliner) { tx.Unlink(ctx, s.values, s.listed) })
}

// write is a transaction that fails if the hash has changed since its stamp was
// read. A script would save round trips, but costs Redis a copy of every argument.
func (s *redisStore) write(ctx context.Context, expect, next Stamp, queue func(redis.Pipeliner)) error {
	var refusal error
	err := s.redis.client.Watch(ctx, func(watching *redis.Tx) error {
		text, err := watching.HGet(ctx, s.values, stampField).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		var current Stamp
		var admitted bool
		if current, refusal = ParseStamp(text); refusal == nil {
			admitted, refusal = admit(current, expect, next)
		}
		if !admitted {
			return nil
		}
		commands, err := watching.TxPipelined(ctx, func(tx redis.Pipeliner) error {
			queue(tx)
			tx.HSet(ctx, s.values, stampField, next.String())
			return nil
		})
		return causeOf(err, commands)
	}, s.values)
	switch {
	case errors.Is(err, redis.TxFailedErr):
		return ErrStampMismatch
	case err != nil:
		return s.redis.failed(err)
	default:
		return refusal
	}
}

// causeOf looks behind EXECABORT, which only says that some command was refused.
func causeOf(err error, commands []redis.Cmder) error {
	for _, command := range commands {
		if redis.IsExecAbortError(err) && command.Err() != nil {
			err = command.Err()
		}
	}
	return err
}
