package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// harmedRedis is the keys of a job with one task, for a test to damage.
type harmedRedis struct {
	t              *testing.T
	client         *redis.Client
	values, listed string
	// earlier is the hash as it was before the latest writes.
	earlier map[string]string
}

func (s *system) redisOf(store string) *harmedRedis {
	options, err := redis.ParseURL(s.setting("REKAP_REDIS"))
	testenv.Must(s.t, err)
	r := &harmedRedis{t: s.t, client: redis.NewClient(options), values: "rekap:{" + store + ":0}:values", listed: "rekap:{" + store + ":0}:listed"}
	s.t.Cleanup(func() { _ = r.client.Close() })
	r.earlier, err = r.client.HGetAll(s.t.Context(), r.values).Result()
	testenv.Must(s.t, err)
	return r
}

func (r *harmedRedis) loseLatestWrites() {
	_, err := r.client.TxPipelined(r.t.Context(), func(tx redis.Pipeliner) error {
		tx.Del(r.t.Context(), r.values)
		return tx.HSet(r.t.Context(), r.values, r.earlier).Err()
	})
	testenv.Must(r.t, err)
}

func (r *harmedRedis) deleteFields(matches func(field string) bool) {
	fields, err := r.client.HKeys(r.t.Context(), r.values).Result()
	testenv.Must(r.t, err)
	deleted := 0
	for _, field := range fields {
		if matches(field) {
			testenv.Must(r.t, r.client.HDel(r.t.Context(), r.values, field).Err())
			deleted++
		}
	}
	if deleted == 0 {
		r.t.Fatalf("none of %q is to be deleted", fields)
	}
}

var redisHarms = map[string]func(*harmedRedis){
	"latest writes": (*harmedRedis).loseLatestWrites,
	"checkpoint":    func(r *harmedRedis) { r.deleteFields(func(field string) bool { return field == "!checkpoint" }) },
	"values": func(r *harmedRedis) {
		r.deleteFields(func(field string) bool { return !strings.HasPrefix(field, "!") })
	},
	"listed": func(r *harmedRedis) { testenv.Must(r.t, r.client.Del(r.t.Context(), r.listed).Err()) },
}

func (s *system) sendCounting(from, to int) {
	var events []event.Event
	for n := from; n < to; n++ {
		events = append(events, reading(fmt.Sprint(n), "a", "08:10", 4))
	}
	s.sendLive(events...)
	s.drain()
}

// answersRightOrNotAtAll returns an error while a query is unavailable, and fails the test at any wrong answer.
func (s *system) answersRightOrNotAtAll(role string, want int64) error {
	api := s.client(role).Summaries
	one, err := api.GetSummary(s.t.Context(), &rekapv1.GetSummaryRequest{DeviceId: "a"})
	if status.Code(err) != codes.Unavailable && one.GetSummary().GetCount() != want {
		s.t.Fatalf("GetSummary answers %v, %v; want a count of %d", one, err, want)
	}
	all, listErr := api.ListLatestSummaries(s.t.Context(), new(rekapv1.ListLatestSummariesRequest))
	if status.Code(listErr) != codes.Unavailable && (len(all.GetSummaries()) != 1 || all.GetSummaries()[0].GetCount() != want) {
		s.t.Fatalf("ListLatestSummaries answers %v, %v; want a count of %d", all, listErr, want)
	}
	return errors.Join(err, listErr)
}

func TestWhatRedisLosesIsNoticedAndRebuilt(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		role, count := "perekap", 10
		if s.processes["up"] != nil {
			role = "up"
		}
		s.sendCounting(0, count)
		for _, name := range slices.Sorted(maps.Keys(redisHarms)) {
			t.Log(name)
			r := s.redisOf(s.group + ":rangkuman-jam")
			s.sendCounting(count, count+10)
			count += 10
			redisHarms[name](r)
			testenv.Eventually(t, func() error { return s.answersRightOrNotAtAll(role, int64(count)) })
		}
		s.sendCounting(0, count+1)
		s.expectBooks(int64(2*count+1), int64(count+1), int64(count), 0, 0)
	}, "REKAP_PARTITIONS=1", "REKAP_REDIS="+testenv.OwnRedis(t))
}

// The owner cannot notice anything here, so the instance that is asked must.
func TestAStandbyDoesNotAnswerFromARedisThatWentBack(t *testing.T) {
	t.Parallel()
	s := newDeployed(t, "REKAP_PARTITIONS=1").start("perekam", "perekap-a", "perekap-b", "sink")
	roles := s.awaitOwners(0, 1)
	standby, owner := roles[0], roles[1]
	s.sendCounting(0, 10)
	r := s.redisOf(s.group + ":rangkuman-jam")
	s.sendCounting(10, 20)
	s.processes[owner].Signal(syscall.SIGSTOP)
	r.loseLatestWrites()
	testenv.Eventually(t, func() error { return s.answersRightOrNotAtAll(standby, 20) })
}

func TestAJoinRebuildsWhatRedisLoses(t *testing.T) {
	withJoiner(t, func(_ *testing.T, j *joins) {
		j.createTopics(1, "j-don", "j-tt")
		j.runJoins(j.ordersJoin("kept", "kind: stream-stream; type: inner; window: 1h"))
		for i, name := range []string{"latest writes", "checkpoint", "values"} {
			r, pair := j.redisOf(j.prefix+"kept:join"), j.orders(i, 1, time.Second, time.Second)
			j.kafka().Produce(pair[0])
			j.awaitRead(j.api(), "kept", 2*i+1)
			redisHarms[name](r)
			j.processes[j.role].stop() // so that the order is not cached
			j.start(j.role)
			j.kafka().Produce(pair[1])
			j.expectOrdersJoined("kept", i+1)
		}
	}, "REKAP_REDIS="+testenv.OwnRedis(t))
}

func redisKeys(t *testing.T, url string) []string {
	options, err := redis.ParseURL(url)
	testenv.Must(t, err)
	client := redis.NewClient(options)
	defer client.Close()
	keys, err := client.Keys(t.Context(), "*").Result()
	testenv.Must(t, err)
	return keys
}
