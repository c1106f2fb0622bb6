#include "core/comm/detail/host.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <set>
#include <thread>

namespace millrace::detail {
namespace {

/// Under OMP_PROC_BIND the OpenMP runtime pins the main thread before main(), and only its places remember the mask.
std::vector<int> cpus_of_openmp_places() {
  auto* const count_places = loaded_function<int()>("omp_get_num_places");
  auto* const count_cpus = loaded_function<int(int)>("omp_get_place_num_procs");
  auto* const list_cpus = loaded_function<void(int, int*)>("omp_get_place_proc_ids");
  if (count_places == nullptr || count_cpus == nullptr || list_cpus == nullptr) return {};
  std::set<int> cpus;
  for (int place = 0; place < count_places(); ++place) {
    std::vector<int> ids(static_cast<std::size_t>(count_cpus(place)));
    list_cpus(place, ids.data());
    cpus.insert(ids.begin(), ids.end());
  }
  return {cpus.begin(), cpus.end()};
}

std::vector<int> cpus_of_affinity_mask() {
  std::array<cpu_set_t, 8> mask{};  // 8192 CPUs
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return cpus;
  for (std::size_t cpu = 0; cpu < 8 * sizeof(mask); ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

std::vector<int> allowed_cpus() {
  std::vector<int> cpus = cpus_of_openmp_places();
  if (cpus.empty()) cpus = cpus_of_affinity_mask();
  if (cpus.empty()) {
    cpus.resize(std::max(1U, std::thread::hardware_concurrency()));
    std::iota(cpus.begin(), cpus.end(), 0);
  }
  return cpus;
}

int cpu_quota() {
  std::ifstream limit("/sys/fs/cgroup/cpu.max");  // "QUOTA PERIOD", or "max PERIOD"
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(limit >> quota >> period) || quota <= 0 || period <= 0) return 0;
  return static_cast<int>((quota + period - 1) / period);
}

void move_to_huge_pages(void* data, std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  constexpr int collapse = 25;  // MADV_COLLAPSE of Linux 6.1, which older C libraries do not name
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(data) % huge_page;
  // A page at a time, since one at either end may reach beyond the mapping and be declined.
  for (std::size_t offset = 0; offset < lead + bytes; offset += huge_page) {
    madvise(static_cast<std::byte*>(data) - lead + offset, huge_page, collapse);
  }
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace millrace::detail
