#pragma once

// The epilogue of a bit convolution whose sums stay whole numbers; see Epilogue::whole. It gives what finish_strips
// gives, without the conversions to and from floats, which a GPU is slow at.
//
// A register holds two channels as low + 65536 high, so that one addition serves both. While 32768 is added to the low
// one it borrows nothing from the high one, and flipping that bit gives two int16.

#include "physics/bnn/engine/portable/strip.hpp"

namespace millrace::bnn::detail {

inline constexpr int strip_pairs = strip_channels / 2;
inline constexpr std::uint32_t pair_bias = 0x8000;

MILLRACE_BNN_INLINE constexpr std::uint32_t pair_of(int low, int high) {
  return static_cast<std::uint32_t>(low) + (static_cast<std::uint32_t>(high) << 16);
}

/// Added to a biased pair, it sets the top bit of each half whose value is above its limit.
MILLRACE_BNN_INLINE constexpr std::uint32_t pair_of_limits(int low, int high) {
  return pair_of(-1 - low, 32767 - high);
}

struct alignas(16) PairedStrip {
  std::uint32_t pairs[strip_pairs];
};

#ifdef __CUDA_ARCH__

__device__ __forceinline__ PairedStrip load_pairs(const Operand& tensor, std::int64_t pixel, int first) {
  const auto* source = static_cast<const std::int16_t*>(tensor.data) + first + pixel * tensor.stride;
  return *reinterpret_cast<const PairedStrip*>(source);
}

/// As int16.
__device__ __forceinline__ PairedStrip load_whole_shortcut(const Layer& layer, int pixel, int first) {
  const Operand& shortcut = layer.epilogue.shortcut;
  if (first >= shortcut.channels) return {};
  if (!layer.epilogue.pool_shortcut) return load_pairs(shortcut, pixel, first);
  const std::int64_t corner = shortcut_pixel(layer.epilogue, place_of(layer, pixel));
  PairedStrip taps[4];
#pragma unroll
  for (int tap = 0; tap < 4; ++tap)
    taps[tap] = load_pairs(shortcut, corner + tap / 2 * shortcut.width + tap % 2, first);
#pragma unroll
  for (int i = 0; i < strip_pairs; ++i) {
    // The upper half decides a comparison of registers.
    const auto largest = [&](int shift) {
      const auto at = [&](int tap) { return static_cast<int>(taps[tap].pairs[i] << shift); };
      return max(max(at(0), at(1)), max(at(2), at(3)));
    };
    taps[0].pairs[i] = __byte_perm(largest(16), largest(0), 0x7632);
  }
  return taps[0];
}

/// `values` are biased. `limits` are those of pair_of_limits.
__device__ __forceinline__ void finish_whole_numbers(const Layer& layer, int pixel, int first,
                                                     const PairedStrip& values, const PairedStrip& limits,
                                                     unsigned flips) {
  const Epilogue& epilogue = layer.epilogue;
  const std::uint64_t index =
      std::uint64_t{static_cast<unsigned>(pixel)} * static_cast<unsigned>(layer.padded_channels) +
      static_cast<unsigned>(first);
  if (epilogue.stored.data != nullptr) {
    PairedStrip stored;
#pragma unroll
    for (int i = 0; i < strip_pairs; ++i) stored.pairs[i] = values.pairs[i] ^ pair_bias;
    *reinterpret_cast<PairedStrip*>(static_cast<std::int16_t*>(epilogue.stored.data) + index) = stored;
  }
  if (epilogue.bits == nullptr) return;
  unsigned bits = 0;
#pragma unroll
  for (int i = strip_pairs - 2; i >= 0; i -= 2) {
    const unsigned tops =
        __byte_perm(values.pairs[i] + limits.pairs[i], values.pairs[i + 1] + limits.pairs[i + 1], 0x7531);
    // The product brings the top bits of the four bytes together in its own top four.
    bits = __funnelshift_l((tops & 0x80808080U) * 0x00204081U, bits, 4);
  }
  reinterpret_cast<std::uint16_t*>(epilogue.bits)[index / strip_channels] = static_cast<std::uint16_t>(bits ^ flips);
}

#endif

}  // namespace millrace::bnn::detail
