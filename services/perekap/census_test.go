package perekap

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAScrapeStartsACountAndASlowOneIsReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counts atomic.Int64
		takes, fault := time.Millisecond, error(nil)
		c := &census{count: func(context.Context) (int64, error) {
			count := counts.Add(1)
			time.Sleep(takes)
			return count, fault
		}}
		expect := func(after time.Duration, want int64, wantKnown bool, wantCounts int64) {
			t.Helper()
			time.Sleep(after)
			started := time.Now()
			if got, known := c.value(t.Context()); known != wantKnown || known && got != want || counts.Load() != wantCounts || time.Since(started) > censusTimeout {
				t.Errorf("got %d, %t in %s after %d counts; want %d, %t after %d", got, known, time.Since(started), counts.Load(), want, wantKnown, wantCounts)
			}
		}
		expect(time.Hour, 1, true, 1)
		expect(time.Hour, 2, true, 2)

		takes = 5 * time.Second
		expect(time.Hour, 2, true, 3)
		expect(time.Second, 2, true, 3)
		expect(time.Minute, 3, true, 3)

		takes, fault = 0, errors.New("the store is down")
		expect(time.Minute, 0, false, 4)
		fault = nil
		expect(0, 5, true, 5)
	})
}
