// Package rowimport puts the rows of files on users' topics.
package rowimport

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	maxRows, maxIDBytes = 10_000, 64
	// Each call has a Kafka client of its own.
	maxCallsAtOnce = 4
	writeTimeout   = 30 * time.Second
	// It is named for access control only.
	group = "rekap-import"
)

// Service implements ImportService.
type Service struct {
	rekapv1.UnimplementedImportServiceServer
	kafka   *kafka.Cluster
	events  kafka.TopicSpec
	writing *semaphore.Weighted
}

// New takes the built-in job's input. It refuses rows for that topic, and creates missing ones like it.
func New(cluster *kafka.Cluster, events kafka.TopicSpec) *Service {
	return &Service{kafka: cluster, events: events, writing: semaphore.NewWeighted(maxCallsAtOnce)}
}

// ImportRows implements ImportService.
func (s *Service) ImportRows(ctx context.Context, request *rekapv1.ImportRowsRequest) (*rekapv1.ImportRowsResponse, error) {
	records, err := s.readRequest(request)
	if err != nil {
		return nil, err
	}
	if !s.writing.TryAcquire(1) {
		return nil, api.Error(codes.ResourceExhausted, "TOO_MANY_IMPORTS", fmt.Sprintf("%d imports are writing; try again shortly", maxCallsAtOnce))
	}
	defer s.writing.Release(1)
	if err := s.prepareTopic(ctx, request.GetTopic()); err != nil {
		return nil, err
	}
	producer, err := s.kafka.NewProducer(ctx, "import", writeTimeout, request.GetTopic())
	if err == nil {
		defer producer.Close()
		err = producer.Write(records)
	}
	if kafka.IsRefusal(err) {
		return nil, api.Error(codes.FailedPrecondition, "TOPIC_REFUSES", s.kafka.ExplainRefusal(err, slices.Values(records)).Error())
	} else if err != nil {
		return nil, api.Unavailable(err)
	}
	return new(rekapv1.ImportRowsResponse), nil
}

func (s *Service) readRequest(request *rekapv1.ImportRowsRequest) (records []stream.Record, _ error) {
	topic := request.GetTopic()
	switch err := stream.CheckName(topic); {
	case err != nil:
		return nil, api.InvalidField("topic", "is wrong: %v", err)
	case strings.Contains(topic, "-rekap-") || strings.HasPrefix(topic, "__"):
		return nil, api.InvalidField("topic", "is one of rekap's or Kafka's own; name a job's input")
	case topic == s.events.Name:
		return nil, api.InvalidField("topic", "is that of the readings; import those without --topic")
	case len(request.GetRows()) > maxRows:
		return nil, api.InvalidField("rows", "has over %d; send a part at a time", maxRows)
	}
	isID := func(id string) bool { return id != "" && len(id) <= maxIDBytes }
	for i, row := range request.GetRows() {
		r := stream.Record{Topic: topic, Partition: stream.ByKey, Value: []byte(row.GetValue()), Headers: []stream.Header{
			stream.Mark(stream.HeaderHeldBack), {Key: stream.HeaderRow, Value: []byte(row.GetRowId())}, {Key: stream.HeaderFile, Value: []byte(row.GetFileId())},
		}}
		if value := jsontext.Value(r.Value); value.Kind() != '{' || !value.IsValid() || !isID(row.GetRowId()) || !isID(row.GetFileId()) {
			return nil, api.InvalidField(fmt.Sprintf("rows[%d]", i), "must have a JSON object as its value, and a row_id and a file_id of 1 to %d bytes", maxIDBytes)
		}
		if row.Key != nil {
			r.Key = []byte(row.GetKey())
		}
		records = append(records, r)
	}
	return records, nil
}

func (s *Service) prepareTopic(ctx context.Context, name string) error {
	if err := s.kafka.Ping(ctx); err != nil {
		return api.Unavailable(err)
	}
	owner, err := s.kafka.Ownership(group, name).Owner(ctx)
	if owner.Job != "" {
		return api.InvalidField("topic", "holds the results of job %s, and the rows would mix with them; name a job's input", owner.Job)
	}
	if err == nil {
		_, err = s.kafka.Describe(ctx, name)
	}
	if kafka.IsMissingTopic(err) {
		_, err = s.kafka.EnsureTopic(ctx, kafka.TopicSpec{Name: name, Partitions: s.events.Partitions, Retention: s.events.Retention, Settings: kafka.RoomForAnyRecord()})
	}
	if err != nil {
		return api.Unavailable(err)
	}
	return nil
}
