package sink

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings/summary"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/sink/internal/results"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// rowsRequest selects a page of a job's rows.
type rowsRequest interface {
	api.GroupRequest
	api.SpanRequest
	GetPageToken() string
}

// rowsPage is a request that has been checked. A token has a row's start, its key, and the value by which it is ranked.
type rowsPage struct {
	*jobCopier
	results.Query
	api.Page
	target *table.Table
}

func (s *service) readRowsRequest(ctx context.Context, request rowsRequest, size int32, order string) (p rowsPage, err error) {
	var names []string
	for _, j := range s.jobs {
		if names = append(names, j.Job.Name); j.Job.Name == request.GetName() {
			p.jobCopier = j
		}
	}
	if p.jobCopier == nil {
		return p, api.NoSuchJob(request.GetName(), names)
	}
	if p.Filter, err = api.ReadFilter(p.Job, request); err != nil {
		return p, err
	}
	if p.Span, err = api.ReadSpan(request.GetStartTime(), request.GetEndTime()); err != nil {
		return p, err
	}
	if !p.Job.IsWindowed() && p.Span != (stream.Span{}) {
		return p, api.InvalidField("start_time", "and end_time select windows, and job %s has running totals; leave them out", p.Job.Name)
	}
	p.Page, err = api.ReadPage(size, request.GetPageToken(), 3, p.Job.Name, fmt.Sprint(p.Filter), p.Span.String(), order)
	if err != nil {
		return p, err
	}
	if last := p.Page.After; last != nil {
		p.Query.After = &summary.RowID{Key: last[1]}
		if p.Query.After.StartMs, err = strconv.ParseInt(last[0], 10, 64); err != nil {
			return p, api.ForeignToken()
		}
	}
	if p.target, err = p.readyTable(ctx); err != nil {
		return p, api.Unavailable(err)
	}
	return p, nil
}

func (p *rowsPage) messages(rows []summary.Row) (messages []*rekapv1.Row) {
	for i := range rows {
		messages = append(messages, api.RowMessage(p.Job, &rows[i]))
	}
	return messages
}

func (p *rowsPage) tokenAfter(row *summary.Row, value string) string {
	return p.Token(strconv.FormatInt(row.ID().StartMs, 10), row.Key, value)
}

func (s *service) ListRows(ctx context.Context, request *rekapv1.ListRowsRequest) (*rekapv1.ListRowsResponse, error) {
	p, err := s.readRowsRequest(ctx, request, request.GetPageSize(), strconv.FormatBool(request.GetNewestFirst()))
	if err != nil {
		return nil, err
	}
	p.Reverse = request.GetNewestFirst()
	rows, more, err := p.Preset.Page(ctx, p.target, p.Query, p.Size, api.MaxPageBytes)
	if err != nil {
		return nil, readFailed(p.target, err)
	}
	response := &rekapv1.ListRowsResponse{Rows: p.messages(rows), Fields: api.FieldMessages(p.Job)}
	if more {
		response.NextPageToken = p.tokenAfter(&rows[len(rows)-1], "")
	}
	return response, nil
}

func (s *service) RankRows(ctx context.Context, request *rekapv1.RankRowsRequest) (*rekapv1.RankRowsResponse, error) {
	p, err := s.readRowsRequest(ctx, request, cmp.Or(request.GetPageSize(), usualRanks), fmt.Sprint(request.GetBy(), request.GetLowestFirst()))
	if err != nil {
		return nil, err
	}
	var measures []string
	for _, measure := range p.Job.Measures {
		measures = append(measures, measure.Name)
	}
	ranking := results.Ranking{Measure: slices.Index(measures, request.GetBy()), LowestFirst: request.GetLowestFirst()}
	if ranking.Measure < 0 {
		return nil, api.InvalidField("by", "must be a measure of job %s: %s", p.Job.Name, strings.Join(measures, ", "))
	}
	if p.Query.After != nil {
		if ranking.After, p.Query.After = results.NewRank(p.Page.After[2], *p.Query.After), nil; ranking.After == nil {
			return nil, api.ForeignToken()
		}
	}
	rows, more, err := p.Top(ctx, p.target, p.Query, ranking, p.Size, api.MaxPageBytes)
	if err != nil {
		return nil, readFailed(p.target, err)
	}
	response := &rekapv1.RankRowsResponse{Rows: p.messages(rows), Fields: api.FieldMessages(p.Job)}
	if more {
		last := &rows[len(rows)-1]
		response.NextPageToken = p.tokenAfter(last, last.Measures[ranking.Measure].Text)
	}
	return response, nil
}
