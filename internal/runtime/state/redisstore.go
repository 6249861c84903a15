package state

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/redis/go-redis/v9"
)

const (
	// The stamp lives in the same hash as the values, so that neither can be lost without the other.
	stampField = "!stamp"
	// Each write ends by noting how many entries the hash and the sorted set have, and each read compares.
	// That shows a field or a key which something else has deleted.
	sizeField  = "!size"
	sizeScript = `return redis.call('hset', KEYS[1], ARGV[1], redis.call('hlen', KEYS[1]) .. ' ' .. redis.call('zcard', KEYS[2]))`
)

// Lists of arguments are allocated at this length, so that none is copied as it grows.
const argumentsPerCommand = 512

type redisStore struct {
	redis          *Redis
	values, listed string
}

// queueStampRead returns the function that gives the stamp once the pipeline has run.
func (s *redisStore) queueStampRead(ctx context.Context, pipeline redis.Pipeliner) func() (Stamp, error) {
	fields := pipeline.HMGet(ctx, s.values, stampField, sizeField)
	values, listed := pipeline.HLen(ctx, s.values), pipeline.ZCard(ctx, s.listed)
	return func() (Stamp, error) {
		text, _ := fields.Val()[0].(string)
		size, _ := fields.Val()[1].(string)
		stamp, err := ParseStamp(text)
		stamp.Damaged = text != "" && size != fmt.Sprint(values.Val(), listed.Val())
		return stamp, err
	}
}

// read runs commands in one transaction with a read of the stamp.
func (s *redisStore) read(ctx context.Context, queue func(redis.Pipeliner)) (Stamp, error) {
	tx := s.redis.client.TxPipeline()
	queue(tx)
	stamp := s.queueStampRead(ctx, tx)
	if commands, err := tx.Exec(ctx); err != nil {
		return Stamp{}, s.redis.failed(causeOf(err, commands))
	}
	return stamp()
}

func (s *redisStore) Get(ctx context.Context, keys []string) ([][]byte, Stamp, error) {
	args := append(make([]any, 0, len(keys)+2), "hmget", s.values)
	for i := range keys {
		args = append(args, &keys[i])
	}
	replies := redis.NewSliceCmd(ctx, args...)
	stamp, err := s.read(ctx, func(tx redis.Pipeliner) {
		if len(keys) > 0 {
			_ = tx.Process(ctx, replies) // it only queues
		}
	})
	values := make([][]byte, len(keys))
	for i, reply := range replies.Val() {
		if text, ok := reply.(string); ok {
			values[i] = unsafe.Slice(unsafe.StringData(text), len(text)) // nothing else has the text
		}
	}
	return values, stamp, err
}

func (s *redisStore) List(ctx context.Context, after string, limit int) ([]string, Stamp, error) {
	var keys *redis.StringSliceCmd
	stamp, err := s.read(ctx, func(tx redis.Pipeliner) {
		keys = tx.ZRangeArgs(ctx, redis.ZRangeArgs{Key: s.listed, Start: "(" + after, Stop: "+", ByLex: true, Count: int64(limit)})
	})
	return keys.Val(), stamp, err
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`).Replace

func (s *redisStore) Search(ctx context.Context, suffix, cursor string) (keys []string, next string, stamp Stamp, err error) {
	const fieldsPerCall = 10_000
	from, _ := strconv.ParseUint(cursor, 10, 64) // the start is 0
	var scan *redis.ScanCmd
	stamp, err = s.read(ctx, func(tx redis.Pipeliner) { scan = tx.HScan(ctx, s.values, from, "*"+escapeGlob(suffix), fieldsPerCall) })
	pairs, to := scan.Val()
	for pair := range slices.Chunk(pairs, 2) {
		if pair[0] != stampField && pair[0] != sizeField {
			keys = append(keys, pair[0])
		}
	}
	if to != 0 {
		next = strconv.FormatUint(to, 10)
	}
	return keys, next, stamp, err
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

// write is a transaction that fails if the store has changed since its stamp was
// read. One script for all of it would save round trips, but costs Redis a copy of every argument.
func (s *redisStore) write(ctx context.Context, expect, next Stamp, queue func(redis.Pipeliner)) error {
	var refusal error
	err := s.redis.client.Watch(ctx, func(watching *redis.Tx) error {
		pipeline := watching.Pipeline()
		stamp := s.queueStampRead(ctx, pipeline)
		if _, err := pipeline.Exec(ctx); err != nil {
			return err
		}
		var current Stamp
		var admitted bool
		if current, refusal = stamp(); refusal == nil {
			admitted, refusal = admit(current, expect, next)
		}
		if !admitted {
			return nil
		}
		commands, err := watching.TxPipelined(ctx, func(tx redis.Pipeliner) error {
			queue(tx)
			tx.HSet(ctx, s.values, stampField, next.String(), sizeField, "")
			tx.Eval(ctx, sizeScript, []string{s.values, s.listed}, sizeField)
			return nil
		})
		return causeOf(err, commands)
	}, s.values, s.listed)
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
