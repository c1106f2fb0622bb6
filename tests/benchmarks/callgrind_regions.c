// A Kokkos tool that makes Callgrind write its counts whenever a region begins or ends, named by the open regions.

#include <stdint.h>
#include <string.h>
#include <valgrind/callgrind.h>

static char path[8192] = "/";

void kokkosp_init_library(int sequence, uint64_t version, uint32_t devices, void* info) {
  CALLGRIND_START_INSTRUMENTATION;
}

void kokkosp_push_profile_region(const char* label) {
  CALLGRIND_DUMP_STATS_AT(path);
  strncat(path, "/", sizeof path - strlen(path) - 1);
  strncat(path, label, sizeof path - strlen(path) - 1);
}

void kokkosp_pop_profile_region(void) {
  CALLGRIND_DUMP_STATS_AT(path);
  *strrchr(path, '/') = '\0';
}
