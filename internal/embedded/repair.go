package embedded

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/google/renameio/v2/maybe"

	"github.com/rekap/rekap/internal/kafka"
)

// storedTopic is an entry of the broker's topics.json.
type storedTopic struct {
	Name       string `json:"name"`
	ID         []byte `json:"id"`
	Partitions int32  `json:"partitions"`
}

// repairBroker comes before the broker loads its files. Left to itself, the broker cuts a segment off at its first
// damaged byte, takes a missing file for an empty one, and uses the lost offsets again, all without a word.
func (f *Folder) repairBroker(ctx context.Context, outbox *Outbox) error {
	topics, err := f.readTopics()
	if err == nil {
		err = f.checkListed(topics)
	}
	if err != nil {
		return err
	}
	if err := f.resetDamagedSettings(len(topics) > 0); err != nil {
		return dataFolder.Explain(f.path, err)
	}
	for _, topic := range topics {
		readUpTo := outbox.furthestPositions(ctx, kafka.Topic{Name: topic.Name, ID: base64.RawStdEncoding.EncodeToString(topic.ID)})
		for partition := range topic.Partitions {
			repair := partitionRepair{
				dir: f.partitionDir(topic.Name, partition), name: fmt.Sprintf("%s partition %d", topic.Name, partition),
				closedCleanly: f.closedCleanly, readUpTo: readUpTo[partition], noteLoss: f.losses.Note,
			}
			if err := repair.run(); err != nil {
				return dataFolder.Explain(f.path, err)
			}
		}
	}
	return nil
}

func (f *Folder) topicsPath() string { return filepath.Join(f.brokerDir(), "topics.json") }

func (f *Folder) partitionDir(topic string, partition int32) string {
	return filepath.Join(f.brokerDir(), "partitions", fmt.Sprint(url.PathEscape(topic), "-", partition))
}

func (f *Folder) readTopics() ([]storedTopic, error) {
	content, err := os.ReadFile(f.topicsPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, dataFolder.Explain(f.path, err)
	}
	var list struct{ Topics []storedTopic }
	if err := json.Unmarshal(content, &list); err != nil {
		return nil, f.beyondRepair(fmt.Errorf("%s is damaged (%w)", f.topicsPath(), err))
	}
	if slices.ContainsFunc(list.Topics, func(t storedTopic) bool { return t.Name == "" || len(t.ID) != 16 || t.Partitions < 1 }) {
		return nil, f.beyondRepair(fmt.Errorf("%s is damaged, as a topic lacks its name, id or partitions", f.topicsPath()))
	}
	return list.Topics, nil
}

// checkListed refuses records of a topic that the broker does not know. It would create the topic again, and append to their files from offset 0.
func (f *Folder) checkListed(topics []storedTopic) error {
	listed := map[string]bool{}
	for _, topic := range topics {
		for partition := range topic.Partitions {
			listed[f.partitionDir(topic.Name, partition)] = true
		}
	}
	parent := filepath.Join(f.brokerDir(), "partitions")
	dirs, err := os.ReadDir(parent)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return dataFolder.Explain(f.path, err)
	}
	for _, dir := range dirs {
		path := filepath.Join(parent, dir.Name())
		if listed[path] {
			continue
		}
		if segments, _ := fs.Glob(os.DirFS(path), "*.dat"); len(segments) > 0 {
			return f.beyondRepair(fmt.Errorf("%s is missing or damaged, as it does not list %s", f.topicsPath(), path))
		}
	}
	return nil
}

// resetDamagedSettings repairs the files that hold nothing of rekap's.
func (f *Folder) resetDamagedSettings(hasTopics bool) error {
	for _, name := range []string{"meta.json", "broker_configs.json", "acls.json", "quotas.json", "seq_windows.json"} {
		path := filepath.Join(f.brokerDir(), name)
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && json.Valid(content) {
			continue
		} else if err != nil {
			return err
		}
		f.log.Warn("a file of the embedded broker is damaged, and is reset; it held no records", "file", path)
		if err := os.Rename(path, path+".damaged"); err != nil {
			return err
		}
	}
	// Without this one, the broker would overwrite its list of topics.
	if meta := filepath.Join(f.brokerDir(), "meta.json"); hasTopics && !exists(meta) {
		return maybe.WriteFile(meta, []byte(`{"version":1,"cluster_id":"kfake"}`), 0o600)
	}
	return nil
}

func (f *Folder) explainStart(err error) error {
	if _, isSystem := errors.AsType[syscall.Errno](err); isSystem || err == nil {
		return dataFolder.Explain(f.path, err)
	}
	return f.beyondRepair(fmt.Errorf("%s: %w", f.brokerDir(), err))
}

func (f *Folder) beyondRepair(cause error) error {
	return fmt.Errorf("%w; restore the data folder from a backup, or move %s away, which keeps the history and the state, "+
		"but loses the set-aside records, registered connectors and what was not counted yet", cause, f.brokerDir())
}
