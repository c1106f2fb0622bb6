// The options of a run, and how the tool speaks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <sstream>
#include <string>
#include <utility>

namespace cudasim {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s8 = std::int8_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

/// The launcher passes these in CUDASIM_* variables, and its --help explains them.
struct Options {
  int devices;
  int capability;  ///< 90 for 9.0
  int multiprocessors;
  std::size_t memory_bytes;
  u64 seed;
  bool eager;
  bool races;
  int lost_peer;  ///< negative for none
  u64 lost_after;
  std::string order_folder;
  std::string counts_file;
  std::string ptx_folder;
};
const Options& options();

/// Draws the orders that --seed asks for.
std::mt19937_64& random_numbers();

/// A NaN as a float and as a double, and far out of bounds as an index.
inline constexpr u32 poison = 0x7ff7dead;
void fill_with_poison(void* memory, std::size_t bytes);

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  ((out << parts), ...);
  return out.str();
}

inline const void* as_pointer(u64 address) { return reinterpret_cast<const void*>(address); }

constexpr std::size_t round_up(std::size_t value, std::size_t unit) { return (value + unit - 1) / unit * unit; }

inline constexpr int fault_status = 86;
void note(const std::string& message);
[[noreturn]] void die(const std::string& message);

}  // namespace cudasim
