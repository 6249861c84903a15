package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/linktest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

// awaitStatusTable waits until status exits as given, and has a line for each pattern.
func (s *system) awaitStatusTable(exit int, patterns ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		p := spawn(s.t, "", "status", s.addrSetting())
		got, table := p.AwaitExit(), p.Stdout.String()
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)^" + pattern).MatchString(table) {
				return fmt.Errorf("%s is not in:\n%s", pattern, table)
			}
		}
		return testenv.Unless(got == exit, "status exits with %d:\n%s", got, table)
	})
}

func TestAServiceThatIsDownKeepsItsNameAndItsLag(t *testing.T) {
	t.Parallel()
	broker := kafkatest.NewBroker(t) // a shared one may have more connectors than are searched for the sink
	broker.Start()
	s := newDeployedOn(t, broker.Address).start("perekam", "perekap", "sink")
	s.run("import", exampleFile, "--wait")
	s.awaitStatusTable(0, `perekap .* serving +0 1 2 +\S+$`)
	web := spawn(t, "", "web", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", s.addrSetting()).awaitReady()
	onThePage := func() string { return mustAnswer(t, http.MethodGet, web.url()+"/v1/status", "") }
	onThePage()

	s.processes["perekap"].stop()
	s.sendLive(reading("1", "a", "08:00", 1), reading("2", "a", "08:01", 1))
	s.awaitStatusTable(1, "perekap +"+s.addresses["perekap"]+" +not serving", `\(all\) +perekap +`+s.events+" +2 ")

	s.processes["sink"].stop()
	s.awaitStatusTable(1, "perekap or sink +"+s.addresses["sink"]+" +not serving")
	page := gjson.Parse(onThePage())
	for name, topic := range map[string]string{"perekap": s.events, "sink": s.summaries} {
		service := page.Get(fmt.Sprintf("services.#(name==%q)", name))
		if service.Get("serving").Bool() || service.Get("inputs.0.topic").Str != topic {
			t.Errorf("the page has %s as %s", name, service)
		}
	}
}

func TestAServiceWithoutRedisFailsStatusAndKeepsItsLag(t *testing.T) {
	t.Parallel()
	link := linktest.NewLink(t, testenv.Redis(t))
	link.Set(true)
	s := newDeployed(t, "REKAP_REDIS=redis://"+link.Address).start("perekam", "perekap", "sink")
	s.run("import", exampleFile, "--wait")
	link.Set(false)
	s.awaitStatusTable(1, "perekap .* not serving", `\(all\) +perekap +`+s.events+" +0 ", "problem: perekap .* redis")
	link.Set(true)
	s.awaitStatusTable(0)
}

func TestInstancesOfOneGroupWithDifferentRulesAreNamed(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("perekap")
	s.spawn("perekap-2", "--grace", "1h").awaitReady()
	s.awaitWarning("different rules", s.addresses["perekap"]+" has --window 60m --grace 5m", s.addresses["perekap-2"]+" has --window 60m --grace 60m")
	s.processes["perekap-2"].stop()
	s.start("perekap-2").awaitNoWarningOf("different rules")
}

func TestAWarningClearsWhenItIsCured(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.sendLive(reading("1", "a", "10:00", 1), reading("2", "a", "08:00", 1), reading("1", "b", "10:00", 1), reading("2", "b", "08:00", 1))
		s.awaitWarning("2 events set aside as late")
		s.run("set-aside", "retry", "--device", "a", "--wait")
		s.awaitWarning("set aside as late")
		s.run("set-aside", "retry", "--wait")
		s.restart()
		s.expectBooks(7, 4, 1, 0, 2)
		s.awaitNoWarningOf("set aside")
		if kept := s.run("set-aside", "--records", "--format", "csv"); strings.Count(kept, "\nlate,") != 2 {
			t.Errorf("the records are not kept:\n%s", kept)
		}
		s.sendLive(reading("3", "a", "08:00", 1))
		s.awaitWarning("1 event set aside as late")

		s.sendLive(event.Event{ID: "1", Device: "fast", OccurredAt: time.Now().Add(7 * time.Hour)})
		s.awaitWarning(`device "fast" dated 1 event in the future`)
		s.sendLive(event.Event{ID: "2", Device: "fast", OccurredAt: time.Now()})
		s.awaitNoWarningOf("in the future")
	})
}
