package e2e

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testenv"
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
