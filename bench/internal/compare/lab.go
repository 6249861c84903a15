package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	partitions = 3
	// timeout bounds every wait.
	timeout = 15 * time.Minute
	// Asking more often would take processor time from what is measured.
	pollInterval = 50 * time.Millisecond
)

// lab is what the rows share: the broker and the build.
type lab struct {
	*options
	cluster   *kafka.Cluster
	consumer  *ck.Consumer
	admin     *ck.AdminClient
	rekapPath string

	// prefix begins the name of every topic, group and database of this run.
	prefix string
	row    string
	named  int
}

func openLab(ctx context.Context, o *options) (l *lab, err error) {
	l = &lab{options: o, prefix: "compare_" + strings.ToLower(rand.Text()[:8]), rekapPath: filepath.Join(o.Work, "rekap")}
	source := "./cmd/rekap"
	if o.Profile != "" {
		source = "./bench/internal/profiled"
		if err := os.MkdirAll(o.Profile, 0o755); err != nil {
			return nil, err
		}
	}
	if _, err := l.build(ctx, "go", "build", "-o", l.rekapPath, source); err != nil {
		return nil, err
	}
	return l, l.connect()
}

func (l *lab) connect() (err error) {
	if l.cluster, err = kafka.Connect(kafka.Config{Brokers: l.Kafka, Log: slog.Default()}); err != nil {
		return err
	}
	// Only on a consumer does a request for a group's offsets survive a coordinator that is not ready.
	if l.consumer, err = ck.NewConsumer(&ck.ConfigMap{"bootstrap.servers": l.Kafka, "group.id": l.prefix}); err != nil {
		return err
	}
	l.admin, err = ck.NewAdminClientFromConsumer(l.consumer)
	return err
}

func (l *lab) build(ctx context.Context, program string, args ...string) (output string, err error) {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stderr = l.Root, os.Stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", command, err)
	}
	return strings.TrimSpace(string(out)), nil
}

func (l *lab) close() {
	l.admin.Close()
	_ = l.consumer.Close() // it has read nothing
	l.cluster.Close()
}

func (l *lab) say(format string, args ...any) { log.Printf(l.row+": "+format, args...) }

// newName returns a name that begins no other.
func (l *lab) newName() string {
	l.named++
	return fmt.Sprintf("%s_%05d", l.prefix, l.named)
}

// writeFile returns the path of a new file.
func (l *lab) writeFile(name, format string, args ...any) (string, error) {
	path := filepath.Join(l.Work, name)
	return path, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600)
}

func (l *lab) scaled(full int) int { return max(1, int(float64(full)*l.Scale)) }

// shortened scales a time, but leaves enough to measure.
func (l *lab) shortened(full time.Duration) time.Duration {
	return max(time.Second, time.Duration(float64(full)*l.Scale))
}

func (l *lab) createTopic(ctx context.Context, name string, partitions int32) (kafka.Topic, error) {
	return l.cluster.EnsureTopic(ctx, kafka.TopicSpec{Name: name, Partitions: partitions})
}

// fill makes a topic of records, placed by their keys.
func (l *lab) fill(ctx context.Context, partitions int32, count int, record func(n int) stream.Record) (kafka.Topic, error) {
	const batchSize = 100_000
	topic, err := l.createTopic(ctx, l.newName(), partitions)
	if err != nil {
		return topic, err
	}
	producer, err := l.cluster.NewProducer(context.Background(), "compare", timeout)
	if err != nil {
		return topic, err
	}
	defer producer.Close()
	var batch []stream.Record
	for n := 0; n < count && err == nil; n++ {
		r := record(n)
		r.Topic, r.Partition = topic.Name, stream.ByKey
		batch = append(batch, r)
		if len(batch) == batchSize || n == count-1 {
			err = producer.Write(batch)
			batch, err = batch[:0], errors.Join(err, ctx.Err())
		}
	}
	return topic, err
}

// read passes on a topic's committed records, one partition after another.
func (l *lab) read(ctx context.Context, topic kafka.Topic, take func(*stream.Record) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	extents, err := l.cluster.Extents(ctx, topic)
	for i := 0; i < len(extents) && err == nil; i++ {
		err = l.cluster.ReadTo(ctx, l.prefix, extents[i], func(batch stream.Batch) (err error) {
			for i := 0; i < len(batch.Records) && err == nil; i++ {
				err = take(&batch.Records[i])
			}
			return err
		})
	}
	return err
}

// deleteTopics spares the disk, and later runs the broker's compacting.
func (l *lab) deleteTopics(prefix string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	metadata, err := l.admin.GetMetadata(nil, true, int(time.Minute.Milliseconds()))
	if err != nil {
		return err
	}
	var names []string
	for name := range metadata.Topics {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		_, err = l.admin.DeleteTopics(ctx, names)
	}
	return err
}

// sumOffsets does not wait for open transactions, as a request for stable offsets would.
func (l *lab) sumOffsets(ctx context.Context, group string, topics []kafka.Topic) (sum int64, err error) {
	request := ck.ConsumerGroupTopicPartitions{Group: group}
	for _, topic := range topics {
		for _, partition := range topic.PartitionNumbers() {
			request.Partitions = append(request.Partitions, ck.TopicPartition{Topic: &topic.Name, Partition: partition})
		}
	}
	result, err := l.admin.ListConsumerGroupOffsets(ctx, []ck.ConsumerGroupTopicPartitions{request})
	for _, answer := range result.ConsumerGroupsTopicPartitions {
		for _, partition := range answer.Partitions {
			sum, err = sum+max(0, int64(partition.Offset)), errors.Join(err, partition.Error)
		}
	}
	return sum, err
}
