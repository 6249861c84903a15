package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// Positions are kept by a file's absolute path. The samples use this one, which holds wherever they are unpacked.
const sampleFiles = "/proc/self/cwd/files"

func (s *sample) useFiles() {
	if runtime.GOOS != "linux" {
		s.t.Skip("the samples name their files through Linux's /proc")
	}
	s.set("REKAP_IMPORT_DIR", sampleFiles)
}

func TestStoredConnectorsRunAgain(t *testing.T) {
	inEachUpgrade(t, func(s *sample) {
		s.useFiles()
		appendTo(s.t, filepath.Join(s.dir, "files", "lines.txt"), "ee\nfour\n")
		s.startServices("perekam", "sink")
		s.processOf("perekam").awaitTaskState("lines", "RUNNING")
		sink := s.processOf("sink")
		sink.awaitTaskState("visits", "RUNNING")
		sink.awaitTaskState("products", "RUNNING")
		s.processOf("perekam").callConnect("GET /connectors/deleted", "", http.StatusNotFound)

		cluster := s.kafka()
		cluster.Produce(sampleRecords("visits", `={"who":"third","n":10}`)...)
		cluster.Produce(sampleRecords("products", `1={"sku":"tea","v":7}`, "5=")...)
		awaitCell(s.t, s.db, `SELECT string_agg(who || ' ' || n, ', ' ORDER BY n) FROM visits`, s.renamed("first")+" 1, second 2.5, third 10")
		awaitCell(s.t, s.db, `SELECT string_agg(id || ' ' || sku || ' ' || v, ', ' ORDER BY id) FROM products`, "1 tea 7, 2 new 2, 4 3 1")

		testenv.Eventually(s.t, func() error { return testenv.Unless(len(cluster.ReadAll("lines")) >= 4, "the file is not read") })
		s.processOf("perekam").stop()
		if !s.deployed {
			s.start("up")
		}
		s.expectResults([]string{" one", " two", " three", " four"}, "lines")
	})
}

// usePosition returns the folder of `import --follow`, with its position filed for the address of this run's perekam.
// It must name the file as the release did.
func (s *sample) usePosition(address string) (folder, position string) {
	folder = filepath.Join(s.dir, "follower")
	if s.setting("REKAP_KAFKA") == "" {
		folder = filepath.Join(s.dir, "data")
	}
	stored, _ := filepath.Glob(filepath.Join(folder, "positions", "*"))
	testenv.Must(s.t, testenv.Unless(len(stored) == 1, "the positions are %v", stored))
	position = filepath.Join(folder, "positions", fmt.Sprintf("logger.csv-%016x.json", xxh3.HashString(address+"\x00"+s.loggerFile())))
	testenv.Must(s.t, os.Rename(stored[0], position))
	return folder, position
}

func (s *sample) loggerFile() string { return filepath.Join(s.dir, "files", "logger.csv") }

func (s *sample) importLogger(address string, flags ...string) *process {
	return spawn(s.t, "", append([]string{"import", s.loggerFile(), "--tz", "UTC", "--unit", "c", "--device", "followed", "--addr", address}, flags...)...)
}

func TestAFollowedFileGoesOnFromItsStoredPosition(t *testing.T) {
	inEachUpgrade(t, func(s *sample) {
		s.startServices("perekam", "perekap", "sink")
		address := s.addressOf("perekam")
		folder, _ := s.usePosition(address)
		appendTo(s.t, s.loggerFile(), "3\n2020-01-01 08:03,6\n")
		follower := s.importLogger(address, "--follow", "--data", folder)
		awaitCell(s.t, s.db, `SELECT jumlah FROM rangkuman WHERE id_perangkat = 'followed'`, "4")
		follower.stop()
		s.drain()
		s.expectNonZeroBooks("&{163 160 2 map[invalid:1]}")

		// The rows must get the ids that the release gave them.
		s.importLogger(address).expectExit(0)
		s.drain()
		s.expectNonZeroBooks("&{167 160 6 map[invalid:1]}")
		expectContains(s.t, s.run("summaries", "--format", "csv"), "followed,2020-01-01T08:00:00Z,4,3.00,1.00,6.00")
	})
}
