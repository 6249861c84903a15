package cli

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type joinReport struct {
	Name         string         `json:"name"`
	Results      int64          `json:"results"`
	StateRecords int64          `json:"state_records"`
	StateBytes   int64          `json:"state_bytes"`
	Left         joinSideReport `json:"left"`
	Right        joinSideReport `json:"right"`
}

type joinSideReport struct {
	Topic    string `json:"topic"`
	Read     int64  `json:"read"`
	Matched  int64  `json:"matched"`
	Waiting  int64  `json:"waiting"`
	Expired  int64  `json:"expired"`
	Applied  int64  `json:"applied"`
	Skipped  int64  `json:"skipped"`
	SetAside int64  `json:"set_aside"`
	Late     int64  `json:"late"`
}

func newJoinSideReport(s *rekapv1.JoinSide) joinSideReport {
	return joinSideReport{
		Topic: s.GetTopic(), Read: s.GetRead(), Matched: s.GetMatched(), Waiting: s.GetWaiting(), Expired: s.GetExpired(),
		Applied: s.GetApplied(), Skipped: s.GetSkipped(), SetAside: s.GetSetAside(), Late: s.GetLate(),
	}
}

func newJoinReport(j *rekapv1.Join) joinReport {
	return joinReport{
		Name: j.GetName(), Results: j.GetResults(), StateRecords: j.GetStateRecords(), StateBytes: j.GetStateBytes(),
		Left: newJoinSideReport(j.GetLeft()), Right: newJoinSideReport(j.GetRight()),
	}
}

func (r *report) writeJoins(out io.Writer, format string) error {
	columns := append([]column{{name: "join"}, {name: "topic"}}, numericColumns("read", "matched", "waiting", "expired", "applied", "skipped", "set_aside", "late")...)
	var rows [][]string
	for _, j := range r.Joins {
		for _, s := range []joinSideReport{j.Left, j.Right} {
			row := []string{j.Name, s.Topic}
			for _, count := range []int64{s.Read, s.Matched, s.Waiting, s.Expired, s.Applied, s.Skipped, s.SetAside, s.Late} {
				row = append(row, fmt.Sprint(count))
			}
			rows = append(rows, row)
		}
	}
	return newRowWriter(out, format, columns...).write(rows)
}

func (j *joinReport) String() string {
	return fmt.Sprintf("join %s: %d results; %d records in its state, %s", j.Name, j.Results, j.StateRecords, humanize.Bytes(uint64(j.StateBytes)))
}
