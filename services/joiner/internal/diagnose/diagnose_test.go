package diagnose

import (
	"fmt"
	"hash/crc32"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

func TestTheSampleIsBoundedAndStillEstimatesDistantPartners(t *testing.T) {
	for keys, tolerance := range map[int64]int64{keysPerLevel: 0, 500_000: 50_000} {
		var s Sample
		for i := range keys {
			s.Remember(spec.Left, fmt.Append(nil, i), i)
		}
		for i := range s.levels {
			if n := len(s.levels[i].lonely); n > keysPerLevel {
				t.Errorf("level %d holds %d keys", i, n)
			}
		}
		var estimate int64
		for i := range keys {
			if _, records := s.Take(spec.Right, fmt.Append(nil, i)); records > 0 {
				t.Fatalf("key %d was found on the other side", i)
			}
			timeMs, records := s.Take(spec.Left, fmt.Append(nil, i))
			if estimate += records; records > 0 && timeMs != i {
				t.Fatalf("key %d has the time %d", i, timeMs)
			}
		}
		if estimate < keys-tolerance || estimate > keys+tolerance {
			t.Errorf("%d keys were estimated as %d", keys, estimate)
		}
	}
}

func TestQuantilesAreNeverTooSmallAndAtMostAQuarterTooLarge(t *testing.T) {
	var h Histogram
	for ms := range int64(100_000) {
		h.add(ms+1, 1)
	}
	for share, want := range map[float64]time.Duration{0.00001: time.Millisecond, 0.5: 50 * time.Second, 0.9: 90 * time.Second, 1: 100 * time.Second} {
		if got := h.Quantile(share); got < want || got > want+want/4 {
			t.Errorf("quantile %v is %s, want about %s", share, got, want)
		}
	}
}

func TestPartitionersAreBlamedOnlyWhenTheyDiffer(t *testing.T) {
	place := map[string]func([]byte) int32{
		"murmur2": func(key []byte) int32 { return stream.PartitionFor(key, 3) },
		"CRC32":   func(key []byte) int32 { return int32(crc32.ChecksumIEEE(key) % 3) },
		"other":   func(key []byte) int32 { return int32(key[len(key)-1] % 3) },
	}
	for left := range place {
		for right := range place {
			var e Evidence
			for i := range 100 {
				key := fmt.Append(nil, "D", i)
				e.Place(spec.Left, key, place[left](key), 3)
				e.Place(spec.Right, key, place[right](key), 3)
			}
			text := partitioners(new(spec.Join), &e)
			if (text != "") != (left != right) || text != "" && (!strings.Contains(text, left) || !strings.Contains(text, right)) {
				t.Errorf("%s against %s: %q", left, right, text)
			}
		}
	}
}

func TestOldEvidenceFades(t *testing.T) {
	j := &spec.Join{Kind: spec.StreamStream}
	var e Evidence
	run := func(records int, missed bool) bool {
		for range records {
			e.Read(spec.Left, nil)
			if missed {
				e.NearMiss(1000, 1)
			} else {
				e.Sides[spec.Left].Matched++
				e.Sides[spec.Right].Matched++
			}
		}
		return len(Findings(j, &e, "aside")) > 0
	}
	if run(5_000_000, false) || !run(20_000, true) || run(400_000, false) {
		t.Error("want a finding for a new fault after long health, and none once it is mended")
	}
}

func TestOneLateRecordIsReportedForAWeek(t *testing.T) {
	const nowMs = 1_794_038_700_000
	var task Evidence
	task.Late(90_000, nowMs)
	for range 5 * fadeAfter {
		task.Read(spec.Left, nil)
	}
	for afterMs, want := range map[int64]int{6 * dayMs: 1, 8 * dayMs: 0} {
		var e Evidence
		e.Merge(&task, nowMs+afterMs)
		if findings := Findings(&spec.Join{Kind: spec.StreamStream}, &e, "aside"); len(findings) != want {
			t.Errorf("after %d days: %v", afterMs/dayMs, findings)
		}
	}
}

func TestTwoUnknownPartitionersAreCompared(t *testing.T) {
	for shift, wantFinding := range []bool{false, true} {
		var tasks [3]Evidence
		for i := range 10_000 {
			key := fmt.Append(nil, "D", i)
			for side, partition := range []int{i % 3, (i + shift) % 3} {
				tasks[partition].Place(spec.Side(side), key, int32(partition), 3)
			}
		}
		var e Evidence
		for i := range tasks {
			e.Merge(&tasks[i], 0)
		}
		if text := splitKeys(new(spec.Join), &e); (text != "") != wantFinding || len(e.Sides[spec.Left].Keys) != 3*sampledKeys {
			t.Errorf("shifted by %d: %q, from %d keys", shift, text, len(e.Sides[spec.Left].Keys))
		}
	}
}
