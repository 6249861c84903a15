package perekap

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/api"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/stream"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

const (
	// A page ends early at this size, or once this many records have been looked at.
	maxSetAsidePageBytes = 2 << 20
	maxSetAsideScanned   = 100_000
	// Each call has a Kafka client of its own.
	maxSetAsideCalls = 4
)

// setAside answers from a group's set-aside topic. It needs no running task.
type setAside struct {
	rekapv1.UnimplementedSetAsideServiceServer
	kafka *kafka.Cluster
	group string
	calls chan struct{}
}

func newSetAside(cluster *kafka.Cluster, group string) *setAside {
	return &setAside{kafka: cluster, group: group, calls: make(chan struct{}, maxSetAsideCalls)}
}

// setAsidePage is a page while it is filled.
type setAsidePage struct {
	api.Page
	reason  string
	devices []string

	records        []*rekapv1.SetAsideRecord
	scanned, bytes int
}

func (s *setAside) ListSetAside(ctx context.Context, request *rekapv1.ListSetAsideRequest) (*rekapv1.ListSetAsideResponse, error) {
	page := &setAsidePage{reason: request.GetReason()}
	if page.reason != "" && !slices.Contains(window.Reasons(), page.reason) {
		return nil, api.InvalidField("reason", "must be invalid, late, retired or conflict, or empty for all")
	}
	if request.GetTail() < 0 {
		return nil, api.InvalidField("tail", "is negative; leave it out to list from the start")
	}
	var err error
	if page.devices, err = api.ReadDevices("device_ids", request.GetDeviceIds()...); err != nil {
		return nil, err
	}
	if page.Page, err = api.ReadPage(request.GetPageSize(), request.GetPageToken(), 2, page.reason, page.devices, strconv.FormatInt(request.GetTail(), 10)); err != nil {
		return nil, err
	}
	select {
	case s.calls <- struct{}{}:
		defer func() { <-s.calls }()
	case <-ctx.Done():
		return nil, api.Unavailable(ctx.Err())
	}
	next, err := s.fill(ctx, page, request.GetTail())
	if err != nil {
		return nil, api.Unavailable(err)
	}
	return &rekapv1.ListSetAsideResponse{Records: page.records, NextPageToken: next}, nil
}

func (s *setAside) fill(ctx context.Context, page *setAsidePage, tail int64) (nextToken string, err error) {
	topic, err := s.kafka.Describe(ctx, kafka.SetAsideTopic(s.group, 0).Name)
	if err != nil {
		return "", err
	}
	extents, err := s.kafka.StableExtents(ctx, topic)
	if err != nil {
		return "", err
	}
	partition, offset := int64(-1), int64(0)
	if page.After != nil { // ReadPage has checked the token
		partition, _ = strconv.ParseInt(page.After[0], 10, 32)
		offset, _ = strconv.ParseInt(page.After[1], 10, 64)
	}
	errFull := errors.New("the page is full")
	for _, extent := range extents {
		switch {
		case int64(extent.Partition) < partition:
			continue
		case int64(extent.Partition) == partition:
			extent.Start = max(extent.Start, offset)
		case tail > 0:
			extent.Start = max(extent.Start, extent.End-tail)
		}
		err := s.kafka.Scan(ctx, s.group, extent, func(batch stream.Batch) error {
			for i := range batch.Records {
				if r := &batch.Records[i]; !page.add(r) {
					nextToken = page.Token(strconv.Itoa(int(r.Partition)), strconv.FormatInt(r.Offset, 10))
					return errFull
				}
			}
			return nil
		})
		if nextToken != "" {
			return nextToken, nil
		} else if err != nil {
			return "", err
		}
	}
	return "", nil
}

// add returns false if the record must wait for the next page.
func (p *setAsidePage) add(r *stream.Record) bool {
	if len(p.records) == p.Size || p.bytes >= maxSetAsidePageBytes || p.scanned == maxSetAsideScanned {
		return false
	}
	p.scanned++
	header := func(key string) string {
		value, _ := r.Header(key)
		return strings.ToValidUTF8(string(value[:min(len(value), 4096)]), "?")
	}
	origin, _ := r.ForwardedOrigin()
	message := &rekapv1.SetAsideRecord{
		Reason: header(stream.HeaderReason), Detail: header(stream.HeaderDetail), DeviceId: header(stream.HeaderDevice),
		SetAsideTime: timestamppb.New(time.UnixMilli(r.TimeMs)),
		OriginTopic:  header(stream.HeaderOriginTopic), OriginPartition: origin.Partition, OriginOffset: origin.Offset,
		Value: r.Value[:min(len(r.Value), event.MaxBytes)], ValueTruncated: len(r.Value) > event.MaxBytes,
	}
	if (p.reason == "" || p.reason == message.GetReason()) && (len(p.devices) == 0 || slices.Contains(p.devices, message.GetDeviceId())) {
		p.records, p.bytes = append(p.records, message), p.bytes+proto.Size(message)
	}
	return true
}
