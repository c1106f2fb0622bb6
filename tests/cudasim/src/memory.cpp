#include "memory.hpp"

#include <execinfo.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bitset>
#include <csignal>

namespace cudasim {
namespace {

constexpr u64 arena_bytes = u64{1} << 42;
constexpr u64 granule = 1 << 20;
constexpr u64 page = 4096;
constexpr int most_devices = 64;

u64 arena = 0;
u64 backing = 0;
u64 arena_used = 0;
Allocation** owners = nullptr;  // of each granule
std::array<std::size_t, most_devices> used;
std::array<std::bitset<most_devices>, most_devices> peers;
struct sigaction former_action;

u64 reserve(u64 bytes, int protection) {
  void* memory = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) die("cannot reserve addresses for the devices; is there a limit on virtual memory?");
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return reinterpret_cast<u64>(memory);
}

void explain_segmentation_fault(int, siginfo_t* info, void*) {
  if (const Allocation* owner = allocation_near(reinterpret_cast<u64>(info->si_addr))) {
    std::array<void*, 32> frames{};
    backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDERR_FILENO);
    die(text("host code touched ", owner->on_device() ? "device memory" : "pinned memory that is freed or not there",
             " at ", info->si_addr));
  }
  sigaction(SIGSEGV, &former_action, nullptr);  // The fault comes again, and goes there.
}

void open_arena() {
  if (options().devices > most_devices) die(text("at most ", most_devices, " devices are possible"));
  owners = reinterpret_cast<Allocation**>(reserve(arena_bytes / granule * sizeof(void*), PROT_READ | PROT_WRITE));
  backing = reserve(arena_bytes, PROT_NONE);
  arena = reserve(arena_bytes, PROT_NONE);
  struct sigaction action {};
  action.sa_sigaction = explain_segmentation_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, &former_action);
}

void map_pages(const Allocation& allocation, int protection) {
  const u64 offset = allocation.begin % page;
  if (mmap(allocation.host(allocation.begin - offset), round_up(offset + allocation.size, page), protection,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED) {
    die("cannot map memory for a device");
  }
}

}  // namespace

const Allocation* allocate(std::size_t bytes, Memory kind, int device) {
  if (arena == 0) open_arena();
  const bool on_device = kind == Memory::device || kind == Memory::constant;
  if (bytes > options().memory_bytes - (on_device ? used[device] : 0)) return nullptr;
  const u64 span = round_up(bytes, granule) + granule;
  if (arena_used + span > arena_bytes) die("the devices' addresses are used up");
  // Aligned to 512 bytes and no more, as on hardware.
  const u64 begin = arena + arena_used + granule / 2 + 512;
  auto* allocation = new Allocation{begin, bytes, on_device ? backing - arena : 0, kind, device};
  std::fill_n(owners + arena_used / granule, span / granule, allocation);
  arena_used += span;
  if (on_device) used[device] += bytes;
  map_pages(*allocation, PROT_READ | PROT_WRITE);
  fill_with_poison(allocation->host(begin), bytes);
  return allocation;
}

void release(const Allocation& allocation) {
  owners[(allocation.begin - arena) / granule]->freed = true;
  if (allocation.on_device()) used[allocation.device] -= allocation.size;
  map_pages(allocation, PROT_NONE);
}

void back_with_file(const Allocation& allocation, int file, bool imported) {
  const u64 offset = allocation.begin % page;
  std::byte* const first = allocation.host(allocation.begin - offset);
  const u64 bytes = round_up(offset + allocation.size, page);
  if ((!imported && std::cmp_not_equal(write(file, first, bytes), bytes)) ||
      mmap(first, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
    die("cannot share a device's memory");
  }
  owners[(allocation.begin - arena) / granule]->imported = imported;
}

std::size_t bytes_in_use(int device) { return used[device]; }

const Allocation* allocation_near(u64 address) {
  return address - arena < arena_used ? owners[(address - arena) / granule] : nullptr;
}

bool enable_peer_access(int device, int peer) {
  const bool was_on = peers[device][peer];
  peers[device][peer] = true;
  return !was_on;
}

bool reachable(const Allocation& allocation, int device) {
  return !allocation.freed &&
         (allocation.device == device || !allocation.on_device() || peers[device][allocation.device]);
}

std::string why_unreachable(u64 address, u64 bytes, int device) {
  const Allocation* owner = allocation_near(address);
  const std::string access = text(bytes, " bytes at ", as_pointer(address));
  if (owner == nullptr) return access + ", which is pageable host memory or no memory at all";
  if (owner->freed) return text(access, ", in a freed allocation of ", owner->size, " bytes");
  if (!reachable(*owner, device)) return text(access, " on device ", owner->device, ", without peer access");
  return text(access, ", out of bounds: offset ", static_cast<s64>(address - owner->begin), " in an allocation of ",
              owner->size, " bytes");
}

void* checked_device_bytes(const void* pointer, std::size_t bytes, int device, const char* what) {
  if (bytes == 0) return nullptr;
  const auto address = reinterpret_cast<u64>(pointer);
  const Allocation* owner = allocation_near(address);
  if (owner == nullptr || !owner->holds(address, bytes) || !reachable(*owner, device)) {
    die(text(what, ": ", why_unreachable(address, bytes, device)));
  }
  return owner->host(address);
}

}  // namespace cudasim
