package state_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// conformance is what every store must do.
var conformance = map[string]func(*testing.T, state.Stores){
	"writes apply only on top of their stamp": writesApplyOnlyOnTopOfTheirStamp,
	"clear touches one task":                  clearTouchesOneTask,
	"searching by suffix":                     searchingBySuffix,
	"large writes and listing":                largeWritesAndListing,
}

func TestEveryKindConforms(t *testing.T) {
	for name, test := range conformance {
		t.Run(name, func(t *testing.T) { forEachKind(t, test) })
	}
}

func forEachKind(t *testing.T, test func(*testing.T, state.Stores)) {
	t.Run("memory", func(t *testing.T) { test(t, state.NewMemory()) })
	t.Run("redis", func(t *testing.T) { test(t, openRedis(t, testenv.Redis(t))) })
	t.Run("sqlite", func(t *testing.T) {
		db, err := database.OpenSQLite(filepath.Join(t.TempDir(), "odd name?#%", "state.db"))
		testenv.Must(t, err)
		defer db.Close()
		stores, err := state.NewSQLite(t.Context(), db)
		testenv.Must(t, err)
		test(t, stores)
	})
}

func openRedis(t *testing.T, url string) *state.Redis {
	redis, err := state.OpenRedis(url)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = redis.Close() })
	return redis
}

// Offsets this large would lose digits as floating-point numbers.
func at(n int64) state.Stamp { return state.Stamp{Journal: "j", Offset: 1<<60 + n, TimeMs: 1} }

func set(key, value string) state.Change { return state.Change{Key: key, Value: []byte(value)} }

func expect(t *testing.T, store state.Store, stamp state.Stamp, want map[string]string) {
	t.Helper()
	for key, value := range want {
		got, gotStamp, err := store.Get(t.Context(), []string{key})
		if err != nil || gotStamp != stamp || string(got[0]) != value || (got[0] == nil) != (value == "") {
			t.Fatalf("%q: got %q at %v, %v; want %q at %v", key, got, gotStamp, err, value, stamp)
		}
	}
}

func writesApplyOnlyOnTopOfTheirStamp(t *testing.T, stores state.Stores) {
	ctx, store := t.Context(), stores.Open(testenv.Name(), 0)
	expect(t, store, state.Stamp{}, map[string]string{"a": ""})
	testenv.Must(t, store.Apply(ctx, state.Stamp{}, at(1), []state.Change{set("a", "1"), set("b\x00\xff", "\x00\xff")}))
	second := []state.Change{{Key: "a"}, set("c", "2")}
	testenv.Must(t, store.Apply(ctx, at(1), at(2), second))
	testenv.Must(t, store.Apply(ctx, at(1), at(2), second)) // a retry
	testenv.Must(t, store.Clear(ctx, at(1), at(2)))         // looks like one, and so wipes nothing

	for name, err := range map[string]error{
		"a zombie's write":           store.Apply(ctx, state.Stamp{}, at(1), []state.Change{set("a", "1")}),
		"a write after a missed one": store.Apply(ctx, at(3), at(4), []state.Change{set("c", "4")}),
		"a zombie's wipe":            store.Clear(ctx, at(1), state.Stamp{Journal: "j", Restoring: true}),
	} {
		if !errors.Is(err, state.ErrStampMismatch) {
			t.Errorf("%s: %v", name, err)
		}
	}
	expect(t, store, at(2), map[string]string{"a": "", "b\x00\xff": "\x00\xff", "c": "2"})
}

func clearTouchesOneTask(t *testing.T, stores state.Stores) {
	name := testenv.Name()
	all := []state.Store{stores.Open(name, 1), stores.Open(name, 10), stores.Open(name+"x", 1)}
	for _, store := range all {
		testenv.Must(t, store.Apply(t.Context(), state.Stamp{}, at(1), []state.Change{set("#a", "1")}))
	}
	restoring := state.Stamp{Journal: "k", Restoring: true}
	testenv.Must(t, all[0].Clear(t.Context(), at(1), restoring))
	expect(t, all[0], restoring, map[string]string{"#a": ""})
	if keys, _, err := all[0].List(t.Context(), "", 10); err != nil || len(keys) > 0 {
		t.Errorf("still listed: %q, %v", keys, err)
	}
	expect(t, all[1], at(1), map[string]string{"#a": "1"})
	expect(t, all[2], at(1), map[string]string{"#a": "1"})
}

func largeWritesAndListing(t *testing.T, stores state.Stores) {
	store := stores.Open(testenv.Name(), 0)
	var puts, deletes []state.Change
	want := []string{"#", "#Z", "#é"}
	for _, key := range want {
		puts = append(puts, set(key, "v"))
	}
	for i := range 9001 { // more than one command to Redis takes
		listed, plain := fmt.Sprint("#", i), fmt.Sprint("p", i)
		puts = append(puts, set(listed, "v"), set(plain, plain))
		if i%4 == 0 {
			want = append(want, listed)
		} else {
			deletes = append(deletes, state.Change{Key: listed}, state.Change{Key: plain})
		}
	}
	testenv.Must(t, store.Apply(t.Context(), state.Stamp{}, at(1), puts))
	testenv.Must(t, store.Apply(t.Context(), at(1), at(2), deletes))
	expect(t, store, at(2), map[string]string{"p9000": "p9000", "p8999": "", "#8999": "", "#9000": "v"})

	var got []string
	for after := ""; ; after = got[len(got)-1] {
		page, stamp, err := store.List(t.Context(), after, 700)
		if err != nil || stamp != at(2) || len(page) > 700 {
			t.Fatal(len(page), stamp, err)
		}
		if got = append(got, page...); len(page) < 700 {
			break
		}
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("listed %d keys, want %d in byte order", len(got), len(want))
	}
}

func TestRedisThatEvictsIsRefused(t *testing.T) {
	redis := openRedis(t, testenv.OwnRealRedis(t, "--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru"))
	if err := redis.Ping(t.Context()); err == nil || !strings.Contains(err.Error(), "noeviction") {
		t.Errorf("got %v", err)
	}
}

func TestFullRedisRefusesWholeWrites(t *testing.T) {
	redis := openRedis(t, testenv.OwnRealRedis(t, "--maxmemory", "3mb"))
	testenv.Must(t, redis.Ping(t.Context()))
	store, stamp := redis.Open("job", 0), state.Stamp{}
	for n := range int64(100) {
		key := fmt.Sprint(n)
		if err := store.Apply(t.Context(), stamp, at(n), []state.Change{set("last", key), set(key, strings.Repeat("x", 200_000))}); err != nil {
			expect(t, store, stamp, map[string]string{"last": fmt.Sprint(n - 1), key: ""})
			if !strings.Contains(err.Error(), "OOM") {
				t.Errorf("the error does not name the cause: %v", err)
			}
			return
		}
		stamp = at(n)
	}
	t.Error("Redis never filled up")
}

func searchingBySuffix(t *testing.T, stores state.Stores) {
	const suffix = `*é[?\`
	store := stores.Open(testenv.Name(), 0)
	changes, want := []state.Change{set("#"+suffix, "1"), set("#aéb", "1"), set(suffix+"x", "1")}, []string{"#" + suffix}
	for n := range 12_000 {
		key := fmt.Sprintf("w\x00\xff%d", n)
		if n%2 == 0 {
			key += suffix
			want = append(want, key)
		}
		changes = append(changes, set(key, "1"))
	}
	testenv.Must(t, store.Apply(t.Context(), state.Stamp{}, at(1), changes))
	search := func(suffix string) (found []string) {
		for cursor, more := "", true; more; more = cursor != "" {
			keys, next, stamp, err := store.Search(t.Context(), suffix, cursor)
			testenv.Must(t, errors.Join(err, testenv.Unless(stamp == at(1), "the stamp is %v", stamp)))
			found, cursor = append(found, keys...), next
		}
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	if got := search(suffix); !slices.Equal(got, slices.Sorted(slices.Values(want))) || len(search("stamp")) > 0 {
		t.Errorf("found %d keys of %d, and of the store's own %q", len(got), len(want), search("stamp"))
	}
}
