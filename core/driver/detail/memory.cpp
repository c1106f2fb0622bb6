#include "core/driver/detail/memory.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <vector>

#include "core/driver/detail/console.hpp"
#include "core/error.hpp"

namespace millrace::detail {
namespace {

namespace fs = std::filesystem;

constexpr double unlimited = std::numeric_limits<double>::infinity();
constexpr double kibibyte = 1024;

/// The number on the first line that starts with `label`.
std::optional<double> read_number(const fs::path& file, const std::string& label = "") {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    double number = 0;
    if (line.starts_with(label) && std::istringstream(line.substr(label.size())) >> number) return number;
  }
  return std::nullopt;
}

/// The least room in a control group and those above it. Cached files do not count as used, since they give way.
double room_in_groups(const fs::path& mount, fs::path group, const char* limit_file, const char* usage_label) {
  double room = unlimited;
  for (;; group = group.parent_path()) {
    if (const auto limit = read_number(mount / group / limit_file)) {
      room = std::min(room, *limit - read_number(mount / group / "memory.stat", usage_label).value_or(0));
    }
    if (group.empty()) return room;
  }
}

double room_in_address_space() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return unlimited;
  return static_cast<double>(limit.rlim_cur) - kibibyte * read_number("/proc/self/status", "VmSize:").value_or(0);
}

void require(double needed, double available, const std::string& purpose, const std::string& where) {
  if (needed <= available) return;
  throw InputError(fmt::format(
      "{} needs {} of memory {}, but only {} is available; choose a smaller problem or single precision, or spread "
      "the run over more nodes",
      purpose, bytes_text(needed), where, bytes_text(std::max(available, 0.0))));
}

}  // namespace

std::int64_t peak_memory_bytes() {
  // getrusage would also count the process that this one was forked from.
  if (const auto peak = read_number("/proc/self/status", "VmHWM:")) return static_cast<std::int64_t>(*peak * kibibyte);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::int64_t>(usage.ru_maxrss) * 1024;  // NOLINT(*-union-access)
}

double available_host_memory(const fs::path& root) {
  double available = kibibyte * read_number(root / "proc/meminfo", "MemAvailable:").value_or(unlimited);
  const fs::path mount = root / "sys/fs/cgroup";
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const fs::path group = fs::path(line.substr(line.find(':', line.find(':') + 1) + 1)).relative_path();
    if (line.starts_with("0::")) {
      available = std::min(available, room_in_groups(mount, group, "memory.max", "anon "));
    } else if (line.find(":memory:") != std::string::npos) {
      available = std::min(available, room_in_groups(mount / "memory", group, "memory.limit_in_bytes", "total_rss "));
    }
  }
  return available;
}

double allocatable_host_memory() { return std::max(0.0, std::min(available_host_memory(), room_in_address_space())); }

void require_host_memory(const Communicator& comm, double bytes, const std::string& purpose) {
  const double on_node = comm.split_by_node().all_reduce(bytes, ReduceOp::sum, "the memory check");
  comm.fail_together([&] {
    require(on_node, available_host_memory(), purpose, comm.size() == 1 ? "on this machine" : "on one node");
    require(bytes, room_in_address_space(), purpose, "in one process (see ulimit -v)");
  });
}

void require_device_memory(const Communicator& comm, double bytes, const std::string& device, double free_bytes) {
  const std::vector<std::string> devices = comm.all_gather(device, "the memory check");
  const std::vector<double> needs = comm.all_gather(bytes, "the memory check");
  double on_device = 0;
  for (std::size_t rank = 0; rank < needs.size(); ++rank) on_device += devices[rank] == device ? needs[rank] : 0;
  comm.fail_together([&] { require(on_device, free_bytes, "the model", "on one GPU"); });
}

}  // namespace millrace::detail
