// Package linktest cuts and delays the connections to a server.
package linktest

import (
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// Link is a toxiproxy between clients and a server, so that a test can cut or delay their connections.
type Link struct {
	// Address leads through the link. So does URL, which is otherwise the server's.
	Address, URL string

	t       testing.TB
	proxy   *toxiproxy.Proxy
	latency *latency
}

// NewLink returns a link to the server of a URL. It starts cut.
func NewLink(t testing.TB, serverURL string) *Link {
	t.Helper()
	address, err := url.Parse(serverURL)
	testenv.Must(t, err)
	l := &Link{Address: testenv.FreeAddress(t), t: t}
	l.proxy = toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "link", l.Address, address.Host)
	registerLatency()
	toxic, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "settable_latency"}`))
	testenv.Must(t, err)
	l.latency, _ = toxic.Toxic.(*latency)
	address.Host = l.Address
	l.URL = address.String()
	t.Cleanup(l.proxy.Stop)
	return l
}

// Set cuts the link, with every connection through it, or lets connections through again.
func (l *Link) Set(up bool) {
	l.t.Helper()
	testenv.Must(l.t, l.proxy.Update(&toxiproxy.Proxy{Listen: l.Address, Upstream: l.proxy.Upstream, Enabled: up}))
}

// Delay holds back the server's answers, those on their way too. Zero ends that.
func (l *Link) Delay(delay time.Duration) { l.latency.delay.Store(int64(delay)) }

// Silence loses every later answer on the connections that are open now, without closing them. New ones work.
func (l *Link) Silence() { l.latency.silences.Add(1) }

// latency is a toxic that stays in place. Taking toxiproxy's own away can hang on a connection that has died.
type latency struct{ delay, silences atomic.Int64 }

var registerLatency = sync.OnceFunc(func() { toxics.Register("settable_latency", new(latency)) })

// GetBufferSize lets chunks wait side by side, so that their delays do not add up.
func (*latency) GetBufferSize() int { return 256 }

func (l *latency) Pipe(stub *toxics.ToxicStub) {
	defer stub.Close()
	silencesBefore := l.silences.Load()
	for chunk := range stub.Input {
		if l.silences.Load() > silencesBefore {
			continue
		}
		for time.Since(chunk.Timestamp) < time.Duration(l.delay.Load()) {
			time.Sleep(20 * time.Millisecond)
		}
		stub.Output <- chunk
	}
}
