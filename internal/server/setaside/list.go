package setaside

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	// A page ends early at this size, once this many records have been looked at, or after this time.
	maxPageBytes   = 2 << 20
	maxPageScanned = 100_000
	pageTimeout    = 5 * time.Second
	// A key or a header is cut to this size.
	maxTextBytes = 4096
)

// page is a page while it is filled. The first fixes where the list ends, so the list never chases new records.
type page struct {
	api.Page
	reason  string
	devices []string
	tail    int64

	records        []*rekapv1.SetAsideRecord
	scanned, bytes int
	// lacksRegistry means that the Schema Registry did not answer, so the page does without.
	lacksRegistry bool
}

// ListSetAside implements the API.
func (s *Service) ListSetAside(ctx context.Context, request *rekapv1.ListSetAsideRequest) (response *rekapv1.ListSetAsideResponse, err error) {
	t, err := s.find(request.GetName())
	if err != nil {
		return nil, err
	}
	p := &page{reason: request.GetReason(), tail: request.GetTail()}
	if p.reason != "" && t.Reasons != nil && !slices.Contains(t.Reasons, p.reason) {
		return nil, api.InvalidField("reason", "must be one of %s, or empty for all", strings.Join(t.Reasons, ", "))
	}
	if p.tail < 0 {
		return nil, api.InvalidField("tail", "is negative; leave it out to list from the start")
	}
	if p.devices, err = api.ReadDevices("device_ids", request.GetDeviceIds()...); err != nil {
		return nil, err
	}
	if p.Page, err = api.ReadPage(request.GetPageSize(), request.GetPageToken(), 3, t.Group, p.reason, p.devices, strconv.FormatInt(p.tail, 10)); err != nil {
		return nil, err
	}
	err = s.inTurn(ctx, func() (err error) {
		response, err = t.list(ctx, p)
		return err
	})
	return response, err
}

func (t *Topic) list(ctx context.Context, p *page) (*rekapv1.ListSetAsideResponse, error) {
	extents, err := t.Extents(ctx)
	if err != nil {
		return nil, api.Unavailable(err)
	}
	partition, offset := int64(-1), int64(0)
	if p.After != nil { // ReadPage has checked the token
		var ok bool
		if extents, ok = cutAtToken(extents, p.After[2]); !ok {
			return nil, api.InvalidField("page_token", "is from before %s was deleted; start the list again", t.Spec.Name)
		}
		partition, _ = strconv.ParseInt(p.After[0], 10, 32)
		offset, _ = strconv.ParseInt(p.After[1], 10, 64)
	}
	ends := tokenOf(extents)
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	for _, extent := range extents {
		switch {
		case int64(extent.Partition) < partition:
			continue
		case int64(extent.Partition) == partition:
			extent.Start = max(extent.Start, offset)
		case p.tail > 0:
			extent.Start = max(extent.Start, extent.End-p.tail)
		}
		next, err := t.fill(ctx, p, extent)
		if err != nil && p.scanned == 0 {
			return nil, api.Unavailable(t.kafka.ExplainStall(ctx, t.Group, extent, err))
		} else if err != nil { // the page is full, or the next one meets the error again
			token := p.Token(strconv.Itoa(int(extent.Partition)), strconv.FormatInt(next, 10), ends)
			return &rekapv1.ListSetAsideResponse{Records: p.records, NextPageToken: token}, nil
		}
	}
	response := &rekapv1.ListSetAsideResponse{Records: p.records}
	switch {
	case len(p.devices) > 0 || p.tail > 0 || ends == "":
	case p.reason == "":
		response.ClearToken = ends
	default:
		response.RetryToken = retryToken(p.reason, ends)
	}
	return response, nil
}

var errPageFull = errors.New("the page is full")

// fill returns the offset at which it stopped, with an error unless that is the extent's end.
func (t *Topic) fill(ctx context.Context, p *page, extent stream.Extent) (next int64, err error) {
	next = extent.Start
	err = t.kafka.Scan(ctx, t.Group, extent, func(batch stream.Batch) error {
		for i := range batch.Records {
			if len(p.records) == p.Size || p.bytes >= maxPageBytes || p.scanned == maxPageScanned {
				return errPageFull
			}
			p.add(t, &batch.Records[i])
			next = batch.Records[i].Offset + 1
		}
		return nil
	})
	return next, err
}

func (p *page) add(t *Topic, r *stream.Record) {
	p.scanned++
	record := message(r)
	if (p.reason == "" || p.reason == record.GetReason()) && (len(p.devices) == 0 || slices.Contains(p.devices, record.GetDeviceId())) {
		record.DecodedKey, record.DecodedValue = p.decode(t.KeySchemas, r.KeyText(), maxTextBytes), p.decode(t.ValueSchemas, r.Text(), event.MaxBytes)
		p.records, p.bytes = append(p.records, record), p.bytes+proto.Size(record)
	}
}

func (p *page) decode(schemas serde.Schemas, text string, maxBytes int) string {
	if p.lacksRegistry || !serde.IsFramed(text) {
		return ""
	}
	decoded, err := serde.AsJSON(schemas, []byte(text))
	p.lacksRegistry = serde.AsOutage(err) != nil
	return strings.ToValidUTF8(string(decoded[:min(len(decoded), maxBytes)]), "")
}

func message(r *stream.Record) *rekapv1.SetAsideRecord {
	header := func(key string) string {
		value, _ := r.Header(key)
		return strings.ToValidUTF8(string(value[:min(len(value), maxTextBytes)]), "?")
	}
	origin, _ := r.ForwardedOrigin()
	return &rekapv1.SetAsideRecord{
		Reason: header(stream.HeaderReason), Detail: header(stream.HeaderDetail), DeviceId: header(stream.HeaderDevice),
		SetAsideTime: timestamppb.New(time.UnixMilli(r.TimeMs)),
		OriginTopic:  header(stream.HeaderOriginTopic), OriginPartition: origin.Partition, OriginOffset: origin.Offset,
		Value: r.Value[:min(len(r.Value), event.MaxBytes)], ValueTruncated: len(r.Value) > event.MaxBytes,
		Key: r.Key[:min(len(r.Key), maxTextBytes)],
	}
}
