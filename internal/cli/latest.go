package cli

import (
	"context"
	"strconv"
	"time"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type latestCommand struct {
	Client clientFlags `embed:""`
	Output formatFlag  `embed:""`
}

func (cmd *latestCommand) Help() string {
	return `Example:

    rekap latest --format csv`
}

func (cmd *latestCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	out := newSummaryWriter(c.out, cmd.Output.Format, column{name: "occurred_at"}, column{name: "suhu_c", numeric: true})
	request := &rekapv1.ListLatestSummariesRequest{PageSize: api.MaxPageSize}
	return remote.EachPage(ctx, r, r.Summaries.ListLatestSummaries, request, &request.PageToken, func(page *rekapv1.ListLatestSummariesResponse, _ bool) error {
		rows, err := summaryRows(page.GetSummaries())
		if err != nil {
			return err
		}
		for i, s := range page.GetSummaries() {
			rows[i] = append(rows[i], s.GetLastEventTime().AsTime().Format(time.RFC3339Nano), formatDegrees(s.LastC))
		}
		return out.write(rows)
	})
}

// formatDegrees leaves the cell empty for nil.
func formatDegrees(degrees *float64) string {
	if degrees == nil {
		return ""
	}
	return strconv.FormatFloat(*degrees, 'f', -1, 64)
}
