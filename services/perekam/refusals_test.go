package perekam

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestOneNoisyDeviceNeitherHidesOthersNorFloodsTheLog(t *testing.T) {
	var log bytes.Buffer
	r, start := refusals{log: slog.New(slog.NewTextHandler(&log, nil))}, time.Now()
	r.add("quiet", "event_id", "is missing", 1, start)
	for n := range 1000 {
		r.add("noisy", "", "is "+strings.Repeat("x", n), 1, start)
	}
	report := r.report()
	if recent := report.GetRecent(); report.GetCount() != 1001 || len(recent) != maxRefusalsOfDevice+1 ||
		recent[maxRefusalsOfDevice].GetDeviceId() != "quiet" || len(recent[0].GetReason()) != maxReasonCharacters {
		t.Errorf("the list is %v", report)
	}
	if lines := strings.Count(log.String(), "\n"); lines != maxRefusalLinesAMinute+1 {
		t.Errorf("the log has %d lines", lines)
	}

	log.Reset()
	for minute := 1; minute <= 25; minute++ {
		r.add("steady", "occurred_at", fmt.Sprintf("is %q; write a time", strings.Repeat("y", minute)), 1, start.Add(time.Duration(minute)*time.Minute))
	}
	if latest := r.report().GetRecent()[0]; latest.GetCount() != 25 || strings.Count(log.String(), "device=steady") != 3 {
		t.Errorf("%v is logged as\n%s", latest, &log)
	}
}
