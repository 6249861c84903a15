package spool

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

func open(t *testing.T, dir string, limitBytes int64) *Spool {
	t.Helper()
	s, err := Open(dir, limitBytes, testenv.Log(t))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func add(s *Spool, envelopes ...string) error {
	var all [][]byte
	for _, envelope := range envelopes {
		all = append(all, []byte(envelope))
	}
	return s.Append(all)
}

func expectDrained(t *testing.T, s *Spool, want ...string) {
	t.Helper()
	var got []string
	testenv.Must(t, s.Drain(t.Context(), func(lines [][]byte) ([][]byte, error) {
		for _, line := range lines {
			got = append(got, string(line))
		}
		return nil, nil
	}))
	if !slices.Equal(got, want) {
		t.Errorf("drained %d lines, want %d: %.200s", len(got), len(want), fmt.Sprint(got))
	}
	left, _ := filepath.Glob(filepath.Join(s.dir, "*.log"))
	if state := s.State(); state.WaitingBytes != 0 || !state.Since.IsZero() || len(left) > 0 {
		t.Errorf("after draining: %+v, %s", state, left)
	}
}

func TestWhatAnEarlierProcessLeft(t *testing.T) {
	long := strings.Repeat("x", event.MaxBytes+2)
	for name, c := range map[string]struct {
		content string
		want    []string
	}{
		"a torn line":         {"{\"a\":1}\n{\"b\":", []string{`{"a":1}`}},
		"zeros at the end":    {"{\"a\":1}\n\x00\x00\x00", []string{`{"a":1}`}},
		"only the line's end": {`{"a":1}`, []string{`{"a":1}`}},
		"damage further up":   {"?\r\n\n" + long + "xx\n{}\n", []string{"?", long, "{}"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			testenv.Must(t, os.WriteFile(filepath.Join(dir, activeName), []byte(c.content), 0o600))
			s := open(t, dir, 1<<30)
			testenv.Must(t, add(s, "{\n\"new\":1}"))
			expectDrained(t, s, append(c.want, `{ "new":1}`)...)
		})
	}
}

func TestOnlyWhatWasAcknowledgedIsDeleted(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, 1<<30)
	var all []string
	for i := range 40 { // two files and a half
		all = append(all, fmt.Sprintf(`{"n":%d,"x":"%s"}`, i+10, strings.Repeat("x", sealBytes/16-20)))
		testenv.Must(t, add(s, all[i]))
	}
	outage, acknowledged := errors.New("outage"), 0
	err := s.Drain(t.Context(), func(lines [][]byte) ([][]byte, error) {
		if acknowledged >= 20 {
			return nil, outage
		}
		acknowledged += len(lines)
		return nil, nil
	})
	before := s.State()
	if want := int64(len(all[0])+1) * int64(len(all)-acknowledged); !errors.Is(err, outage) || before.WaitingBytes != want {
		t.Fatalf("%v; %+v, want %d bytes waiting", err, before, want)
	}
	testenv.Must(t, s.Close()) // which writes nothing, so it stands for a crash

	s = open(t, dir, 1<<30)
	if since := s.State().Since; !since.Equal(before.Since) {
		t.Errorf("the oldest is from %s, and was from %s", since, before.Since)
	}
	expectDrained(t, s, all[17:]...) // the second file, from its start
}

func TestTheLimitRefusesWholeBatchesUntilThereIsRoom(t *testing.T) {
	s := open(t, t.TempDir(), 10)
	testenv.Must(t, add(s, "1", "2"))
	if err := add(s, "3", "44444"); !errors.Is(err, ErrFull) || s.State().Err == nil {
		t.Fatal(err)
	}
	expectDrained(t, s, "1", "2")
	testenv.Must(t, s.State().Err)
	testenv.Must(t, add(s, "3", "44444"))
	expectDrained(t, s, "3", "44444")
}

func TestAFullDiskKeepsWhatWasThere(t *testing.T) {
	s := open(t, t.TempDir(), 1<<30)
	testenv.Must(t, add(s, "1"))
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("needs /dev/full")
	}
	// Part of a batch reaches the file, and then the disk has no more room.
	_, err = s.active.file.WriteAt(bytes.Repeat([]byte("2"), 100), 2)
	testenv.Must(t, errors.Join(err, s.active.file.Close()))
	s.active.file = full
	if err := add(s, "2"); !errors.Is(err, ErrFull) {
		t.Fatal(err)
	}
	testenv.Must(t, errors.Join(add(s, "3"), s.Close()))
	expectDrained(t, open(t, s.dir, 1<<30), "1", "3")
}

func TestOneProcessAndOneFormat(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, 10)
	if _, err := Open(dir, 10, testenv.Log(t)); !strings.Contains(fmt.Sprint(err), "another rekap is using") {
		t.Error(err)
	}
	testenv.Must(t, errors.Join(s.Close(), os.WriteFile(filepath.Join(dir, "format"), []byte("rekap spool, format 2"), 0o600)))
	if _, err := Open(dir, 10, testenv.Log(t)); !strings.Contains(fmt.Sprint(err), "run the newer rekap") {
		t.Error(err)
	}
}

// refusing returns a Send that refuses the lines with a text in them, and adds the others to sent.
func refusing(text string, sent *[]string) Send {
	return func(lines [][]byte) (refused [][]byte, _ error) {
		for _, line := range lines {
			if bytes.Contains(line, []byte(text)) {
				refused = append(refused, line)
			} else {
				*sent = append(*sent, string(line))
			}
		}
		return refused, nil
	}
}

func TestRefusedLinesWaitWithoutHoldingUpOrRepeatingOthers(t *testing.T) {
	s := open(t, t.TempDir(), 1<<30)
	testenv.Must(t, add(s, "1", "large", "2", "larger"))
	since := s.State().Since
	// At first they cannot be put aside.
	testenv.Must(t, os.Mkdir(s.refused.path, 0o700))
	var sent []string
	for range 2 {
		if err := s.Drain(t.Context(), refusing("large", &sent)); !strings.Contains(fmt.Sprint(err), refusedName) {
			t.Fatal(err)
		}
	}
	testenv.Must(t, os.Remove(s.refused.path))
	testenv.Must(t, errors.Join(add(s, "3"), s.Drain(t.Context(), refusing("large", &sent))))
	if state := s.State(); state.WaitingBytes != 13 || state.RefusedBytes != 13 || state.DrainedBytes != 6 || s.hasWork() {
		t.Errorf("%+v", state)
	}
	s.RetryRefused()
	testenv.Must(t, errors.Join(s.Drain(t.Context(), refusing("larger", &sent)), s.Close()))

	s = open(t, s.dir, 1<<30)
	if state := s.State(); fmt.Sprint(sent) != "[1 2 3 large]" || state.Since.After(since) || len(s.Losses()) > 0 {
		t.Errorf("sent %s; %+v; %q", sent, state, s.Losses())
	}
	expectDrained(t, s, "larger")
}

func TestFilesThatAreCutOrRemovedWhileOpenAreALossAndCostNothingMore(t *testing.T) {
	s := open(t, t.TempDir(), 1<<30)
	testenv.Must(t, errors.Join(add(s, "1"), os.Remove(s.active.path), add(s, "2", "3")))
	expectDrained(t, s, "2", "3")
	testenv.Must(t, errors.Join(add(s, "4", "5"), os.Truncate(s.active.path, 2)))
	expectDrained(t, s, "4")
	testenv.Must(t, errors.Join(add(s, "6", "7"), s.seal(&s.active), add(s, "8")))
	testenv.Must(t, os.Truncate(s.sealedPath(s.sealed[0]), 2))
	expectDrained(t, s, "6", "8")
	testenv.Must(t, s.Close())

	losses := open(t, s.dir, 1<<30).Losses()
	if len(losses) != 3 || slices.ContainsFunc(losses, func(loss string) bool { return !strings.Contains(loss, ": 2 bytes of spooled events are lost") }) {
		t.Errorf("the losses are %q", losses)
	}
}

func TestASmallBatchThatStillFitsLeavesTheSpoolFull(t *testing.T) {
	s := open(t, t.TempDir(), 10)
	if err := add(s, "more than all of it"); !errors.Is(err, ErrFull) || s.State().Err != nil {
		t.Error(err, s.State())
	}
	testenv.Must(t, add(s, "111"))
	if err := add(s, "2222222"); !errors.Is(err, ErrFull) || add(s, "3") != nil || s.State().Err == nil {
		t.Error(err, s.State())
	}
}
