#include "tests/fuzz/target.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace millrace::fuzz {

std::string file_in_memory(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  require(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "cannot make a file in memory");
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace millrace::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  millrace::fuzz::accepts([&] { millrace::fuzz::parse({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
