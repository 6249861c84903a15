package importer

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	// At most this many digests of rows, and as many of set-aside records, are in memory.
	maxDigestsInMemory = 1 << 19
	// Kafka shows a transaction's records a moment after the books count them.
	setAsideVisibleWithin = 3 * time.Second
)

// sentRows remembers what an import stored, to find its rows among all that is set aside.
// A record is this import's if it reached the topic after the import began, and equals one of its rows.
type sentRows struct {
	before  perekapState
	digests []byte
	spilled *os.File
}

// perekapState is empty if no instance could be asked.
type perekapState struct {
	known             bool
	setAside, backlog int64
	ends              map[topicPartition]int64
}

type topicPartition struct {
	topic     string
	partition int32
}

func readPerekapState(ctx context.Context, r *remote.Client) perekapState {
	for _, process := range r.Status(ctx) {
		for _, service := range process.Services {
			if service.GetBooks() == nil || len(service.GetInputs()) == 0 {
				continue
			}
			state := perekapState{known: true, ends: map[topicPartition]int64{}}
			for _, count := range service.GetBooks().GetSetAside() {
				state.setAside += count
			}
			for _, input := range service.GetInputs() {
				state.ends[topicPartition{input.GetTopic(), input.GetPartition()}] = input.GetEndOffset()
				state.backlog += max(0, input.GetEndOffset()-input.GetPosition())
			}
			return state
		}
	}
	return perekapState{}
}

func digestOf(e *event.Event) uint64 {
	var buf [256]byte
	return xxh3.Hash(e.AppendJSON(buf[:0]))
}

func (s *sentRows) add(e *event.Event) (err error) {
	s.digests = binary.LittleEndian.AppendUint64(s.digests, digestOf(e))
	if len(s.digests) < 8*maxDigestsInMemory {
		return nil
	}
	if s.spilled == nil {
		if s.spilled, err = os.CreateTemp("", "rekap-import-*"); err == nil {
			_ = os.Remove(s.spilled.Name()) // unlinked at once, it is gone even if the process is killed
		}
	}
	if err == nil {
		_, err = s.spilled.Write(s.digests)
	}
	if err != nil {
		return fmt.Errorf("cannot keep the list of rows to wait for (%w); set TMPDIR to a folder with room", err)
	}
	s.digests = s.digests[:0]
	return nil
}

func (s *sentRows) each(visit func(digest uint64)) error {
	for digest := range slices.Chunk(s.digests, 8) {
		visit(binary.LittleEndian.Uint64(digest))
	}
	if s.spilled == nil {
		return nil
	}
	spilled := bufio.NewReader(io.NewSectionReader(s.spilled, 0, 1<<62))
	for digest := make([]byte, 8); ; visit(binary.LittleEndian.Uint64(digest)) {
		if _, err := io.ReadFull(spilled, digest); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s *sentRows) close() {
	if s.spilled != nil {
		_ = s.spilled.Close() // the file is unlinked, and nobody reads it again
	}
}

// setAsideSearch counts an import's rows in one listing of the set-aside records.
type setAsideSearch struct {
	sent *sentRows
	// listed counts the records of any sender since the import began.
	listed    int64
	unmatched map[uint64]setAsideCopies
	byReason  map[string]int64
}

type setAsideCopies struct {
	reason string
	count  int64
}

func (s *setAsideSearch) add(records []*rekapv1.SetAsideRecord) error {
	for _, r := range records {
		if r.GetOriginOffset() < s.sent.before.ends[topicPartition{r.GetOriginTopic(), r.GetOriginPartition()}] {
			continue
		}
		s.listed++
		// An import's rows are held back, so a late record is another sender's.
		if e, err := event.Parse(string(r.GetValue())); err == nil && r.GetReason() != stream.ReasonLate {
			digest := digestOf(&e)
			s.unmatched[digest] = setAsideCopies{r.GetReason(), s.unmatched[digest].count + 1}
		}
	}
	if len(s.unmatched) < maxDigestsInMemory {
		return nil
	}
	return s.match()
}

// match pairs each record with at most one row.
func (s *setAsideSearch) match() error {
	defer clear(s.unmatched)
	return s.sent.each(func(digest uint64) {
		if copies := s.unmatched[digest]; copies.count > 0 {
			s.byReason[copies.reason]++
			s.unmatched[digest] = setAsideCopies{copies.reason, copies.count - 1}
		}
	})
}

// TrackRows makes the import remember its rows for ReportSetAside, until release is called.
func (im *Importer) TrackRows(ctx context.Context) (release func()) {
	im.sent = &sentRows{before: readPerekapState(ctx, im.remote)}
	return im.sent.close
}

// SendAndWait returns when the rows show in the summaries and their history, and reports those that were set aside.
func (im *Importer) SendAndWait(ctx context.Context) error {
	defer im.TrackRows(ctx)()
	if err := im.Send(ctx); err != nil || !im.ReadAny() {
		return err
	}
	if err := im.remote.Drain(ctx, im.remote.Timeout); err != nil {
		return fmt.Errorf("the readings are accepted, but cannot be queried yet: %w", err)
	}
	return im.ReportSetAside(ctx)
}

// ReportSetAside prints how many of the tracked rows were set aside. All of them must have been processed.
func (im *Importer) ReportSetAside(ctx context.Context) error {
	byReason, err := im.findSetAside(ctx)
	if err != nil {
		return fmt.Errorf("the readings are processed, but it is not known whether any was set aside: %s; see `rekap set-aside`", remote.Message(err))
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		rows := fmt.Sprintf("%d rows of this import were", byReason[reason])
		if byReason[reason] == 1 {
			rows = "1 row of this import was"
		}
		im.remote.Say("%s set aside as %s, and not counted; `rekap set-aside --reason %[2]s --records` shows each with its cause", rows, reason)
		im.failed = true
	}
	return nil
}

func (im *Importer) findSetAside(ctx context.Context) (byReason map[string]int64, err error) {
	before, after := im.sent.before, readPerekapState(ctx, im.remote)
	if after.known && after.setAside == before.setAside {
		return nil, nil
	}
	// The backlog that the import found may account for some of the rise in the books.
	expected := after.setAside - before.setAside - before.backlog
	var search *setAsideSearch
	err = retry.Poll(ctx, 100*time.Millisecond, setAsideVisibleWithin, func() (bool, error) {
		search = &setAsideSearch{sent: im.sent, unmatched: map[uint64]setAsideCopies{}, byReason: map[string]int64{}}
		_, err := im.remote.ListSetAside(ctx, new(rekapv1.ListSetAsideRequest), search.add)
		return search.listed >= expected, err
	})
	if err != nil && !errors.Is(err, retry.ErrTimeout) {
		return nil, err
	}
	return search.byReason, search.match()
}
