package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// groupSelection chooses rows of a declared summary. It takes no variables, which may have been set for another command.
type groupSelection struct {
	Name  string   `env:"-" placeholder:"JOB" help:"A declared summary, instead of the built-in one."`
	Where []string `env:"-" sep:"none" placeholder:"FIELD=VALUE" help:"With --name, only groups with this value; may be repeated."`
	Null  []string `env:"-" sep:"none" placeholder:"FIELD" help:"With --name, only groups in which this field is null."`
}

// check takes whether a flag of the built-in job is given, and the names of those.
func (s *groupSelection) check(isForSensors bool, flags string) error {
	return errors.Join(
		settings.Require(s.Name != "" || len(s.Where)+len(s.Null) == 0, "--where and --null need --name, which names the job"),
		settings.Require(s.Name == "" || !isForSensors, "--name cannot go with "+flags+"; choose its groups with --where FIELD=VALUE"),
	)
}

// explainNoSensors names the declared jobs, if a command has failed for want of the built-in one.
func explainNoSensors(ctx context.Context, r *remote.Client, err error) error {
	if status.Code(err) != codes.Unimplemented {
		return err
	}
	var names []string
	for _, job := range remote.JobsOf(r.Status(ctx)) {
		if (job.GetKind() == jobstatus.Summary || job.GetKind() == jobstatus.Table) && job.GetName() != "" && !slices.Contains(names, job.GetName()) {
			names = append(names, job.GetName())
		}
	}
	if len(names) == 0 {
		return err
	}
	return fmt.Errorf("the built-in job does not run here; name one that does with --name: %s", strings.Join(names, ", "))
}

// jobWriter prints the rows of a declared summary.
type jobWriter struct{ *rowWriter }

func newJobWriter(out io.Writer, format string, fields []*rekapv1.Field) *jobWriter {
	columns := make([]column, len(fields))
	for i, field := range fields {
		columns[i] = column{name: field.GetName(), nullable: true, measure: field.GetRole() == rekapv1.FieldRole_FIELD_ROLE_MEASURE}
	}
	return &jobWriter{newRowWriter(out, format, columns...)}
}

// writeRows gives a row that was removed nulls for all but its key.
func (w *jobWriter) writeRows(messages []*rekapv1.Row) error {
	rows := make([][]string, len(messages))
	for i, message := range messages {
		for _, c := range w.columns {
			cell := nullCell
			if text, ok := message.GetValues().GetFields()[c.name].GetKind().(*structpb.Value_StringValue); ok {
				cell = text.StringValue
			}
			rows[i] = append(rows[i], cell)
		}
	}
	return w.write(rows)
}

// printRows returns how many there were, and how many events stand behind them.
func (c *console) printRows(ctx context.Context, r *remote.Client, request *rekapv1.ListRowsRequest, format string) (rows, events int64, err error) {
	var out *jobWriter
	request.PageSize = api.MaxPageSize
	err = remote.EachPage(ctx, r, r.Rows.ListRows, request, &request.PageToken, func(page *rekapv1.ListRowsResponse, _ bool) error {
		if out == nil {
			out = newJobWriter(c.out, format, page.GetFields())
		}
		for _, row := range page.GetRows() {
			rows, events = rows+1, events+row.GetEventCount()
		}
		return out.writeRows(page.GetRows())
	})
	return rows, events, inFlags(err)
}

var flagsForFields = strings.NewReplacer("start_time", "--from", "end_time", "--to", "where ", "--where ")

// inFlags makes a refused request a usage error.
func inFlags(err error) error {
	if status.Code(err) == codes.InvalidArgument {
		return settings.Usagef("%s", flagsForFields.Replace(remote.Message(err)))
	}
	return err
}

func (c *console) watchRows(ctx context.Context, r *remote.Client, s *groupSelection, format string) error {
	var listed *rekapv1.ListJobsResponse
	err := r.Call(ctx, func(ctx context.Context) (err error) {
		listed, err = r.Jobs.ListJobs(ctx, &rekapv1.ListJobsRequest{Name: s.Name})
		return err
	})
	if err != nil || len(listed.GetJobs()) == 0 {
		return err
	}
	out := newJobWriter(c.out, format, listed.GetJobs()[0].GetFields())
	watch := r.WatchRows(ctx, &rekapv1.WatchRowsRequest{Name: s.Name, Where: s.Where, NullFields: s.Null})
	return inFlags(remote.Watch(ctx, r, watch, func(response *rekapv1.WatchRowsResponse) error { return out.writeRows(response.GetRows()) }))
}
