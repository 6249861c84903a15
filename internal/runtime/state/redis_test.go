package state_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// The passwords have every character that a URL gives a meaning.
const dataPassword, sentinelPassword = "canary/@:,?#%+&=1", "canary/@:,?#%+&=2"

// fleet starts real servers that all want a password and, if it has an authority, mutual TLS.
type fleet struct {
	*testing.T
	authority *testenv.Certificate
	own       testenv.Certificate
}

// inOnePass spares CI a second run, which would start the same real servers.
func inOnePass(t *testing.T) {
	if testenv.OnRealServers(t) {
		t.Skip("runs without REKAP_TEST_ON=real, on servers of its own")
	}
	t.Parallel()
}

func plainAndWithTLS(t *testing.T, test func(fleet)) {
	inOnePass(t)
	t.Run("plain", func(t *testing.T) { t.Parallel(); test(fleet{T: t}) })
	t.Run("TLS", func(t *testing.T) { t.Parallel(); test(newTLSFleet(t)) })
}

func newTLSFleet(t *testing.T) fleet {
	authority := testenv.NewAuthority(t)
	return fleet{t, &authority, authority.Issue()}
}

type node struct {
	*redis.Client
	address, port string
	kill          func()
}

func (f fleet) start(password, settings string, args ...string) node {
	n, dir := node{address: testenv.FreeAddress(f)}, f.TempDir()
	_, n.port, _ = net.SplitHostPort(n.address)
	options, listen := &redis.Options{Addr: n.address, Password: password, DialerRetries: 1}, "port "+n.port
	if f.authority != nil {
		options.TLSConfig = &tls.Config{RootCAs: f.authority.Pool(), Certificates: []tls.Certificate{f.own.Certificate}}
		listen = fmt.Sprintf("port 0\ntls-port %s\ntls-cert-file %q\ntls-key-file %q\ntls-ca-cert-file %q\ntls-replication yes\ntls-cluster yes",
			n.port, f.own.CertFile, f.own.KeyFile, f.authority.CertFile)
	}
	file := filepath.Join(dir, "redis.conf")
	testenv.Must(f, os.WriteFile(file, fmt.Appendf(nil, "bind 127.0.0.1\ndir %q\nrequirepass %q\n%s\n%s\n", dir, password, listen, settings), 0o600))
	server := exec.Command(testenv.Program(f, "redis-server"), append([]string{file}, args...)...)
	testenv.Must(f, server.Start())
	n.Client, n.kill = redis.NewClient(options), func() { _, _ = server.Process.Kill(), server.Wait() }
	f.Cleanup(func() { _ = n.Close(); n.kill() })
	testenv.Eventually(f, func() error { return n.Ping(f.Context()).Err() })
	return n
}

func (f fleet) startData(settings string) node {
	return f.start(dataPassword, fmt.Sprintf("save \"\"\nrepl-diskless-sync-delay 0\nmasterauth %q\n%s", dataPassword, settings))
}

func (f fleet) url(topology, place string, options url.Values) string {
	scheme := "redis"
	if f.authority != nil {
		scheme, options["tls_ca"] = "rediss", []string{f.authority.CertFile}
		options["tls_cert"], options["tls_key"] = []string{f.own.CertFile}, []string{f.own.KeyFile}
	}
	return fmt.Sprintf("%s%s://%s@%s?%s", scheme, topology, url.UserPassword("", dataPassword), place, options.Encode())
}

func (f fleet) conforms(address string) *state.Redis {
	stores := openRedis(f.T, address)
	testenv.Eventually(f, func() error { return stores.Ping(f.Context()) })
	for _, test := range conformance {
		test(f.T, stores)
	}
	return stores
}

func (f fleet) expectFault(address, part string) {
	f.Helper()
	stores := openRedis(f.T, address)
	err := stores.Ping(f.Context())
	for partition := int32(0); err == nil && partition < 20; partition++ {
		_, _, err = stores.Open("job", partition).Get(f.Context(), nil)
	}
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "canary") {
		f.Errorf("got %v, want %s", err, part)
	}
}

func (f fleet) await(answer func(context.Context) string, part string) {
	f.Helper()
	testenv.Eventually(f, func() error {
		got := answer(f.Context())
		return testenv.Unless(strings.Contains(got, part), "%q is not in %s", part, got)
	})
}

// survivesTheLoss kills a master once its replica has a write, and goes on writing through the same client.
func (f fleet) survivesTheLoss(stores *state.Redis, master, replica node) {
	var all []state.Store
	for partition := range int32(12) {
		all = append(all, stores.Open("failover", partition))
		testenv.Must(f, all[partition].Apply(f.Context(), state.Stamp{}, at(1), []state.Change{set("a", "1")}))
	}
	testenv.Eventually(f, func() error {
		want, got := master.DBSize(f.Context()).Val(), replica.DBSize(f.Context()).Val()
		return testenv.Unless(got == want && len(replica.Keys(f.Context(), "*failover*").Val()) > 0, "the replica has %d keys of %d", got, want)
	})
	master.kill()
	for _, store := range all {
		testenv.Eventually(f, func() error { return store.Apply(f.Context(), at(1), at(2), []state.Change{set("b", "2")}) })
		expect(f.T, store, at(2), map[string]string{"a": "1", "b": "2"})
	}
	testenv.Eventually(f, func() error { return stores.Ping(f.Context()) })
}

func TestRedisWithTLS(t *testing.T) {
	inOnePass(t)
	f := newTLSFleet(t)
	server := f.startData("")
	address := f.url("", server.address+"/2", url.Values{})
	f.conforms(address)
	f.expectFault(strings.Replace(address, "canary", "canary2", 1), "check the user and password")
	f.expectFault(strings.Replace(address, "tls_ca=", "client_name=", 1), "unknown authority")
	f.expectFault(address+"&tls_server_name=other.example", "other.example")
}

func TestRedisBehindSentinels(t *testing.T) {
	testenv.SkipIfShort(t)
	plainAndWithTLS(t, func(f fleet) {
		master := f.startData("")
		replica := f.startData("replicaof 127.0.0.1 " + master.port)
		f.await(func(ctx context.Context) string { return master.Info(ctx, "replication").Val() }, "state=online")
		sentinel := f.start(sentinelPassword, fmt.Sprintf("sentinel monitor main 127.0.0.1 %s 1\nsentinel auth-pass main %q\n"+
			"sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000", master.port, dataPassword), "--sentinel")
		options := url.Values{"sentinel_password": {sentinelPassword}}
		// The first sentinel is down.
		stores := f.conforms(f.url("+sentinel", testenv.FreeAddress(f)+","+sentinel.address+"/main", options))
		f.conforms(f.url("+sentinel", sentinel.address+"/main/3", options))
		f.await(func(ctx context.Context) string { return master.Info(ctx, "keyspace").Val() }, "db3:")
		f.expectFault(f.url("+sentinel", sentinel.address+"/other", options), "master's name")
		f.expectFault(f.url("+sentinel", sentinel.address+"/main", url.Values{}), "sentinel_password")
		f.expectFault(strings.Replace(f.url("", sentinel.address, url.Values{}), "1@", "2@", 1), "is a sentinel")
		f.await(func(ctx context.Context) string { return sentinel.Info(ctx, "sentinel").Val() }, "slaves=1")
		f.survivesTheLoss(stores, master, replica)
	})
}

func TestRedisCluster(t *testing.T) {
	testenv.SkipIfShort(t)
	plainAndWithTLS(t, func(f fleet) {
		const masters, slots = 3, 16384
		var nodes []node
		var firstBus string
		for i := range masters + 1 {
			_, bus, _ := net.SplitHostPort(testenv.FreeAddress(f))
			n := f.startData("cluster-enabled yes\ncluster-node-timeout 2000\ncluster-replica-validity-factor 0\ncluster-port " + bus)
			if nodes = append(nodes, n); i < masters {
				testenv.Must(f, errors.Join(
					n.ClusterAddSlotsRange(f.Context(), i*slots/masters, (i+1)*slots/masters-1).Err(),
					n.Do(f.Context(), "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err()))
			}
			if i == 0 {
				firstBus = bus
			} else {
				testenv.Must(f, n.Do(f.Context(), "CLUSTER", "MEET", "127.0.0.1", nodes[0].port, firstBus).Err())
			}
		}
		master, replica := nodes[0], nodes[masters]
		testenv.Eventually(f, func() error {
			return replica.ClusterReplicate(f.Context(), master.ClusterMyID(f.Context()).Val()).Err()
		})
		for _, n := range nodes {
			f.await(func(ctx context.Context) string { return n.ClusterInfo(ctx).Val() }, "cluster_state:ok")
			f.await(func(ctx context.Context) string { return n.ClusterNodes(ctx).Val() }, "slave")
		}
		stores := f.conforms(f.url("+cluster", testenv.FreeAddress(f)+","+master.address, url.Values{}))
		f.expectFault(f.url("", master.address, url.Values{}), "write redis+cluster://")
		f.survivesTheLoss(stores, master, replica)

		testenv.Must(f, nodes[2].Do(f.Context(), "CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru").Err())
		f.expectFault(f.url("+cluster", nodes[1].address, url.Values{}), nodes[2].address+" may evict")
	})
}

func TestRedisURLs(t *testing.T) {
	for address, want := range map[string]string{
		"redis://":                    "",
		"REDIS://[::1]/1":             "",
		"redis://u:canary@x@h":        "",
		"unix:///tmp/none?db=1":       "",
		"rediss://h?skip_verify=true": "",

		"redis+sentinel://[::1],b:1/main/2?sentinel_password=canary@x": "",
		"rediss+cluster://u:canary,x@[::1]:1,[::1]:2/0?pool_size=3":    "",

		"redis://a,b":                         "several hosts need",
		"redis+sentinel://a,b":                "/MASTER",
		"redis+sentinel://a,/main":            "/MASTER",
		"redis+sentinel://u:12/canary@h/main": "percent-encode",
		"redis+cluster://a/1":                 "only database 0",
		"redis+cluster://a,b:canary":          "percent-encode",
		"redis+cluster://a?read_only=true":    "would read replicas",
		"redis://h?tls_ca=canary":             "starts with rediss",
		"rediss://h?tls_ca=canary":            "tls_ca: no such file",
		"rediss://h?tls_key=canary":           "tls_cert and tls_key",
		"redis://canary:12#x@h":               "percent-encode",
		"redis://u:12?canary@h":               "percent-encode",
		"redis://u:canary%zz@h":               "percent-encode",
	} {
		stores, err := state.OpenRedis(address)
		if err == nil {
			testenv.Must(t, stores.Close())
		}
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "canary") {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
}
