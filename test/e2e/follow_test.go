package e2e

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/testing/testenv"
)

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	testenv.Must(t, err)
	_, err = file.WriteString(text)
	testenv.Must(t, errors.Join(err, file.Close()))
}

func postTo(t *testing.T, url, body string) (code int, answer string) {
	t.Helper()
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	testenv.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, string(text)
}

func (s *system) awaitRead(count int64) {
	s.t.Helper()
	c := s.client()
	testenv.Eventually(s.t, func() error {
		var read int64
		for _, process := range c.Status(s.t.Context()) {
			for _, service := range process.Services {
				read = max(read, service.GetBooks().GetRead())
			}
		}
		return testenv.Unless(read >= count, "%d events were read, want %d", read, count)
	})
}

func TestFollowingALoggersFile(t *testing.T) {
	t.Parallel()
	const header = "Waktu;Sensor;Suhu (°C)\n"
	s := newEmbedded(t).start("up")
	path, data := writeFile(t, "log.csv", header+"2020-01-01 08:00;dapur-é;1,5\n2020-01-01 08:01;dapur-é;2"), t.TempDir()
	start := func() *process {
		return spawn(t, "", "import", path, "--follow", "--tz", "UTC", "--data", data, s.addrSetting())
	}
	follower := start()
	testenv.Eventually(t, func() error {
		positions, _ := filepath.Glob(filepath.Join(data, "positions", "log.csv-*.json"))
		return testenv.Unless(len(positions) == 1, "no position is kept")
	})
	follower.Kill()

	appendTo(t, path, "2,5\n")
	testenv.Must(t, os.Rename(path, path+".1"))
	appendTo(t, path, header+"2020-01-01 08:02;dapur-é;3\n")
	follower = start()
	s.awaitRead(3)
	s.processes["up"].stop()
	testenv.Must(t, os.WriteFile(path, []byte(header+"2020-01-01 08:03;dapur-é;5\n"), 0o600))
	follower.AwaitLog("waiting: ")
	s.start("up").awaitRead(4)
	follower.stop()
	s.expectSummaries(csvHeader + "dapur-é,2020-01-01T08:00:00Z,4,8.00,1.50,22.50\n")
	s.expectBooks(4, 4, 0, 0, 0)
}

// follower runs `import --follow` with one folder for its positions.
func (s *system) follower(path string, flags ...string) func() *process {
	args := append([]string{"import", path, "--follow", "--data", s.t.TempDir(), s.addrSetting()}, flags...)
	return func() *process { return spawn(s.t, "", args...) }
}

func TestALineWithoutItsEndIsReportedAndNeverCounted(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	path := writeFile(t, "log.csv", "time,temp_c\n2020-01-01T08:00:00Z,21\n2020-01-01T08:01:00Z,2")
	follower := s.follower(path, "--device", "a")()
	s.awaitRead(1)
	testenv.Must(t, os.Rename(path, path+".1"))
	appendTo(t, path, "time,temp_c\n2020-01-01T08:02:00Z,23\n2020-01-01T08:03:00Z,1")
	follower.AwaitLog(`log.csv:3: .*before this line had its end`)
	s.awaitRead(2)
	follower.Signal(syscall.SIGTERM)
	expectContains(t, follower.expectExit(1).Stderr.String(), "the last line has no end yet", "08:03:00Z,1")
	s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,2,22.00,21.00,23.00\n")
}

func TestAHeaderCarriesOverTruncationsAndRestarts(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	path := writeFile(t, "log.csv", "time,temp_f\n2020-01-01T08:00:00Z,32\n")
	start := s.follower(path, "--device", "a")
	copyAndTruncate := func(text string) {
		testenv.Must(t, os.WriteFile(path+".1", []byte(readFile(t, path)), 0o600))
		testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	follower := start()
	s.awaitRead(1)
	copyAndTruncate("2020-01-01T08:01:00Z,50\n")
	s.awaitRead(2)
	follower.stop()
	copyAndTruncate("2020-01-01T08:02:00Z,68\n")
	follower = start()
	testenv.Eventually(t, func() error {
		got := s.run("summaries", "--format", "csv")
		return testenv.Unless(got == csvHeader+"a,2020-01-01T08:00:00Z,3,10.00,0.00,20.00\n", "the summaries are %s", got)
	})
	follower.stop()
}

func TestAWriterThatLeavesNULsLosesNoRow(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	path := writeFile(t, "log.csv", "")
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	testenv.Must(t, err)
	defer file.Close()
	write := func(text string) {
		_, err := file.WriteString(text)
		testenv.Must(t, err)
	}
	testenv.Must(t, file.Truncate(3<<20)) // it preallocates
	write("time,temp_c\n2020-01-01T08:00:00Z,1\n")
	follower := s.follower(path, "--device", "a")()
	s.awaitRead(1)
	write("2020-01-01T08:01:00Z,2\n")
	s.awaitRead(2)
	testenv.Must(t, os.Truncate(path, 0)) // it keeps its offset
	write("2020-01-01T08:02:00Z,3\n")
	s.awaitRead(3)
	_, err = file.Seek(5<<20, io.SeekStart)
	testenv.Must(t, errors.Join(err, os.Truncate(path, 0)))
	write("2020-01-01T08:03:00Z,6\n")
	s.awaitRead(4)
	follower.stop()
	s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,4,3.00,1.00,6.00\n")
}

func TestAPatternFollowsEveryFileThatComesToMatch(t *testing.T) {
	t.Parallel()
	s, logs := newEmbedded(t).start("up"), t.TempDir()
	day := func(name string) string { return filepath.Join(logs, name+".csv") }
	appendTo(t, day("old"), "time,temp_c\n2020-01-01T08:00:00Z,1\n")
	testenv.Must(t, os.Chtimes(day("old"), time.Time{}, time.Now().Add(-24*time.Hour)))
	follower := s.follower(day("*"), "--device", "a")()
	s.awaitRead(1)
	appendTo(t, day("new"), "time,temp_c\n2020-01-01T08:01:00Z,2\n")
	s.awaitRead(2)
	appendTo(t, day("old"), "2020-01-01T08:02:00Z,6\n")
	s.awaitRead(3)
	follower.stop()
	s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,3,3.00,1.00,6.00\n")
	s.expectBooks(3, 3, 0, 0, 0)
}

func TestAFollowedFileStopsAtTheRowThatNeedsAFlagAndGoesOnWithIt(t *testing.T) {
	t.Parallel()
	s := newEmbedded(t).start("up")
	path := writeFile(t, "log.csv", "time,temp_c\n2020-01-01T08:00:00Z,4\n")
	follower := s.follower(path, "--device", "a")()
	s.awaitRead(1)
	appendTo(t, path, "2020-01-01T08:01:00Z,-127\n2020-01-01T08:02:00Z,6\n")
	follower = spawn(t, "", append(suggested(follower.expectExit(1))[0], s.addrSetting())...)
	s.awaitRead(2)
	follower.stop()
	s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,2,5.00,4.00,6.00\n")
}
