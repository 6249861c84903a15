package bulk

// glibc makes up to eight malloc arenas for each core, and each keeps the room of the largest fetch that went through it.
// One for each core is as fast. The limit must be set before the first threads start.

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#include <unistd.h>

__attribute__((constructor)) static void limit_arenas(void) {
  if (!getenv("MALLOC_ARENA_MAX")) {
    mallopt(M_ARENA_MAX, sysconf(_SC_NPROCESSORS_ONLN));
  }
}
#endif
*/
import "C"
