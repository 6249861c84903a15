package cli

import (
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/rekap/rekap/internal/importer"
)

// Where standard error is a log, progress is a line this often.
const progressLineInterval = 10 * time.Second

// stepProgress shows long work that goes through several steps.
type stepProgress struct {
	*console
	drawn  bool
	step   string
	bar    *progressbar.ProgressBar
	saidAt time.Time
}

func newStepProgress(c *console, mayDraw bool) *stepProgress {
	return &stepProgress{console: c, drawn: mayDraw && isTerminal(c.err), saidAt: time.Now()}
}

// newBar takes a total of zero for one that is not known.
func (c *console) newBar(description string, total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	if total == 0 {
		total = -1
	}
	return progressbar.NewOptions64(total, append([]progressbar.Option{
		progressbar.OptionSetWriter(c.err),
		progressbar.OptionSetDescription(printable(description)),
		progressbar.OptionThrottle(100 * time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish(),
	}, options...)...)
}

func (p *stepProgress) Show(step string, done, total int64) {
	switch {
	case p.drawn:
		if step != p.step {
			p.Clear()
			p.step, p.bar = step, p.newBar(step, total, progressbar.OptionShowCount())
		}
		_ = p.bar.Set64(done) // a progress bar that fails to draw does no harm
	case time.Since(p.saidAt) < progressLineInterval:
	case total > 0:
		p.say("%s: %d%%", step, 100*done/total)
		p.saidAt = time.Now()
	default:
		p.say("%s: %d so far", step, done)
		p.saidAt = time.Now()
	}
}

func (p *stepProgress) Clear() {
	if p.bar != nil {
		_ = p.bar.Finish() // a progress bar that fails to draw does no harm
		p.step, p.bar = "", nil
	}
}

// newFileBar draws nothing unless standard error is a terminal.
func (c *console) newFileBar(path string, totalBytes int64) importer.ProgressBar {
	return c.newBar(path, totalBytes, progressbar.OptionSetVisibility(isTerminal(c.err)), progressbar.OptionShowBytes(true))
}
