#include "support.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace cudasim {
namespace {

std::string word(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

u64 number(const char* name, u64 otherwise) { return word(name).empty() ? otherwise : std::stoull(word(name)); }

}  // namespace

// Programs call CUDA from the destructors of their statics, so those of this library are never destroyed.
const Options& options() {
  static const Options& all = *new Options{.devices = static_cast<int>(number("CUDASIM_DEVICES", 1)),
                                           .capability = static_cast<int>(number("CUDASIM_CAPABILITY", 90)),
                                           .multiprocessors = static_cast<int>(number("CUDASIM_MULTIPROCESSORS", 132)),
                                           .memory_bytes = number("CUDASIM_MEMORY", 8192) << 20,
                                           .seed = number("CUDASIM_SEED", 0),
                                           .eager = number("CUDASIM_EAGER", 0) != 0,
                                           .races = number("CUDASIM_RACES", 0) != 0,
                                           .lost_peer = static_cast<int>(number("CUDASIM_LOSE_PEER", -1)),
                                           .lost_after = number("CUDASIM_LOSE_AFTER", 0),
                                           .order_folder = word("CUDASIM_ORDER"),
                                           .counts_file = word("CUDASIM_COUNTS"),
                                           .ptx_folder = word("CUDASIM_PTX")};
  return all;
}

std::mt19937_64& random_numbers() {
  static std::mt19937_64 engine(options().seed);
  return engine;
}

void fill_with_poison(void* memory, std::size_t bytes) {
  auto* const words = static_cast<u32*>(memory);
  for (std::size_t i = 0; i < bytes / 4; ++i) words[i] = poison;
  std::memcpy(words + bytes / 4, &poison, bytes % 4);
}

void note(const std::string& message) { std::fprintf(stderr, "cudasim: %s\n", message.c_str()); }

void die(const std::string& message) {
  std::fflush(stdout);
  note(message);
  _exit(fault_status);
}

}  // namespace cudasim
