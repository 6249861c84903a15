package perekap

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings/summary"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// find returns a declared job.
func (s *service) find(name string) (*runner, error) {
	var names []string
	for _, r := range s.runners {
		if r.config.Job != nil && r.name() == name {
			return r, nil
		} else if r.config.Job != nil {
			names = append(names, r.name())
		}
	}
	return nil, api.NoSuchJob(name, names)
}

// selectGroups returns the job that a request names, and its filter.
func (s *service) selectGroups(request api.GroupRequest) (*runner, summary.Filter, error) {
	r, err := s.find(request.GetName())
	if err != nil {
		return nil, nil, err
	}
	filter, err := api.ReadFilter(r.config.Job, request)
	return r, filter, err
}

func (s *service) ListJobs(_ context.Context, request *rekapv1.ListJobsRequest) (*rekapv1.ListJobsResponse, error) {
	page, err := api.ReadPage(request.GetPageSize(), request.GetPageToken(), 1, "jobs", request.GetName())
	if err == nil && request.GetName() != "" {
		_, err = s.find(request.GetName())
	}
	if err != nil {
		return nil, err
	}
	runners := slices.DeleteFunc(slices.Clone(s.runners), func(r *runner) bool {
		return r.name() <= strings.Join(page.After, "") || request.GetName() != "" && r.name() != request.GetName()
	})
	response := new(rekapv1.ListJobsResponse)
	runners, response.NextPageToken = api.Cut(page, runners, func(r *runner) []string { return []string{r.name()} })
	for _, r := range runners {
		response.Jobs = append(response.Jobs, jobMessage(r.config.Job))
	}
	return response, nil
}

func jobMessage(job *summary.Job) *rekapv1.Job {
	ifSet := func(length time.Duration) *durationpb.Duration {
		if length == 0 {
			return nil
		}
		return durationpb.New(length)
	}
	return &rekapv1.Job{
		Name: job.Name, InputTopic: job.In.Topic, OutputTopic: job.OutTopic, Fields: api.FieldMessages(job),
		Window: ifSet(job.Window), Advance: ifSet(job.Advance), Session: ifSet(job.Session), TimeZone: job.Shape()["time_zone"], EmitsFinal: job.Final,
	}
}

func (s *service) GetRow(ctx context.Context, request *rekapv1.GetRowRequest) (*rekapv1.GetRowResponse, error) {
	r, filter, err := s.selectGroups(request)
	if err != nil {
		return nil, err
	}
	keys, job := filter.Keys(), r.config.Job
	if len(keys) != 1 {
		return nil, api.InvalidField("where", "must give one value for each field of group_by, which is %s", job.Shape()["group_by"])
	}
	within, err := api.ReadTime("window_start", request.GetWindowStart())
	if err != nil {
		return nil, err
	}
	settings, err := r.started()
	var rows []summary.Row
	if err == nil && within == nil {
		rows, err = r.latestRows(ctx, keys)
	} else if err == nil {
		err = r.engine.Query(ctx, settings.Owner(keys[0]), func(_ []byte, state stream.View) error {
			rows = []summary.Row{settings.RowAt(state, keys[0], *within)}
			return nil
		})
	}
	switch {
	case err != nil:
		return nil, api.Unavailable(err)
	case len(rows) == 0 || rows[0].Events == 0:
		return nil, api.Error(codes.NotFound, "NO_ROW",
			fmt.Sprintf("job %s has no such current row for %s; RowService also has windows past the horizon", job.Name, job.DescribeKey(keys[0])))
	}
	return &rekapv1.GetRowResponse{Row: api.RowMessage(job, &rows[0])}, nil
}

// latestRows returns the latest row of each key that has one, sorted by key.
func (r *runner) latestRows(ctx context.Context, keys []string) (rows []summary.Row, _ error) {
	settings, err := r.started()
	if err != nil {
		return nil, err
	}
	byOwner := map[int32][]string{}
	for _, key := range keys {
		byOwner[settings.Owner(key)] = append(byOwner[settings.Owner(key)], key)
	}
	for owner, keys := range byOwner {
		var some []summary.Row
		if err := r.engine.Query(ctx, owner, func(_ []byte, state stream.View) error { some = settings.LatestRows(state, keys); return nil }); err != nil {
			return nil, err
		}
		rows = append(rows, some...)
	}
	slices.SortFunc(rows, func(a, b summary.Row) int { return strings.Compare(a.Key, b.Key) })
	return rows, nil
}

func rowChange(job *summary.Job, row *summary.Row) *change {
	// A Struct takes about this much memory for each field.
	const fieldBytes = 160
	message, id := api.RowMessage(job, row), row.ID()
	id.Key = strings.Clone(id.Key) // lets go of the record
	size := proto.Size(message)
	return &change{
		id: id, message: message, messageBytes: size, memoryBytes: updateBytes + size + fieldBytes*len(message.GetValues().GetFields()),
		figures: xxh3.HashSeed(summary.AppendObject(nil, row.Measures), uint64(row.Events)),
	}
}

// changeReader returns the function that reads the job's results. That returns nil for any other record.
func (c *Config) changeReader() func(*stream.Record) *change {
	if c.Job == nil {
		return readSummary
	}
	job, read := c.Job, c.Job.RowReader()
	return func(r *stream.Record) *change {
		row, err := read(r)
		if err != nil {
			return nil
		}
		return rowChange(job, &row)
	}
}

func (s *service) WatchRows(request *rekapv1.WatchRowsRequest, call grpc.ServerStreamingServer[rekapv1.WatchRowsResponse]) error {
	r, filter, err := s.selectGroups(request)
	if err != nil {
		return err
	}
	w := &watch{
		runner: r, chosen: filter.Keys(), passes: filter.Passes, selection: fmt.Sprintf("%q", [][]string{request.GetWhere(), request.GetNullFields()}),
		latest: func(ctx context.Context, keys []string) (changes []*change, err error) {
			rows, err := r.latestRows(ctx, keys)
			for i := range rows {
				changes = append(changes, rowChange(r.config.Job, &rows[i]))
			}
			return changes, err
		},
		deliver: func(d delivery) error {
			return call.Send(&rekapv1.WatchRowsResponse{Rows: messagesOf[*rekapv1.Row](d.changes), Live: d.live, ResumeToken: d.token, CompleteTime: d.completeTime})
		},
	}
	return w.run(call.Context(), request.GetResumeToken())
}
