package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/jackc/pgx/v5"
)

// OnRealServers reports whether Kafka, Redis and Database return the real ones. It adds the test to the file
// that REKAP_TEST_LIST names, so that CI repeats on real servers just the tests for which that makes a difference.
func OnRealServers(t testing.TB) bool {
	if path := os.Getenv("REKAP_TEST_LIST"); path != "" {
		list, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		Must(t, err)
		name, _, _ := strings.Cut(t.Name(), "/")
		_, err = fmt.Fprintln(list, name)
		Must(t, errors.Join(err, list.Close()))
	}
	return os.Getenv("REKAP_TEST_ON") == "real"
}

// NeedRealServers leaves a test to the pass on real servers.
func NeedRealServers(t testing.TB) {
	t.Helper()
	if !OnRealServers(t) {
		t.Skip("runs only with REKAP_TEST_ON=real: see scripts/servers")
	}
}

// RealServer returns a variable that scripts/servers sets, or skips the test.
func RealServer(t testing.TB, variable string) string {
	t.Helper()
	address := os.Getenv(variable)
	if address == "" && OnRealServers(t) {
		t.Fatalf("REKAP_TEST_ON=real, but %s is not set: see scripts/servers", variable)
	}
	if address == "" {
		lack(t, "needs a real server in %s: see scripts/servers", variable)
	}
	return address
}

// Redis returns a URL. The server may be shared, so use Name for groups.
func Redis(t testing.TB) string {
	t.Helper()
	if OnRealServers(t) {
		return RealServer(t, "REKAP_TEST_REDIS")
	}
	return OwnRedis(t)
}

// OwnRedis returns the URL of a server that the test may flush.
func OwnRedis(t testing.TB) string {
	t.Helper()
	if !OnRealServers(t) {
		return "redis://" + miniredis.RunT(t).Addr()
	}
	return OwnRealRedis(t)
}

// OwnRealRedis starts redis-server with further arguments, and returns its URL.
func OwnRealRedis(t testing.TB, args ...string) string {
	t.Helper()
	address := FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	server := exec.Command(Program(t, "redis-server"), append([]string{"--bind", host, "--port", port, "--save", "", "--dir", t.TempDir()}, args...)...)
	Must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	Eventually(t, func() error {
		connection, err := net.Dial("tcp", address)
		if err == nil {
			err = connection.Close()
		}
		return err
	})
	return "redis://" + address
}

// Database returns the address of a database of the test's own.
func Database(t testing.TB) string {
	t.Helper()
	if OnRealServers(t) {
		return Postgres(t)
	}
	return "sqlite:" + filepath.Join(t.TempDir(), "history.db")
}

// Postgres returns the URL of a database that does not exist yet, and drops it after the test.
func Postgres(t testing.TB) string {
	t.Helper()
	server, name := RealServer(t, "REKAP_TEST_POSTGRES"), Name()
	address, err := url.Parse(server)
	Must(t, err)
	address.Path = "/" + name
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		connection, err := pgx.Connect(ctx, server)
		Must(t, err)
		defer connection.Close(ctx)
		_, err = connection.Exec(ctx, fmt.Sprintf("DROP DATABASE IF EXISTS %s WITH (FORCE)", name))
		Must(t, err)
	})
	return address.String()
}

var addressesGiven atomic.Int32

// FreeAddress returns a loopback address on which nothing listens now. Its port is
// below those that the system hands out, so it stays free while a server restarts.
func FreeAddress(t testing.TB) string {
	t.Helper()
	const firstPort, ports = 20_000, 12_000
	// A process forked meanwhile would hold the probe's socket open until its exec.
	// Elsewhere Listen may take this lock itself, and taking it twice can deadlock.
	if runtime.GOOS == "linux" {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	for range ports {
		// Test binaries that run side by side start far apart.
		port := firstPort + (os.Getpid()*997+int(addressesGiven.Add(1)))%ports
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			Must(t, listener.Close())
			return listener.Addr().String()
		}
	}
	t.Fatal("no free port")
	return ""
}
