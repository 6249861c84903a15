package api

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/internal/settings/summary"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// NoSuchJob refuses a request for a job that is not among a process's.
func NoSuchJob(name string, known []string) error {
	jobs := "none, as it was given no --summary"
	if len(known) > 0 {
		jobs = strings.Join(known, ", ")
	}
	if name == "" {
		return InvalidField("name", "is missing; the jobs here are: %s", jobs)
	}
	return Error(codes.NotFound, "NO_SUCH_JOB", fmt.Sprintf("no job is named %.200q%s; the jobs here are: %s", name, settings.Hint(name, known), jobs))
}

// GroupRequest selects groups of a job.
type GroupRequest interface {
	GetName() string
	GetWhere() []string
	GetNullFields() []string
}

// ReadFilter checks a request's conditions.
func ReadFilter(job *summary.Job, request GroupRequest) (summary.Filter, error) {
	filter, err := job.ReadFilter(request.GetWhere(), request.GetNullFields())
	if err != nil {
		return nil, InvalidField("where", "%v", err)
	}
	return filter, nil
}

// Struct has each field as a string or null.
func Struct(fields []serde.Field) *structpb.Struct {
	values := make(map[string]*structpb.Value, len(fields))
	for _, field := range fields {
		if field.Null {
			values[field.Name] = structpb.NewNullValue()
		} else {
			values[field.Name] = structpb.NewStringValue(strings.Clone(strings.ToValidUTF8(field.Text, "\uFFFD")))
		}
	}
	return &structpb.Struct{Fields: values}
}

// RowMessage converts a row for a response, and shares no memory with it.
func RowMessage(job *summary.Job, row *summary.Row) *rekapv1.Row {
	return &rekapv1.Row{Values: Struct(job.Values(row)), EventCount: row.Events}
}

var fieldTypes = map[serde.Kind]rekapv1.FieldType{
	serde.Text: rekapv1.FieldType_FIELD_TYPE_TEXT, serde.Instant: rekapv1.FieldType_FIELD_TYPE_TIME,
	serde.Integer: rekapv1.FieldType_FIELD_TYPE_NUMBER, serde.Number: rekapv1.FieldType_FIELD_TYPE_NUMBER,
}

// FieldMessages describes a job's columns.
func FieldMessages(job *summary.Job) (fields []*rekapv1.Field) {
	columns := job.Columns()
	for i, column := range columns {
		field := &rekapv1.Field{Name: column.Name, Role: rekapv1.FieldRole_FIELD_ROLE_WINDOW, Type: fieldTypes[column.Kind]}
		if measure := i - len(columns) + len(job.Measures); measure >= 0 {
			field.Role, field.Expression = rekapv1.FieldRole_FIELD_ROLE_MEASURE, job.Measures[measure].String()
		} else if i < len(job.Groups) {
			field.Role, field.Expression = rekapv1.FieldRole_FIELD_ROLE_GROUP, job.Groups[i].Value.String()
		}
		fields = append(fields, field)
	}
	return fields
}
