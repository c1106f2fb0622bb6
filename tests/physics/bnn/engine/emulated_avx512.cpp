#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "physics/bnn/engine/x86/launch.hpp"
#include "physics/bnn/engine/x86/vector_tiles.hpp"
#include "tests/physics/bnn/engine/paths.hpp"

namespace millrace::bnn::test {
namespace {

/// The instructions of x86/avx512.cpp, lane by lane.
struct PlainIsa {
  static constexpr int lanes = 16;
  static constexpr int block = 4;
  using Floats [[gnu::vector_size(64)]] = float;
  using Ints [[gnu::vector_size(64)]] = int;
  using Shorts [[gnu::vector_size(64)]] = short;

  static Floats multiply_add(Floats a, Floats b, Floats c) {
    for (int i = 0; i < lanes; ++i) c[i] = std::fma(a[i], b[i], c[i]);
    return c;
  }
  static Floats truncate(Floats a) {
    for (int i = 0; i < lanes; ++i) a[i] = std::trunc(a[i]);
    return a;
  }
  static Shorts multiply_bytes(Ints bytes, Ints signs) {
    const auto a = std::bit_cast<std::array<std::uint8_t, 64>>(bytes);
    const auto b = std::bit_cast<std::array<std::int8_t, 64>>(signs);
    std::array<short, 32> sums{};
    for (int i = 0; i < 32; ++i) sums[i] = std::clamp(a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1], -32768, 32767);
    return std::bit_cast<Shorts>(sums);
  }
  static Ints add_pairs(Shorts a) {
    Ints sums{};
    for (int i = 0; i < lanes; ++i) sums[i] = a[2 * i] + a[2 * i + 1];
    return sums;
  }
  static Ints count_ones(Ints a) {
    for (int i = 0; i < lanes; ++i) a[i] = std::popcount(static_cast<unsigned>(a[i]));
    return a;
  }
  /// Bit 4 a + 2 b + c of the table is the result.
  template <int Table>
  static Ints ternary(Ints a, Ints b, Ints c) {
    Ints result{};
    for (int i = 0; i < 8; ++i) {
      if ((Table >> i & 1) != 0) result |= ((i & 4) != 0 ? a : ~a) & ((i & 2) != 0 ? b : ~b) & ((i & 1) != 0 ? c : ~c);
    }
    return result;
  }
  static Ints widen(const std::int16_t* first) {
    Ints wide{};
    for (int i = 0; i < lanes; ++i) wide[i] = first[i];
    return wide;
  }
  static void narrow(std::int16_t* first, Floats low, Floats high) {
    for (int i = 0; i < 2 * lanes; ++i) first[i] = static_cast<int>((i < lanes ? low : high)[i % lanes]);
  }
  static std::uint64_t reached(const Floats (&values)[4], const float* thresholds) {
    std::uint64_t bits = 0;
    for (int i = 0; i < 64; ++i) bits |= std::uint64_t{values[i / lanes][i % lanes] >= thresholds[i]} << i;
    return bits;
  }
};

const detail::TileKernels plain_tiles = detail::tiles_of<PlainIsa>(detail::carry_save_tile<PlainIsa>);

}  // namespace

detail::Kernels emulated_avx512() { return detail::kernels_of_tiles<plain_tiles>(); }

}  // namespace millrace::bnn::test
