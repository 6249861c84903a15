package cli

import (
	"strings"
	"time"

	"github.com/rekap/rekap/internal/importer"
)

// sayUndo takes the flags by which the command finds the same rekap.
func (c *console) sayUndo(undo *importer.Undo, flags ...string) {
	if undo == nil {
		return
	}
	span := "--from " + undo.From.Format(time.RFC3339) + " --to " + undo.To.Format(time.RFC3339)
	if undo.Devices == nil {
		c.say("to undo this import, run `rekap retract %s --apply` for its devices, up to 1000 at a time", span)
		return
	}
	words := []string{"rekap retract"}
	for _, device := range undo.Devices {
		words = append(words, "--device="+shellWord(device))
	}
	c.say("to undo this import: %s", strings.Join(append(append(words, span), append(flags, "--apply")...), " "))
	switch {
	case undo.Others > 0:
		c.say("that would also remove %s; without --apply, it lists what would go", countOf(undo.Others, "other event"))
	case undo.Unsure:
		c.say("that removes whole windows, with any other events in them; without --apply, it lists what would go")
	}
}
