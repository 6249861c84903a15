package importer

import (
	"strconv"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func TestSetAsideRowsAreFoundInAnImportLargerThanMemory(t *testing.T) {
	t.Parallel()
	row := func(i int) *event.Event {
		return &event.Event{ID: strconv.Itoa(i), Device: "a", OccurredAt: time.Unix(1_700_000_000, 0)}
	}
	const rows = maxDigestsInMemory + 10
	sent := new(sentRows)
	defer sent.close()
	for i := range rows {
		testenv.Must(t, sent.add(row(i)))
	}
	search := &setAsideSearch{sent: sent, unmatched: map[uint64]setAsideCopies{}, byReason: map[string]int64{}}
	for _, i := range []int{0, 0, maxDigestsInMemory - 1, rows - 1, rows} {
		testenv.Must(t, search.add([]*rekapv1.SetAsideRecord{{Reason: "retired", Value: row(i).AppendJSON(nil)}}))
	}
	testenv.Must(t, search.match())
	if search.byReason["retired"] != 3 || len(sent.digests) != 8*10 {
		t.Errorf("found %v, with %d bytes in memory", search.byReason, len(sent.digests))
	}
}
