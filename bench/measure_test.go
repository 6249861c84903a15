package bench

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

const (
	devices = 10_000
	rounds  = 5
)

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func build(b *testing.B) string {
	path := filepath.Join(b.TempDir(), "rekap")
	if out, err := exec.Command("go", "build", "-o", path, testenv.Path("cmd/rekap")).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return path
}
