package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2/maybe"
)

// If it is not known how far a partition had got, it goes on this far beyond what is known. A reader that
// stood further on would otherwise skip new records.
const unknownTailOffsets = 1 << 24

// partitionRepair makes one partition's files whole before the broker loads them. Every record that can still
// be read keeps its offset, and no offset is used twice, so no reader skips a record or reads one again.
type partitionRepair struct {
	dir, name string
	// closedCleanly means that the snapshot is exact. After a crash it is from the stop before.
	closedCleanly bool
	// readUpTo is the furthest that a job has got in the partition.
	readUpTo int64
	noteLoss func(text string)

	snapshot snapshot
	// bases are the first offsets of the segments that have any bytes, and vanished those of which only the index has.
	bases, vanished []int64
	changed         bool
}

// snapshot is what the broker writes of a partition when it stops.
type snapshot struct {
	End      int64      `json:"high_watermark"`
	Stable   int64      `json:"last_stable_offset"`
	Start    int64      `json:"log_start_offset"`
	Segments []struct{} `json:"segments"`
}

func (p *partitionRepair) path(base int64, extension string) string {
	return filepath.Join(p.dir, strconv.FormatInt(base, 10)+extension)
}

func (p *partitionRepair) run() error {
	snapshotPath := filepath.Join(p.dir, "snapshot.json")
	content, err := readIfThere(snapshotPath)
	if err != nil {
		return err
	}
	if json.Unmarshal(content, &p.snapshot) != nil {
		p.snapshot = snapshot{}
	}
	dirLost, err := p.listSegments()
	if err != nil {
		return err
	}
	p.checkStart()
	for i := range max(len(p.bases)-1, 0) {
		if err := p.repairSegment(p.bases[i], p.bases[i+1]); err != nil {
			return err
		}
	}
	end, err := p.repairEnd(dirLost)
	if err != nil {
		return err
	}
	var obsolete []string
	for _, base := range p.vanished {
		if !slices.Contains(p.bases, base) {
			obsolete = append(obsolete, p.path(base, ".dat"), p.path(base, ".idx"))
		}
	}
	// The broker believes a snapshot whose sizes are right. Without one, it reads the segments.
	if s := p.snapshot; p.changed || s.End != end || s.Stable > end || s.Start > end || s.Start < 0 || s.Stable < 0 {
		obsolete = append(obsolete, snapshotPath)
	}
	return removeAll(obsolete)
}

func (p *partitionRepair) listSegments() (dirLost bool, _ error) {
	files, err := os.ReadDir(p.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return p.closedCleanly, nil // a stop gives every partition its folder
	}
	var indexed []int64
	for _, file := range files {
		name, extension, _ := strings.Cut(file.Name(), ".")
		base, nameErr := strconv.ParseInt(name, 10, 64)
		if nameErr != nil || extension != "dat" && extension != "idx" {
			continue
		}
		switch size, err := sizeIfWritable(p.path(base, "."+extension)); {
		case err != nil:
			return false, err
		case extension == "dat" && size > 0:
			p.bases = append(p.bases, base)
		case extension == "idx" && size >= indexEntryBytes:
			indexed = append(indexed, base)
		}
	}
	p.vanished = slices.DeleteFunc(indexed, func(base int64) bool { return slices.Contains(p.bases, base) })
	slices.Sort(p.bases)
	slices.Sort(p.vanished)
	return false, err
}

// checkStart needs no repair, as a partition may start at any offset.
func (p *partitionRepair) checkStart() {
	if len(p.bases) == 0 {
		return
	}
	start := p.bases[0]
	if len(p.vanished) > 0 {
		// Retention removes a segment just before its index, and a crash may come between.
		if _, err := os.Stat(p.path(p.vanished[0], ".dat")); err == nil || p.closedCleanly || len(p.vanished) > 1 {
			start = min(start, p.vanished[0])
		}
	}
	if p.closedCleanly && len(p.snapshot.Segments) > 0 {
		start = min(start, p.snapshot.Start)
	}
	if start < p.bases[0] {
		p.lose(describe([]offsets{{start, p.bases[0]}}), p.fileOf(start))
	}
}

func (p *partitionRepair) repairSegment(base, end int64) error {
	data, index, err := p.readFiles(base)
	if err != nil {
		return err
	}
	s := readSegment(data, offsets{base, end})
	s.loseUpTo(end)
	if len(s.lost) > 0 {
		p.lose(describe(s.lost), p.fileOf(s.lost[0].start))
	}
	return p.rewrite(base, &s, data, index)
}

// repairEnd tells the torn append of a crash, which nobody was told was stored, from records that are lost. It returns the partition's end.
func (p *partitionRepair) repairEnd(dirLost bool) (int64, error) {
	var base int64
	if len(p.bases) > 0 {
		base = p.bases[len(p.bases)-1]
	}
	data, index, err := p.readFiles(base)
	if err != nil {
		return 0, err
	}
	s := readSegment(data, offsets{base, math.MaxInt64})
	if len(s.lost) > 0 {
		p.lose(describe(s.lost), p.path(base, ".dat"))
	}
	known := max(s.end, p.readUpTo)
	// A client can delete all of a partition's records, and the broker then removes every segment.
	// Such a snapshot is from the last stop, since a start gives the partition a segment again.
	emptied := len(p.bases) == 0 && len(p.snapshot.Segments) == 0 && p.snapshot.End > 0
	if len(p.snapshot.Segments) > 0 && (p.closedCleanly || len(p.bases) > 0) || emptied {
		known = max(known, p.snapshot.End)
	}
	lost := dirLost || known > s.end
	if len(s.lost) == 0 {
		lost = lost || countIndexed(index) > len(s.batches)
	} else {
		lost = lost || s.torn // it is not known how many of the index's entries the gaps account for
	}
	if n := len(p.vanished); n > 0 && p.vanished[n-1] >= s.end {
		lost, known = true, max(known, p.vanished[n-1]+1)
	}
	if !lost {
		return s.end, p.rewrite(base, &s, data, index)
	}
	if !p.closedCleanly && !emptied || known != p.snapshot.End || known == s.end {
		known += unknownTailOffsets
	}
	if !emptied {
		p.lose(fmt.Sprintf("the last records, from offset %d on,", max(s.end, p.snapshot.Start)), p.fileOf(s.end))
	}
	if len(p.bases) == 0 {
		base, index = known-1, nil
		s, p.bases = salvage{end: base}, []int64{base}
	}
	s.loseUpTo(known)
	return known, p.rewrite(base, &s, data, index)
}

func (p *partitionRepair) readFiles(base int64) (data, index []byte, err error) {
	if data, err = readIfThere(p.path(base, ".dat")); err != nil {
		return nil, nil, err
	}
	index, err = readIfThere(p.path(base, ".idx"))
	return data, index, err
}

// rewrite changes only the files that need it. It keeps a copy of a damaged segment.
func (p *partitionRepair) rewrite(base int64, s *salvage, data, index []byte) error {
	if len(s.lost) > 0 || s.skipped {
		p.changed, index = true, nil
		err := os.MkdirAll(p.dir, 0o700)
		if err == nil && len(data) > 0 {
			err = maybe.WriteFile(p.path(base, ".dat.damaged"), data, 0o600)
		}
		if err == nil {
			err = maybe.WriteFile(p.path(base, ".dat"), s.segment(), 0o600)
		}
		if err != nil {
			return err
		}
	}
	if countIndexed(index) >= len(s.batches) {
		return nil // the broker cuts off what is too much at the end of either file
	}
	return maybe.WriteFile(p.path(base, ".idx"), s.index(), 0o600)
}

// fileOf names the segment that held an offset.
func (p *partitionRepair) fileOf(offset int64) string {
	bases := slices.DeleteFunc(slices.Concat(p.bases, p.vanished), func(base int64) bool { return base > offset })
	if len(bases) == 0 {
		return p.dir
	}
	return p.path(slices.Max(bases), ".dat")
}

func (p *partitionRepair) lose(records, file string) {
	p.changed = true
	p.noteLoss(fmt.Sprintf("%s of %s are lost, as %s is damaged or missing; the other records are kept. "+
		"Send again what may not have been counted, which counts none twice, and run `rekap check`", records, p.name, file))
}

func describe(lost []offsets) string {
	text := fmt.Sprintf("offsets %d to %d", lost[0].start, lost[len(lost)-1].end-1)
	if len(lost) > 1 {
		return "some of the " + text
	}
	return text
}

func readIfThere(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// sizeIfWritable fails now for a file on which the broker would fail later.
func sizeIfWritable(path string) (int64, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Seek(0, io.SeekEnd)
}

func removeAll(paths []string) error {
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
