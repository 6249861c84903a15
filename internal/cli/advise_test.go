package cli

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner"
)

func TestAdviceAsText(t *testing.T) {
	golden, err := os.ReadFile(testenv.Path("services/joiner/internal/advise/testdata/advice.json"))
	advice := new(joiner.Advice)
	testenv.Must(t, errors.Join(err, json.Unmarshal(golden, advice)))
	const want = `j: 101 records on the left, 100 on the right, 100 pairs

gap to the nearest partner: p50 50s, p90 90s, p99 99s, max 100s
  up to    1s  #                                         1
  up to    5s  ####                                      4
  up to   15s  #########                                 10
  up to   60s  ########################################  45
  up to    5m  ####################################      40

recommended window: 198s (twice the p99)

candidate                         matches  pairs  state
window: 1s                        1.0%     1      2 records, 2 B
before: 0s, after: 10s (current)  10.0%    10     2 records, 2 B
window: 5s                        5.0%     5      2 records, 2 B
window: 15s                       15.0%    15     2 records, 4 B
window: 60s                       60.0%    60     2 records, 14 B
window: 198s (recommended)        100.0%   100    5 records, 41 B
window: 5m                        100.0%   100    8 records, 62 B

1 records on orders have no partner at any distance, and are not in the shares.
`
	if got := adviceText(advice); got != want {
		t.Error(got)
	}
}
