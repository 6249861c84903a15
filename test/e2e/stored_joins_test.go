package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// useJoins names joins of the sample.
func (s *sample) useJoins(names ...string) {
	var files []string
	for _, name := range names {
		files = append(files, testenv.Path(storedSamples+"/"+name+".yaml"))
	}
	s.set("REKAP_JOIN", strings.Join(files, ","))
}

// sampleTime is a time field, so many seconds after 2020-01-01T08:00:00Z.
func sampleTime(seconds int) string { return fmt.Sprint(`"at":`, 1577865600+seconds) }

// sampleRecords takes KEY=VALUE, where an empty value is a tombstone.
func sampleRecords(topic string, pairs ...string) (records []stream.Record) {
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		record := stream.Record{Topic: topic, Partition: stream.ByKey, Key: []byte(key)}
		if value != "" {
			record.Value = []byte(value)
		}
		records = append(records, record)
	}
	return records
}

// feed returns once each of the joins has read the records.
func (s *sample) feed(records []stream.Record, names ...string) {
	s.t.Helper()
	api, read := s.api(), map[string]int{}
	for _, name := range names {
		figures := s.awaitRead(api, name, 1)
		read[name] = int(figures.GetLeft().GetRead() + figures.GetRight().GetRead())
	}
	s.kafka().Produce(records...)
	for _, name := range names {
		s.awaitRead(api, name, read[name]+len(records))
	}
}

// expectResults compares "KEY VALUE" of each record on some topics, in any order.
func (s *system) expectResults(want []string, topics ...string) {
	s.t.Helper()
	var got []string
	for _, topic := range topics {
		for _, r := range s.kafka().ReadAll(topic) {
			got = append(got, fmt.Sprintf("%s %s", r.Key, r.Value))
		}
	}
	expectText(s.t, strings.Join(slices.Sorted(slices.Values(got)), "\n"), strings.Join(slices.Sorted(slices.Values(want)), "\n"))
}

// expectRows compares the last result for each of some keys. An empty one is a tombstone.
func (s *system) expectRows(topic string, want map[string]string) {
	s.t.Helper()
	got := map[string]string{}
	for _, r := range s.kafka().ReadAll(topic) {
		if _, wanted := want[string(r.Key)]; wanted {
			got[string(r.Key)] = r.Text()
		}
	}
	expectText(s.t, fmt.Sprint(got), fmt.Sprint(want))
}

func TestStoredJoinsGoOn(t *testing.T) {
	inEachUpgrade(t, func(s *sample) {
		s.useJoins("pairs", "priced")
		s.startServices("joiner")
		var payments, pairs []string
		for n := 1; n <= 300; n++ {
			pairs = append(pairs, fmt.Sprintf("o%d {%s}|{%s}", n, sampleTime(n), sampleTime(n+1)))
			payments = append(payments, fmt.Sprintf("o%d={%s}", n, sampleTime(n+1)))
		}
		s.feed(sampleRecords("payments", payments[40:]...), "pairs")
		s.expectResults(pairs, "pairs")

		s.feed(sampleRecords("sales", "tea={"+sampleTime(20)+"}", "tea={"+sampleTime(40)+"}"), "priced")
		s.expectResults([]string{
			fmt.Sprintf("tea {%s}|{%s}", sampleTime(20), sampleTime(10)),
			fmt.Sprintf("tea {%s}|{%s}", sampleTime(40), sampleTime(30)),
		}, "priced")
	})
}

// In products and tariffs, row 2 went from the sku "old" to "new", and row 3, with "gone", was deleted.
func TestStoredTablesThatAreJoinedByKeyGoOn(t *testing.T) {
	const tea, newTea, moved = `{"sku":"tea","v":1}`, `{"sku":"tea","v":2}`, `{"sku":"new","v":2}`
	imported := func(sku string, seconds int) string { return sku + "={" + sampleTime(seconds) + "}" }
	taxed := func(sku string, seconds, since int) string {
		return fmt.Sprintf(`%s {%s}|{"sku":%[1]q,%[3]s}`, sku, sampleTime(seconds), sampleTime(since))
	}
	inEachUpgrade(t, func(s *sample) {
		s.useJoins("named", "taxed", "shelved")
		s.startServices("joiner")
		s.feed(sampleRecords("picks", "tea=after", "new=after", "old=after", "gone=after"), "named")
		s.feed(sampleRecords("imports", imported("tea", 20), imported("old", 20), imported("gone", 20), imported("tea", 40), imported("new", 40),
			imported("old", 40)), "taxed")
		s.feed(sampleRecords("shelves", `e={"holds":"new"}`), "shelved")
		s.feed(sampleRecords("products", "1="+newTea, `6={"sku":"pot"}`), "named", "shelved")

		s.restart() // a migration must not run again
		s.feed(sampleRecords("picks", "tea=restarted"), "named")
		s.expectResults([]string{"tea before|" + tea, "tea after|" + tea, "new after|" + moved, "old after|null", "gone after|null", "tea restarted|" + newTea}, "named")
		s.expectResults([]string{taxed("tea", 20, 10), taxed("old", 20, 10), taxed("gone", 20, 10), taxed("tea", 40, 30), taxed("new", 40, 30),
			"old {" + sampleTime(40) + "}|null"}, "taxed")
		s.expectRows("shelved", map[string]string{
			"cup": `{"holds":"cup"}|{"sku":"cup","v":1}`, "new": `{"holds":"new"}|` + moved, "pot": `{"holds":"pot"}|{"sku":"pot"}`, "old": "", "gone": "",
		})
	})
}
