package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/server/api"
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

// addJoins asks each joiner, since they need not all run the same joins.
func (r *report) addJoins(ctx context.Context, c *console, flags *clientFlags) error {
	for _, service := range r.Services {
		if service.Name != "joiner" {
			continue
		}
		joiner, err := flags.at(service.reachedAt).dial(c)
		if err != nil {
			return err
		}
		attempt, cancel := context.WithTimeout(ctx, remote.FirstContactTimeout)
		// If the stats are not known, the joiner's warnings say why.
		response, _ := joiner.Joins.ListJoins(attempt, &rekapv1.ListJoinsRequest{PageSize: api.MaxPageSize})
		cancel()
		for _, j := range response.GetJoins() {
			if !slices.ContainsFunc(r.Joins, func(known joinReport) bool { return known.Name == j.GetName() }) {
				r.Joins = append(r.Joins, joinReport{
					Name: j.GetName(), Results: j.GetResults(), StateRecords: j.GetStateRecords(), StateBytes: j.GetStateBytes(),
					Left: newJoinSideReport(j.GetLeft()), Right: newJoinSideReport(j.GetRight()),
				})
			}
		}
		if err := joiner.Close(); err != nil {
			return err
		}
	}
	return nil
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
