package app

// While calls into C are frequent, Go's monitor thread wakes every 20 µs, which takes a tenth of the processor time on a
// virtual machine. Timers that may be half a millisecond late spare most of that. Threads inherit the slack, so it
// must be set before the first one starts. Any but Linux's default is the operator's choice.

/*
#include <sys/prctl.h>

enum { DEFAULT_SLACK_NS = 50000, SLACK_NS = 500000 };

__attribute__((constructor)) static void slacken_timers(void) {
  if (prctl(PR_GET_TIMERSLACK, 0, 0, 0, 0) == DEFAULT_SLACK_NS) {
    prctl(PR_SET_TIMERSLACK, SLACK_NS, 0, 0, 0);
  }
}
*/
import "C"
