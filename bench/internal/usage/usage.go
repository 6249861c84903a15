// Package usage reads what processes have used from Linux's /proc.
package usage

import (
	"bytes"
	"fmt"
	"os"
	"time"
)

// Linux reports processor time in hundredths of a second, whatever its own tick.
const tick = 10 * time.Millisecond

// Usage is summed over processes, with all their threads.
type Usage struct {
	CPU                      time.Duration
	ResidentBytes, PeakBytes int64
	Threads                  int64
}

// Of reads running processes.
func Of(pids ...int) (total Usage, err error) {
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			return Usage{}, err
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			return Usage{}, err
		}
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]) // the name before may have spaces
		_, resident, _ := bytes.Cut(status, []byte("VmRSS:"))
		_, peak, _ := bytes.Cut(status, []byte("VmHWM:"))
		var userTicks, systemTicks, threads, residentKiB, peakKiB int64
		for number, text := range map[*int64][]byte{
			&userTicks: fields[11], &systemTicks: fields[12], &threads: fields[17], &residentKiB: resident, &peakKiB: peak,
		} {
			if _, err := fmt.Sscan(string(text), number); err != nil {
				return Usage{}, fmt.Errorf("reading the usage of process %d, which may have exited: %w", pid, err)
			}
		}
		total.CPU += time.Duration(userTicks+systemTicks) * tick
		total.ResidentBytes += residentKiB << 10
		total.PeakBytes += peakKiB << 10
		total.Threads += threads
	}
	return total, nil
}

// During returns the processor time that a process takes while run does, and its peak in that time.
func During(pid int, run func() error) (Usage, error) {
	const resetPeak = "5"
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeak), 0); err != nil {
		return Usage{}, err
	}
	before, err := Of(pid)
	if err != nil {
		return Usage{}, err
	}
	if err := run(); err != nil {
		return Usage{}, err
	}
	used, err := Of(pid)
	used.CPU -= before.CPU
	return used, err
}
