package retry

import "time"

var started = time.Now()

// Aligned rounds the time of an idle check down to a whole second of the process's life. Thousands of them then share one wake-up.
func Aligned(at time.Time) time.Time { return started.Add(at.Sub(started).Truncate(time.Second)) }
