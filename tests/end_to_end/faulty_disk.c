// Preloaded into an app, makes its file system misbehave as these variables say:
//   DISK_BYTES_PER_SECOND  writes are throttled
//   DISK_GATE              while this file exists, writes of 4 kB or more stall and create the file DISK_STALLED
//   DISK_SYNC_GATE         likewise for syncs
//   DISK_KILL_AT           the process is killed at this write, sync or rename; half of such a write is done
// Only files below DISK_FOLDER are affected. They never have flock.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long operations;

static double setting(const char* name) { return getenv(name) ? atof(getenv(name)) : 0; }

static int path_is_affected(const char* path) {
  const char* folder = getenv("DISK_FOLDER");
  return folder && strncmp(path, folder, strlen(folder)) == 0;
}

static int is_affected(int descriptor) {
  char link[64];
  char path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) > 0 && path_is_affected(path);
}

static int time_to_die(void) { return ++operations == setting("DISK_KILL_AT"); }

static void wait_at(const char* gate) {
  while (gate && access(gate, F_OK) == 0) {
    close(open(getenv("DISK_STALLED"), O_WRONLY | O_CREAT, 0666));
    usleep(5000);
  }
}

ssize_t pwrite(int descriptor, const void* data, size_t bytes, off_t offset) {
  if (is_affected(descriptor)) {
    if (bytes >= 4096) wait_at(getenv("DISK_GATE"));
    if (setting("DISK_BYTES_PER_SECOND") > 0) usleep(1e6 * bytes / setting("DISK_BYTES_PER_SECOND"));
    if (time_to_die()) {
      syscall(SYS_pwrite64, descriptor, data, bytes / 2, offset);
      kill(getpid(), SIGKILL);
    }
  }
  return syscall(SYS_pwrite64, descriptor, data, bytes, offset);
}

ssize_t pwrite64(int descriptor, const void* data, size_t bytes, off64_t offset) {
  return pwrite(descriptor, data, bytes, offset);
}

// A killed process loses nothing that it has written, so the real sync would only cost time.
int fsync(int descriptor) {
  if (!is_affected(descriptor)) return 0;
  wait_at(getenv("DISK_SYNC_GATE"));
  if (time_to_die()) kill(getpid(), SIGKILL);
  return 0;
}

int fdatasync(int descriptor) { return fsync(descriptor); }

// A soft limit on the size of files spares the shared memory of LLVM's OpenMP.
int ftruncate(int descriptor, off_t bytes) {
  struct rlimit limit;
  if (is_affected(descriptor) || getrlimit(RLIMIT_FSIZE, &limit) != 0) return syscall(SYS_ftruncate, descriptor, bytes);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
  const int result = syscall(SYS_ftruncate, descriptor, bytes);
  setrlimit(RLIMIT_FSIZE, &limit);
  return result;
}

int rename(const char* from, const char* to) {
  if (path_is_affected(to) && time_to_die()) kill(getpid(), SIGKILL);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int flock(int descriptor, int operation) {
  if (!is_affected(descriptor)) return syscall(SYS_flock, descriptor, operation);
  errno = ENOLCK;
  return -1;
}
