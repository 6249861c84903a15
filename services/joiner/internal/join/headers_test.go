package join

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Each record is followed by a restart, so its mark must come back from the state, also from a tree.
func TestResultsSayWhetherTheyAreHeldBackOrUpdates(t *testing.T) {
	for yaml, want := range map[string]string{
		"kind: stream-stream\ntype: left\nwindow: 5s\ngrace: 0s": "a[rekap-held-back] b[rekap-held-back] c[] d[rekap-held-back]",
		"kind: table-table": "a[rekap-update] b[rekap-update] c[rekap-update]",
	} {
		for _, cacheBytes := range []int{0, 64 << 20} {
			h := newHarness(t, yaml)
			h.Config.CacheBytes = cacheBytes
			var got []string
			for i, sent := range []struct {
				side     spec.Side
				key      string
				heldBack bool
			}{{0, "a", true}, {1, "a", false}, {0, "b", false}, {1, "b", true}, {0, "c", false}, {1, "c", false}, {0, "d", true}, {1, "later", false}} {
				r := stream.Record{Key: []byte(sent.key), Value: []byte("v"), TimeMs: wallClock.UnixMilli() - 60_000 + int64(i/7*30_000)}
				if sent.heldBack {
					r.Headers = []stream.Header{stream.Mark(stream.HeaderHeldBack)}
				}
				h.Append(int(sent.side), r)
				h.Task = nil
				outputs, err := h.Run()
				testenv.Must(t, err)
				for _, output := range outputs {
					var headers []string
					for _, header := range output.Headers {
						headers = append(headers, header.Key)
					}
					got = append(got, fmt.Sprintf("%s%v", output.Key, headers))
				}
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%q with a cache of %d gives %q", yaml, cacheBytes, got)
			}
		}
	}
}
