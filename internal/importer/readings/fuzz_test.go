package readings

import (
	"strings"
	"testing"

	"github.com/rekap/rekap/pkg/event"
)

func FuzzText(f *testing.F) {
	for _, content := range spellings {
		f.Add(content)
	}
	for _, content := range spellingsWithUnits {
		f.Add(content)
	}
	for _, c := range refusals {
		f.Add(c.content[:min(len(c.content), 200)])
	}
	for _, content := range hostileText {
		f.Add(content)
	}
	f.Add(workbookOf(f, false, plainSheet))
	fuzzReader(f, func(_ *testing.T, content string) string { return content })
}

// A change to a workbook's own bytes would seldom get past its checksums.
func FuzzSheet(f *testing.F) {
	workbook := workbookOf(f, false, plainSheet)
	withSheet(f, workbook, func(sheet string) string { f.Add(sheet); return sheet })
	fuzzReader(f, func(t *testing.T, sheet string) string {
		return withSheet(t, workbook, func(string) string { return sheet })
	})
}

func fuzzReader(f *testing.F, fileOf func(*testing.T, string) string) {
	found := Options{Zone: zone(f, "Europe/Berlin"), Unit: "c"}
	named := Options{Zone: found.Zone, Unit: "f", TimeColumn: "1", TempColumn: "2", Device: "a"}
	f.Fuzz(func(t *testing.T, content string) {
		content = fileOf(t, content)
		for _, opts := range []Options{found, named} {
			expectSoundRows(t, readAll(t, "-", strings.NewReader(content), opts).rows)
		}
	})
}

func expectSoundRows(t *testing.T, rows []Row) {
	t.Helper()
	var line int64
	for _, row := range rows {
		if row.Line < max(line, 1) {
			t.Errorf("line %d comes after line %d", row.Line, line)
		}
		if line = row.Line; row.Envelope == "" {
			if err := event.ValidateDevice(row.Event.Device); err != nil || row.Event.ID == "" {
				t.Errorf("line %d gives %+v: %v", line, row.Event, err)
			}
		} else if e, err := event.Parse(row.Envelope); err != nil || e != row.Event {
			t.Errorf("the envelope %s is not the event %+v: %v", row.Envelope, row.Event, err)
		}
	}
}
