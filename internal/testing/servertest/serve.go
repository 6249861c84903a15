// Package servertest runs services in the test's own process.
package servertest

import (
	"net"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
)

// Serve runs services in the test's process until it ends, and returns a client once they are healthy.
func Serve(t testing.TB, services ...server.Service) *client.Client {
	t.Helper()
	return ServeWithHTTP(t, nil, services...)
}

// ServeWithHTTP is Serve that also has HTTP, unless its listener is nil.
func ServeWithHTTP(t testing.TB, web net.Listener, services ...server.Service) *client.Client {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	shell, stopped := server.New(testenv.Log(t), services...), make(chan error, 1)
	go func() { stopped <- shell.Run(t.Context(), listener, web) }()
	t.Cleanup(func() { testenv.Must(t, <-stopped) })
	select {
	case <-shell.Ready():
	case <-time.After(testenv.Timeout):
		t.Fatal("the services did not become healthy")
	}
	c, err := client.Dial([]string{listener.Addr().String()})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}
