package sink

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/sink/internal/history"
)

const usualRanks = 10

var scores = map[rekapv1.Ranking]func(*history.Ranked) int64{
	rekapv1.Ranking_RANKING_UNSPECIFIED:       func(r *history.Ranked) int64 { return int64(r.Max) },
	rekapv1.Ranking_RANKING_MAX:               func(r *history.Ranked) int64 { return int64(r.Max) },
	rekapv1.Ranking_RANKING_MIN:               func(r *history.Ranked) int64 { return -int64(r.Min) },
	rekapv1.Ranking_RANKING_MEAN:              func(r *history.Ranked) int64 { return int64(r.Mean) },
	rekapv1.Ranking_RANKING_TIME_OUT_OF_RANGE: func(r *history.Ranked) int64 { return r.Outside },
}

func (s *service) RankDevices(ctx context.Context, request *rekapv1.RankDevicesRequest) (*rekapv1.RankDevicesResponse, error) {
	query, err := readSelection(request, request.AboveC, request.BelowC)
	if err != nil {
		return nil, err
	}
	score := scores[request.GetBy()]
	switch {
	case score == nil:
		return nil, api.InvalidField("by", "is not a ranking; use RANKING_MAX, RANKING_MIN, RANKING_MEAN or RANKING_TIME_OUT_OF_RANGE")
	case request.GetBy() == rekapv1.Ranking_RANKING_TIME_OUT_OF_RANGE && !query.Outside.IsSet():
		return nil, api.InvalidField("by", "is the time out of range, so it needs above_c or below_c")
	}
	page, err := api.ReadPage(cmp.Or(request.GetPageSize(), usualRanks), request.GetPageToken(), 2,
		"rank", query.Devices, fmt.Sprint(query.From, query.To, query.Outside.Above, query.Outside.Below, request.GetBy()))
	if err != nil {
		return nil, err
	}
	var after *history.Rank
	if page.After != nil {
		after = &history.Rank{Device: page.After[1]}
		if after.Score, err = strconv.ParseInt(page.After[0], 10, 64); err != nil {
			return nil, api.ForeignToken()
		}
	}
	t, err := s.readyTable(ctx)
	if err != nil {
		return nil, api.Unavailable(err)
	}
	query.Limit = page.Size + 1
	worst, err := history.Worst(ctx, t, query, score, after)
	if err != nil {
		return nil, readFailed(t, err)
	}
	response := new(rekapv1.RankDevicesResponse)
	worst, response.NextPageToken = api.Cut(page, worst, func(r history.Ranked) []string { return []string{strconv.FormatInt(score(&r), 10), r.Device} })
	for _, r := range worst {
		response.Devices = append(response.Devices, &rekapv1.RankedDevice{
			Summary: api.SummaryMessage(r.Summary), TimeOutOfRange: &durationpb.Duration{Seconds: r.Outside * int64(s.window()/time.Second)},
		})
	}
	return response, nil
}
