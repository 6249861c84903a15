package embedded

import (
	"testing"

	"github.com/rekap/rekap/internal/embedded/folder"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestATopicThatWasCreatedOnAFullDiskKeepsItsRecordsInACrash(t *testing.T) {
	t.Parallel()
	testenv.WithDisk(t, func(disk *testenv.Disk) {
		b := openBox(t, disk.Dir)
		b.topic("old")
		disk.Fill(0)
		topic, err := b.EnsureTopic(t.Context(), kafka.TopicSpec{Name: "new", Partitions: 1})
		testenv.Must(t, err)
		if err := b.broker.Err(); !folder.IsNoRoom(err) {
			t.Fatal(err)
		}
		producer, err := b.NewProducer(t.Context(), "test", testenv.Timeout)
		testenv.Must(t, err)
		defer producer.Close()
		if producer.Write([]stream.Record{{Topic: "old", Partition: 0}}) == nil {
			t.Error("a record that fits in its segment's last block was taken")
		}
		disk.Free()
		testenv.Eventually(t, b.broker.Err)
		b.append("new", 2)
		b.crash().expectExtent(topic, 0, 2)
	})
}
