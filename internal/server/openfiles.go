package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"
)

const (
	// With fewer descriptors free, a commit or a new Kafka client may fail.
	spareFiles       = 24
	raiseFilesAdvice = "raise the limit on open files (ulimit -n, LimitNOFILE, or a container's nofile)"
)

func openFilesLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// checkOpenFiles is a condition of every service's health.
func checkOpenFiles(context.Context) error {
	limit := openFilesLimit()
	open, err := os.ReadDir("/dev/fd")
	if errors.Is(err, syscall.EMFILE) || len(open)+spareFiles > limit {
		return fmt.Errorf("too few of the process's %d file descriptors are free; %s", limit, raiseFilesAdvice)
	}
	return nil
}
