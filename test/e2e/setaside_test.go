package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const thirtyDaysMs = "2592000000"

// refused runs a client command that must fail, and returns what it said.
func (s *system) refused(args ...string) string {
	s.t.Helper()
	return spawn(s.t, "", append(args, s.addrSetting())...).expectExit(1).Stderr.String()
}

func (s *system) expectNoWarning(part string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		warnings := s.status().Warnings
		return testenv.Unless(!slices.ContainsFunc(warnings, func(w string) bool { return strings.Contains(w, part) }), "status still says %q", warnings)
	})
}

func (s *system) awaitRetention(wantMs string, topics ...string) {
	s.t.Helper()
	cluster := s.kafka()
	for _, topic := range topics {
		testenv.Eventually(s.t, func() error {
			settings, err := cluster.TopicSettings(s.t.Context(), topic)
			return testenv.Unless(settings["retention.ms"] == wantMs, "%s has retention.ms=%s, want %s; %v", topic, settings["retention.ms"], wantMs, err)
		})
	}
}

// awaitSetAside waits until a job's list has just these values.
func (s *system) awaitSetAside(job string, want ...string) {
	s.t.Helper()
	api := s.client().SetAside
	testenv.Eventually(s.t, func() error {
		page, err := api.ListSetAside(s.t.Context(), &rekapv1.ListSetAsideRequest{Name: job})
		var values []string
		for _, r := range page.GetRecords() {
			values = append(values, string(r.GetValue()))
		}
		return testenv.Unless(err == nil && slices.Equal(values, want), "set aside are %q, want %q; %v", values, want, err)
	})
}

func (s *system) sendRaw(topic string, values ...string) {
	cluster := s.kafka()
	for _, value := range values {
		cluster.Produce(stream.Record{Topic: topic, Key: []byte("k"), Value: []byte(value)})
	}
}

func TestSetAsideRecordsStayUntilTheyAreCleared(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.awaitRetention("-1", s.group+kafka.SetAsideSuffix)
		s.sendRaw(s.events, "first", "second")
		s.awaitSetAside("", "first", "second")
		listing := spawn(t, "", "set-aside", "--records", s.addrSetting()).expectExit(0).Stderr.String()
		token := regexp.MustCompile(`clear --through (\S+)`).FindStringSubmatch(listing)[1]

		s.sendRaw(s.events, "third")
		s.awaitWarning("3 events set aside as invalid", "rekap set-aside clear")
		expectContains(t, s.refused("set-aside", "clear", "--through", "00000000-2"), "is not from a list of")
		for range 2 {
			s.run("set-aside", "clear", "--through", token)
			s.awaitSetAside("", "third")
		}
		s.awaitWarning("1 event set aside as invalid")

		expectContains(t, s.run("set-aside", "clear", "--format", "csv"), "\ninvalid,,1,")
		s.expectNoWarning("set aside")
		role := s.perekapRole()
		s.processes[role].Kill()
		s.start(role).awaitSetAside("")
		s.expectBooks(3, 0, 0, 3, 0)
		s.expectNoWarning("set aside")
		s.sendRaw(s.events, "fourth")
		s.awaitSetAside("", "fourth")
		s.awaitWarning("1 event set aside as invalid")
	})
}

func TestAJoinsSetAsideRecordsAreListedAndClearedByName(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		j.createTopics(1, "j-don", "j-tt")
		name := j.prefix + "paid"
		j.runJoins(j.file("name: @paid; kind: stream-stream; window: 5s; left: {topic: @j-don, time: at}; right: {topic: @j-tt}; out: {topic: @paid}"))
		j.awaitRetention("-1", name+kafka.SetAsideSuffix)
		j.sendRaw(j.prefix+"j-don", "no time")
		j.awaitSetAside(name, "no time")
		j.awaitWarning("set aside", "rekap set-aside clear --name "+name)
		expectContains(t, j.run("set-aside", "--name", name, "--records", "--format", "csv"), "\ninvalid,,"+j.prefix+"j-don,0,0,", ",no time,k\n")
		expectContains(t, j.refused("set-aside", "--name", "other"), `no job is named "other"`, name)
		if j.role == "joiner" {
			expectContains(t, j.refused("set-aside", "clear"), "--name")
		}

		j.run("set-aside", "clear", "--name", name)
		j.awaitSetAside(name)
		j.expectNoWarning("set aside")
	})
}

func TestASinksSetAsideRecordsAreListedAndClearedByName(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		sink, own, url := s.processes["sink"], s.group, "jdbc:"+s.setting("REKAP_DB")
		if sink == nil {
			sink, own, url = s.processes["up"], "sink-jdbc-suhu", ""
		}
		input, deadLetters := s.kafka().NewTopic(1).Name, testenv.Name()
		register := func(name, more string) {
			if url != "" {
				more += fmt.Sprintf(`, "connection.url": %q`, url)
			}
			sink.callConnect("PUT /connectors/"+name+"/config", fmt.Sprintf(
				`{"connector.class": "JdbcSinkConnector", "topics": %q, "table.name.format": %q, "auto.create": true%s}`, input, name, more), http.StatusCreated)
		}
		plain, withDeadLetters := testenv.Name(), testenv.Name()
		register(plain, "")
		register(withDeadLetters, `, "errors.deadletterqueue.topic.name": "`+deadLetters+`"`)
		s.sendRaw(s.summaries, "no summary")
		s.sendRaw(input, "no row")
		s.awaitRetention("-1", "connect-"+own+kafka.SetAsideSuffix, "connect-"+plain+kafka.SetAsideSuffix)

		for name, value := range map[string]string{own: "no summary", plain: "no row"} {
			s.awaitSetAside("connect-"+name, value)
			s.awaitWarning("did not become rows: 1", "rekap set-aside clear --name connect-"+name)
			expectContains(t, s.run("set-aside", "clear", "--name", "connect-"+name, "--format", "csv"), "\ninvalid,,1,")
			s.awaitSetAside("connect-" + name)
			s.expectNoWarning("connect-" + name)
		}
		s.awaitSetAside(withDeadLetters, "no row")
		expectContains(t, s.refused("set-aside", "clear", "--name", withDeadLetters), deadLetters, "kafka-delete-records.sh")
		s.awaitSetAside(withDeadLetters, "no row")
	})
}

func TestOnlyTheAdminTokenClears(t *testing.T) {
	t.Parallel()
	const adminToken = "canary-0123-for-admins"
	s := newEmbedded(t, "REKAP_READ_TOKEN="+readerToken, "REKAP_WRITE_TOKEN="+sensorToken, "REKAP_ADMIN_TOKEN="+adminToken).start("up")
	s.sendRaw(s.events, "kept")
	list := func() string { return s.run("set-aside", "--records", "--token", readerToken) }
	testenv.Eventually(t, func() error { return testenv.Unless(strings.Contains(list(), "kept"), "nothing is set aside") })
	expectContains(t, s.refused("set-aside", "clear", "--token", readerToken), "a read token does not allow", "admin")
	expectContains(t, s.refused("set-aside", "clear", "--through", "any", "--token", sensorToken), "a write token does not allow")
	expectContains(t, list(), "kept")
	s.run("set-aside", "clear", "--token", adminToken)
	if strings.Contains(list(), "kept") {
		t.Error("the record is still there")
	}
}

func TestStoredSetAsideTopicsNoLongerExpire(t *testing.T) {
	inEachUpgrade(t, func(s *sample) {
		s.startServices("perekap", "sink")
		s.awaitRetention("-1", s.group+kafka.SetAsideSuffix)
		expectContains(s.t, s.run("set-aside", "--records", "--format", "csv"), ",not JSON")
		if s.setting("REKAP_KAFKA") == "" { // a data folder's joins are migrated even if they do not run
			groups, err := s.admin().GetMetadata(nil, true, 10_000)
			testenv.Must(s.t, err)
			for name := range groups.Topics {
				if strings.HasSuffix(name, kafka.SetAsideSuffix) {
					s.awaitRetention("-1", name)
				}
			}
		}
	})
}

func TestOnlyTheReleasedDefaultRetentionIsMigrated(t *testing.T) {
	t.Parallel()
	s := newDeployed(t)
	j := &joins{system: s, role: "joiner", prefix: testenv.Name() + "-"}
	ofPerekap, ofSink, ofJoin, chosen := s.group+kafka.SetAsideSuffix, "connect-"+s.group+kafka.SetAsideSuffix, j.prefix+"a"+kafka.SetAsideSuffix, j.prefix+"b"+kafka.SetAsideSuffix
	const month = 30 * 24 * time.Hour
	for name, retention := range map[string]time.Duration{ofPerekap: month, ofSink: month, ofJoin: month, chosen: time.Hour} {
		_, err := s.kafka().EnsureTopic(t.Context(), kafka.TopicSpec{Name: name, Partitions: 1, Retention: retention, Settings: kafka.RoomForAnyRecord()})
		testenv.Must(t, err)
	}
	j.createTopics(1, "j-don", "j-tt")
	s.start("perekap", "sink")
	j.runJoins(j.ordersJoin("a", "kind: stream-stream; window: 5s"), j.ordersJoin("b", "kind: stream-stream; window: 5s"))
	s.awaitRetention("-1", ofPerekap, ofSink, ofJoin)
	s.awaitWarning(chosen+" deletes set-aside records", "retention.ms=-1")
	s.awaitRetention("3600000", chosen)

	// Thirty days that are set after the migration are the operator's choice.
	s.configure(ofPerekap, "retention.ms="+thirtyDaysMs)
	s.processes["perekap"].stop()
	s.start("perekap").awaitWarning(ofPerekap + " deletes set-aside records")
	s.awaitRetention(thirtyDaysMs, ofPerekap)
}

func TestACompactedSetAsideTopicIsSetToKeepEveryRecord(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		topic, cluster := s.group+kafka.SetAsideSuffix, s.kafka()
		expectRestored := func() {
			testenv.Eventually(t, func() error {
				settings, err := cluster.TopicSettings(t.Context(), topic)
				return testenv.Unless(settings["cleanup.policy"] == "delete" && settings["retention.ms"] == "-1", "%s has %v; %v", topic, settings, err)
			})
		}
		s.configure(topic, "cleanup.policy=compact", "retention.ms=60000")
		expectRestored()
		cluster.Produce(stream.Record{Topic: s.events, Value: []byte("no key")})
		s.awaitSetAside("", "no key")
	})
}

func TestACompactedDeadLetterTopicIsRefused(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	input, deadLetters := s.kafka().NewTopic(1).Name, s.kafka().NewTopic(1).Name
	s.configure(deadLetters, "cleanup.policy=compact")
	s.processes["up"].callConnect("PUT /connectors/rows/config", fmt.Sprintf(`{"connector.class": "JdbcSinkConnector", "topics": %q, `+
		`"table.name.format": "rows", "auto.create": true, "errors.deadletterqueue.topic.name": %q}`, input, deadLetters), http.StatusCreated)
	s.sendRaw(input, "first", "second")
	s.awaitWarning(deadLetters+" is compacted", "cleanup.policy=delete")
	s.awaitSetAside("rows")
	s.configure(deadLetters, "cleanup.policy=delete")
	s.awaitSetAside("rows", "first", "second")
}

func TestAClockThatJumpedBackIsNamedAndNotRetried(t *testing.T) {
	inBothModes(t, func(_ *testing.T, s *system) {
		jumped := reading("2", "a", "08:00", 2)
		jumped.OccurredAt = jumped.OccurredAt.AddDate(-10, 0, 0)
		s.sendLive(reading("1", "a", "08:10", 10), jumped)
		s.drain()
		s.awaitWarning(`the clock of device "a" jumped back`, "2010-01-01")
		s.expectNoWarning("set-aside retry")
		s.run("set-aside", "retry", "--wait")
		s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,1,10.00,10.00,10.00\n")
		s.run("set-aside", "retry", "--trust-clock", "--wait")
		s.expectSummaries(csvHeader + "a,2010-01-01T08:00:00Z,1,2.00,2.00,2.00\na,2020-01-01T08:00:00Z,1,10.00,10.00,10.00\n")
	})
}

func TestAnUnsetClockStaysOutOfTheHistory(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		for _, at := range []time.Time{time.Unix(90, 0).UTC(), time.Date(1, 1, 1, 0, 1, 0, 0, time.UTC)} {
			e := event.Event{ID: "1", Device: "unset", OccurredAt: at}
			s.sendRaw(s.events, string(e.AppendJSON(nil)))
		}
		s.expectSummaries(csvHeader)
		expectContains(t, s.run("set-aside", "--format", "csv"), "\ninvalid,unset,2,", "clock")
	})
}

func TestAListOfSetAsideRecordsDoesNotEndAtAnOpenTransaction(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		topic := s.group + kafka.SetAsideSuffix
		open := kafkatest.OpenTransaction(t, s.brokers, stream.Record{Topic: topic, Value: []byte("never committed")})
		s.sendRaw(s.events, "behind it")
		s.awaitWarning("1 event set aside as invalid")
		_, err := s.client().SetAside.ListSetAside(t.Context(), new(rekapv1.ListSetAsideRequest))
		expectCode(t, err, codes.Unavailable, "open transaction at offset 0 of "+topic)
		open.Abort()
		s.awaitSetAside("", "behind it")
	})
}
