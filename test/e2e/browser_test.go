//go:build !race

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// tab is a page in headless Chromium.
type tab struct {
	t         *testing.T
	ctx       context.Context
	downloads string
	// complaints are the console's warnings, errors and uncaught exceptions.
	complaints testenv.Output
}

// openTab starts a browser whose clock is in the given zone. As root, chromedp turns its sandbox off.
func openTab(t *testing.T, zone string) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stopBrowser := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	b := &tab{t: t, ctx: ctx, downloads: t.TempDir()}

	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleWarning {
				fmt.Fprintln(&b.complaints, message, message.URL)
			}
		}
	}()
	_, err := chromedp.Call(ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: zone})
	testenv.Must(t, err)
	_, err = chromedp.Call(ctx, browser.SetDownloadBehavior,
		browser.SetDownloadBehaviorParams{Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: b.downloads})
	testenv.Must(t, err)
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Timeout)
	defer cancel()
	testenv.Must(b.t, chromedp.Do(ctx, steps...))
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *tab) press(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// await waits until the value of a JavaScript expression, as a string, matches a pattern, and returns it.
func (b *tab) await(expression, pattern string) (value string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() (err error) {
		if value, err = chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")")); err != nil {
			return err
		}
		return testenv.Unless(regexp.MustCompile(pattern).MatchString(value), "%s is %q, want %s; console:\n%s", expression, value, pattern, &b.complaints)
	})
	return value
}

// see waits for the visible text of an element, with each run of white space as one space.
func (b *tab) see(selector, pattern string) string {
	b.t.Helper()
	return b.await(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility())`+
		`.map(e => e.innerText).join(" ").replace(/\s+/g, " ").trim()`, selector), pattern)
}

// download clicks, and returns the file that the browser then saves under the given name.
func (b *tab) download(selector, name string) string {
	b.t.Helper()
	b.click(selector)
	var content []byte
	testenv.Eventually(b.t, func() (err error) {
		if content, err = os.ReadFile(filepath.Join(b.downloads, name)); err != nil {
			saved, _ := os.ReadDir(b.downloads)
			return fmt.Errorf("%w; saved are %v", err, saved)
		}
		return testenv.Unless(len(content) > 0, "%s is empty", name)
	})
	return string(content)
}

func (b *tab) expectQuietConsole() {
	b.t.Helper()
	if complaints := b.complaints.String(); complaints != "" {
		b.t.Errorf("the console has:\n%s", complaints)
	}
}
