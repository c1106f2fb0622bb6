// The linker's --wrap sends the library's system calls here, so the library needs no hooks for tests.
#include "tests/core/io/disk_faults.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <sstream>

namespace {

struct Fault {
  int calls = 0;
  int at_call = -1;
  int error = 0;  // 0 kills.
  double torn = 0;
};

Fault fault;

bool is_struck() {
  if (fault.calls++ != fault.at_call) return false;
  if (fault.error == 0) raise(SIGKILL);
  errno = fault.error;
  return true;
}

class AtExit {
 public:
  explicit AtExit(std::function<void()> action) : action_(std::move(action)) {}
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit() { action_(); }

 private:
  std::function<void()> action_;
};

}  // namespace

extern "C" {
ssize_t __real_pwrite(int descriptor, const void* data, size_t size, off_t offset);
int __real_ftruncate(int descriptor, off_t size);
int __real_link(const char* from, const char* to);
int __real_unlink(const char* path);
int __real_rename(const char* from, const char* to);

ssize_t __wrap_pwrite(int descriptor, const void* data, size_t size, off_t offset) {
  if (fault.calls == fault.at_call) {
    __real_pwrite(descriptor, data, static_cast<size_t>(static_cast<double>(size) * fault.torn), offset);
  }
  return is_struck() ? -1 : __real_pwrite(descriptor, data, size, offset);
}
// The page cache outlives a killed process, so the tests need not wait for the disk.
int __wrap_fdatasync(int /*descriptor*/) { return is_struck() ? -1 : 0; }
int __wrap_fsync(int /*descriptor*/) { return is_struck() ? -1 : 0; }
int __wrap_ftruncate(int descriptor, off_t size) { return is_struck() ? -1 : __real_ftruncate(descriptor, size); }
int __wrap_link(const char* from, const char* to) { return is_struck() ? -1 : __real_link(from, to); }
int __wrap_unlink(const char* path) { return is_struck() ? -1 : __real_unlink(path); }
int __wrap_rename(const char* from, const char* to) { return is_struck() ? -1 : __real_rename(from, to); }
}

namespace millrace::test {

int count_disk_calls(const std::function<void()>& action) {
  fault = {};
  action();
  return fault.calls;
}

bool killed_at_disk_call(int call, double torn, const std::function<void()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    const AtExit leave([] { _exit(0); });
    fault = {.at_call = call, .torn = torn};
    action();
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

void failing_disk_call(int call, int error, const std::function<void()>& action) {
  const AtExit disarm([] { fault = {}; });
  fault = {.at_call = call, .error = error};
  action();
}

void with_file_size_limit(std::uint64_t bytes, const std::function<void()>& action) {
  rlimit former{};
  getrlimit(RLIMIT_FSIZE, &former);
  const AtExit lift([&] { setrlimit(RLIMIT_FSIZE, &former); });
  const rlimit limit{bytes, former.rlim_max};
  setrlimit(RLIMIT_FSIZE, &limit);
  action();
}

std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

void save(const std::filesystem::path& path, const std::string& contents) {
  std::filesystem::remove(path);  // Truncating instead makes some file systems flush.
  std::ofstream(path, std::ios::binary) << contents;
}

std::set<std::string> names_in(const std::filesystem::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

}  // namespace millrace::test
