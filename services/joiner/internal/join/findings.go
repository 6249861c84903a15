package join

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/services/joiner/internal/diagnose"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Findings returns those that follow from the ledgers of all tasks exactly. Package diagnose has those that rest on evidence.
func (s *Settings) Findings(ledgers []*Ledger) (findings []diagnose.Finding) {
	if text := s.describeSetAside(ledgers); text != "" {
		findings = append(findings, diagnose.Finding{Cause: "set-aside", Text: text})
	}
	for _, side := range spec.Sides {
		if hidden := s.hiddenRows(ledgers, side); hidden.Count > 0 {
			findings = append(findings, diagnose.Finding{Cause: "shared-key-" + side.String(), Text: s.describeHidden(side, hidden)})
		}
	}
	if slices.ContainsFunc(ledgers, func(l *Ledger) bool { return l.Migration != nil }) {
		findings = append(findings, diagnose.Finding{Cause: "migration", Text: "it is reading its table again to migrate its state, and goes on after that"})
	}
	return findings
}

func (s *Settings) hiddenRows(ledgers []*Ledger, side spec.Side) (all hiddenRows) {
	for number, ledger := range ledgers {
		if hidden := ledger.Hidden[side]; number == 0 || s.Kind != spec.StreamGlobal { // every task has all of a global table
			if all.Count += hidden.Count; all.Key == nil {
				all.Key = hidden.Key
			}
		}
	}
	return all
}

func (s *Settings) describeHidden(side spec.Side, hidden hiddenRows) string {
	example := ""
	if hidden.Key != nil {
		example = fmt.Sprintf(", such as %.60q", hidden.Key)
	}
	return fmt.Sprintf("%s of %s cannot be joined: several rows have the same %s%s, and only the newest joins. "+
		"Name a field with %s.key that no two rows share", diagnose.Count(hidden.Count, "row"), s.Inputs[side].Topic, s.Inputs[side].KeyField, example, side)
}

func (s *Settings) describeSetAside(ledgers []*Ledger) string {
	var unreadable, unwritten int64
	var fault string
	for number, ledger := range ledgers {
		unreadable += ledger.Sides[spec.Left].SetAside
		if number == 0 || s.Kind != spec.StreamGlobal {
			unreadable += ledger.Sides[spec.Right].SetAside
		}
		unwritten, fault = unwritten+ledger.Unwritten, cmp.Or(fault, ledger.LastFault)
	}
	var counts []string
	if unreadable > 0 {
		counts = append(counts, fmt.Sprint(unreadable, " unreadable"))
	}
	if unwritten > 0 {
		counts = append(counts, diagnose.Count(unwritten, "result")+" that could not be written")
	}
	if len(counts) == 0 {
		return ""
	}
	text := "set aside: " + strings.Join(counts, ", and ")
	if fault != "" {
		text += ". A recent one: " + strings.ToValidUTF8(fault, "\uFFFD")
	}
	return text
}

// Overdue tells of records whose output would have been written by now if time went by the wall clock.
// It holds only if the tasks have nothing left to read.
func (s *Settings) Overdue(ledgers []*Ledger, nowMs int64) (diagnose.Finding, bool) {
	// These keep a stream that merely pauses from being reported.
	const minQuietMs, minOverdueMs = 2000, 10_000
	var records int64
	for _, ledger := range ledgers {
		for _, side := range spec.Sides {
			if s.Idle == 0 && s.Awaits(side) && nowMs > ledger.ReadAtMs+minQuietMs && nowMs > ledger.StreamTimeMs+s.waitMs(side)+minOverdueMs {
				records += ledger.Sides[side].Waiting
			}
		}
	}
	return diagnose.Finding{Cause: "quiet", Text: fmt.Sprintf("%s will wait until a later record comes on the same partition, "+
		"because only records move a join's time. With idle: 10s, the wall clock ends the wait once the inputs have been quiet that long",
		diagnose.Count(records, "record"))}, records > 0
}
