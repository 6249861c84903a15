package perekap

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// ClockJumps counts the events that are set aside as late because their device's clock jumped back.
// Counting them would file them under the wrong dates.
type ClockJumps struct {
	events int64
	// named are the first devices.
	named []clockJump
}

type clockJump struct {
	device   string
	events   int64
	from, to time.Time
}

// Add counts the record if it is such an event, and reports whether it is.
func (j *ClockJumps) Add(record *rekapv1.SetAsideRecord) bool {
	if record.GetReason() != stream.ReasonLate {
		return false
	}
	e, err := event.Parse(string(record.GetValue()))
	from, jumped := window.JumpedBack(&e, record.GetDetail())
	if err != nil || !jumped {
		return false
	}
	j.events++
	if i := slices.IndexFunc(j.named, func(jump clockJump) bool { return jump.device == e.Device }); i >= 0 {
		j.named[i].events++
	} else if len(j.named) < maxNamedDevices {
		j.named = append(j.named, clockJump{device: strings.Clone(e.Device), events: 1, from: from, to: e.OccurredAt})
	}
	return true
}

// Describe returns a sentence for each of the first devices, and one for all the others.
func (j *ClockJumps) Describe() (sentences []string) {
	unnamed := j.events
	for _, jump := range j.named {
		unnamed -= jump.events
		sentences = append(sentences, fmt.Sprintf("the clock of device %q jumped back from %s to %s, and dated %s there",
			jump.device, jump.from.Format(time.RFC3339), jump.to.Format(time.RFC3339), events(jump.events)))
	}
	if unnamed > 0 {
		sentences = append(sentences, "the clocks of further devices jumped back, and dated "+events(unnamed)+" there")
	}
	return sentences
}
