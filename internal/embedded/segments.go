package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// The broker keeps a partition in partitions/TOPIC-NUMBER, as segments FIRST_OFFSET.dat.

// topicsOnDisk may name some that have been deleted.
func (b *Broker) topicsOnDisk() (topics []string, _ error) {
	folders, err := os.ReadDir(filepath.Join(b.dir, "partitions"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, folder := range folders {
		if dash := strings.LastIndexByte(folder.Name(), '-'); dash > 0 && folder.IsDir() {
			topics = append(topics, folder.Name()[:dash])
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics), err
}

type segment struct {
	firstOffset int64
	lastAppend  time.Time
}

// appendedBefore returns the end of the segments that have had no append since a time.
// It relies on the files' times, so that no record's own timestamp hastens or delays its deletion.
func (b *Broker) appendedBefore(extent stream.Extent, limit time.Time) (int64, error) {
	files, err := os.ReadDir(filepath.Join(b.dir, "partitions", fmt.Sprint(extent.Topic, "-", extent.Partition)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	var segments []segment
	for _, file := range files {
		if firstOffset, err := strconv.ParseInt(strings.TrimSuffix(file.Name(), ".dat"), 10, 64); err == nil {
			info, err := file.Info()
			if err != nil {
				return 0, err
			}
			segments = append(segments, segment{firstOffset, info.ModTime()})
		}
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.firstOffset, b.firstOffset) })
	if recent := slices.IndexFunc(segments, func(s segment) bool { return !s.lastAppend.Before(limit) }); recent >= 0 {
		return segments[recent].firstOffset, nil
	}
	return extent.End, nil
}
