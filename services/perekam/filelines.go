package perekam

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rekap/rekap/internal/importer/follow"
	"github.com/rekap/rekap/internal/importer/linger"
	"github.com/rekap/rekap/internal/importer/readings/input"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// Lines of about this long are written again after a crash.
	positionInterval = 5 * time.Second
	stopGrace        = 4 * time.Second
	maxLinesAtOnce   = 2000
	maxBytesAtOnce   = 1 << 20
)

// copier is one run of a file source, from its stored position.
type copier struct {
	*fileSource
	producer       *kafka.Producer
	positionRecord stream.Record
	stored, safe   follow.Position
}

func (s *fileSource) run(ctx context.Context) error {
	files, release, err := s.openDir()
	if err != nil {
		return err
	}
	defer release()
	c := &copier{fileSource: s}
	if err := c.loadPosition(ctx); err != nil {
		return err
	}
	if c.producer, err = s.Kafka.NewProducer(ctx, "file-source", s.DeliveryTimeout); err != nil {
		return err
	}
	defer c.producer.Close()
	// A stop leaves time for the last lines and their position, but not for an outage to end.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, c.producer.Close) })()
	s.problem.Set(nil)
	file := follow.File{FS: files, Name: s.path, Notify: func(notice string) { s.log.Warn(notice, "file", s.file()) }}
	err = file.Follow(ctx, c.stored, func(pass *follow.Pass) error { return c.copyPass(ctx, pass) })
	if errors.Is(err, follow.ErrNotFollowable) {
		err = stream.Fatalf("%s: %w", s.file(), err)
	}
	return errors.Join(err, c.storePosition())
}

// loadPosition also creates the topics. A destination that was created again gets the file from its start.
func (c *copier) loadPosition(ctx context.Context) error {
	positions, err := c.Kafka.EnsureTopic(ctx, c.Kafka.SettingsTopic(c.Events.Name+"-rekap-positions"))
	if err != nil {
		return err
	}
	destination, err := c.Kafka.Describe(ctx, c.topic)
	if kafka.IsMissingTopic(err) {
		spec := c.Events
		spec.Name = c.topic
		destination, err = c.Kafka.EnsureTopic(ctx, spec)
	}
	if err != nil {
		return err
	}
	key := c.name + " " + destination.ID + " " + c.file()
	c.positionRecord = stream.Record{Topic: positions.Name, Key: []byte(key)}
	extent, err := c.Kafka.Extent(ctx, positions, 0)
	if err != nil {
		return err
	}
	var latest []byte
	err = c.Kafka.ReadTo(ctx, positions.Name, extent, func(batch stream.Batch) error {
		for _, record := range batch.Records {
			if string(record.Key) == key {
				latest = record.Value
			}
		}
		return nil
	})
	if err != nil || latest == nil {
		return err
	}
	if c.stored, err = follow.DecodePosition(latest); err != nil {
		return stream.Fatalf("%w; run the newer rekap, or rename the connector to read the file from its start", err)
	}
	c.safe = c.stored
	return nil
}

func (c *copier) storePosition() error {
	if c.safe == c.stored {
		return nil
	}
	c.positionRecord.Value = c.safe.Encode()
	err := c.producer.Write([]stream.Record{c.positionRecord})
	if err == nil {
		c.stored = c.safe
	}
	return err
}

func (c *copier) copyPass(ctx context.Context, pass *follow.Pass) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan input.Line, 64)
	var ended error
	go func() {
		defer close(lines)
		ended = readLines(ctx, pass, lines)
	}()
	ticker := time.NewTicker(positionInterval)
	defer ticker.Stop()
	for {
		var err error
		select {
		case <-ticker.C:
			err = c.storePosition()
		case first, open := <-lines:
			if !open && errors.Is(ended, io.EOF) {
				return nil
			} else if !open {
				return ended
			}
			err = c.write(ctx, pass, c.newRecords(pass, first, lines))
		}
		if err != nil {
			return err
		}
	}
}

func readLines(ctx context.Context, pass *follow.Pass, lines chan<- input.Line) error {
	for next := input.GrowingLines(pass); ; {
		line, err := next()
		if err != nil {
			return err
		}
		select {
		case lines <- line:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// newRecords takes a line and those that follow it at once, and returns the records of the new ones.
func (c *copier) newRecords(pass *follow.Pass, first input.Line, more <-chan input.Line) (records []stream.Record) {
	bytes := 0
	linger.Gather(first, more, 5*time.Millisecond, func(line input.Line) bool {
		if line.Err == nil && c.asJSON && c.topic != c.Events.Name && !utf8.ValidString(line.Text) {
			line.Err = errors.New("it is not UTF-8, which JsonConverter needs; write the file in UTF-8, or use StringConverter")
		}
		switch {
		case !pass.Take(line.Number):
		case line.Err != nil:
			c.log.Error("a line is left out", "file", c.file(), "line", line.Number, "cause", line.Err)
			c.lastLoss.Set(fmt.Errorf("line %d of %s was left out (%d in all since the start): %w", line.Number, c.file(), c.leftOut.Add(1), line.Err))
		case line.Text != "" || c.topic != c.Events.Name:
			records, bytes = append(records, c.record(line.Text)), bytes+len(line.Text)
		}
		return len(records) == maxLinesAtOnce || bytes >= maxBytesAtOnce
	})
	return records
}

func (c *copier) record(line string) stream.Record {
	if c.topic == c.Events.Name { // perekap reads every converter's spelling alike
		return heldBackRecord(c.topic, []byte(line))
	}
	value := []byte(line)
	if c.asJSON {
		value, _ = jsontext.AppendQuote(nil, line) // newRecords has checked that it is UTF-8
	}
	if c.asJSON && c.withSchema {
		value = fmt.Appendf(nil, `{"schema":{"type":"string","optional":false},"payload":%s}`, value)
	}
	return stream.Record{Topic: c.topic, Partition: stream.ByKey, Value: value}
}

// write waits through an outage with the file open, so that a rotation meanwhile loses nothing.
func (c *copier) write(ctx context.Context, pass *follow.Pass, records []stream.Record) error {
	if len(records) == 0 {
		return nil
	}
	var err error
	_ = retry.Loop(ctx, c.log, &c.problem, func(ctx context.Context) error { // nothing here is fatal
		if err = c.producer.Write(records); err != nil && c.Kafka.Ping(ctx) != nil {
			return err
		}
		return nil // any other error takes a new run, with a new producer
	})
	if kafka.IsRefusal(err) {
		return stream.Fatalf("%w; check the topic's max.message.bytes and cleanup.policy", err)
	}
	if err == nil {
		c.problem.Set(nil)
		c.safe = pass.Position()
	}
	return err
}
