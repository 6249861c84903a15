// Command go-client sends a few readings to a running rekap, and reads back their hours and their day.
//
//	go run ./examples/go-client -addr 127.0.0.1:7070
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const device = "example-go"

func main() {
	addresses := flag.String("addr", "127.0.0.1:7070", "where rekap listens; a list, if the services run apart")
	flag.Parse()
	if err := run(strings.Split(*addresses, ",")); err != nil {
		log.Fatal(err)
	}
}

func run(addresses []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var options []grpc.DialOption
	if token := os.Getenv("REKAP_TOKEN"); token != "" {
		options = append(options, client.WithToken(token))
	}
	c, err := client.Dial(addresses, options...)
	if err != nil {
		return err
	}
	defer c.Close()

	// The second reading is sent twice, and counts once.
	if err := record(ctx, c, reading("r-1", 5, 24.5), reading("r-2", 20, 24.7), reading("r-2", 20, 24.7), reading("r-3", 70, 25.2)); err != nil {
		return err
	}
	if err := c.Drain(ctx, time.Minute); err != nil {
		return err
	}
	if err := printAll(ctx, c, "hour", &rekapv1.ListSummariesRequest{DeviceIds: []string{device}}); err != nil {
		return err
	}
	return printAll(ctx, c, "day", &rekapv1.ListSummariesRequest{DeviceIds: []string{device}, Every: rekapv1.Period_PERIOD_DAY, TimeZone: "Asia/Jakarta"})
}

func reading(id string, minute int, celsius float64) *rekapv1.Event {
	at := time.Date(2026, time.November, 7, 8, minute, 0, 0, time.UTC)
	return &rekapv1.Event{EventId: id, DeviceId: device, OccurredAt: timestamppb.New(at), TemperatureC: &celsius}
}

// record looks at each event's result: a call can succeed although some of its events did not.
func record(ctx context.Context, c *client.Client, events ...*rekapv1.Event) error {
	// These readings are from the past. A sensor that sends as it measures leaves HeldBack out.
	response, err := c.Ingest.RecordEvents(ctx, &rekapv1.RecordEventsRequest{Events: events, HeldBack: true})
	if err != nil {
		return err
	}
	for i, result := range response.GetResults() {
		if outcome := result.GetOutcome(); outcome != rekapv1.Outcome_OUTCOME_STORED && outcome != rekapv1.Outcome_OUTCOME_SPOOLED {
			return fmt.Errorf("event %s: %s: %s %s", events[i].GetEventId(), outcome, result.GetField(), result.GetReason())
		}
	}
	return nil
}

// printAll goes on until the token is empty: a short page is not the end.
func printAll(ctx context.Context, c *client.Client, label string, request *rekapv1.ListSummariesRequest) error {
	for {
		page, err := c.History.ListSummaries(ctx, request)
		if err != nil {
			return err
		}
		for _, s := range page.GetSummaries() {
			fmt.Printf("%s from %s: count %d, mean %.2f, min %.2f, max %.2f\n",
				label, s.GetWindowStart().AsTime().Format(time.RFC3339), s.GetCount(), s.GetMeanC(), s.GetMinC(), s.GetMaxC())
		}
		request.PageToken = page.GetNextPageToken()
		if request.GetPageToken() == "" {
			return nil
		}
	}
}
