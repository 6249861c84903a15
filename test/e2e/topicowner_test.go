package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestASecondJobIsRefusedTheSummaryTopic(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("perekam", "perekap", "sink")
	s.sendLive(exampleEvents(t)...)
	s.expectSummaries(exampleSummary)
	written := len(s.kafka().ReadAll(s.summaries))

	s.spawn("perekap-other", "--window", "1m", "--group", s.group+"-other").expectRefused("topic "+s.summaries, "job "+s.group+" ", "--summaries-topic", "--take-over")
	s.forget("perekap-other")
	if now := len(s.kafka().ReadAll(s.summaries)); now != written {
		t.Errorf("the topic went from %d to %d records", written, now)
	}
	s.expectSummaries(exampleSummary)
}

func TestAJoinIsRefusedAnotherJoinsTopicUntilItTakesItOver(t *testing.T) {
	withJoiner(t, func(_ *testing.T, j *joins) {
		const settings = "kind: stream-stream; window: 5s; out: {topic: @shared}"
		first, second := j.ownJoin("first", "", "", settings), j.ownJoin("second", "", "", settings)
		j.runJoins(first)
		j.send("first", j.record("first-l", "k", "a", 0), j.record("first-r", "k", "b", time.Second))
		j.processes[j.role].stop()

		j.spawn(j.role, "--join", second, "REKAP_JOIN=").expectRefused("job "+j.prefix+"first", "out.topic", "--take-over")
		j.spawn(j.role, "--join", second, "--take-over", "REKAP_JOIN=").awaitReady().stop()
		j.spawn(j.role).expectRefused("job " + j.prefix + "second")
		j.runOnly(second)
		j.send("second", j.record("second-l", "k", "c", 0), j.record("second-r", "k", "d", time.Second))
		j.expectJoined("shared", "k a|b", "k c|d")
	})
}

func TestStagingWithProductionsGroupIsRefusedBeforeItJoins(t *testing.T) {
	t.Parallel()
	production := newDeployed(t).start("perekam", "perekap", "sink")
	production.sendLive(exampleEvents(t)...)
	production.expectSummaries(exampleSummary)
	before := production.processes["perekap"].Stderr.String()

	redis := testenv.OwnRedis(t)
	staging := newDeployedOn(t, production.brokers, "REKAP_GROUP="+production.group, "REKAP_REDIS="+redis)
	staging.spawn("perekap").expectRefused("group "+production.group, production.events, staging.events)
	if keys := redisKeys(t, redis); len(keys) > 0 {
		t.Errorf("production's state was copied: %q", keys)
	}
	production.sendLive(exampleEvents(t)...)
	production.expectSummaries(exampleSummary)
	if since := strings.TrimPrefix(production.processes["perekap"].Stderr.String(), before); strings.Contains(since, "partitions") || strings.Contains(since, "fenced") {
		t.Errorf("production was disturbed:\n%s", since)
	}
}

func TestAJobThatHasLostItsStateIsRefusedItsOwnTopic(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("perekam", "perekap")
	s.sendLive(exampleEvents(t)...)
	s.awaitBooksRead(8)
	s.processes["perekap"].stop()
	changelog := engine.ChangelogTopic(s.group)
	_, err := s.admin().DeleteTopics(t.Context(), []string{changelog})
	testenv.Must(t, err)
	testenv.Eventually(t, func() error {
		_, err := s.kafka().Describe(t.Context(), changelog)
		return testenv.Unless(err != nil, "the changelog is still there")
	})

	s.spawn("perekap").expectRefused("would count from nothing", "--take-over")
	s.spawn("perekap", "--take-over").awaitReady()
	s.start("sink").expectSummaries(exampleSummary)
}
