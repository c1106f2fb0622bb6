#pragma once

// The epilogue of a bit convolution whose sums stay whole numbers. It gives what finish_strips gives, without the
// conversions to and from floats, which a GPU is slow at.

#include "physics/bnn/engine/portable/strip.hpp"

namespace millrace::bnn::detail {

/// A strip of int16, two to a register.
struct alignas(16) PackedStrip {
  std::uint32_t pairs[strip_channels / 2];

  MILLRACE_BNN_INLINE int at(int channel) const {
    return static_cast<std::int16_t>(pairs[channel / 2] >> channel % 2 * 16);
  }
  MILLRACE_BNN_INLINE void set_pair(int pair, int first, int second) {
    pairs[pair] = (static_cast<std::uint32_t>(first) & 0xFFFFU) | static_cast<std::uint32_t>(second) << 16;
  }
};

inline bool stays_whole(const Epilogue& epilogue) {
  const bool adds_shortcut = epilogue.shortcut.data != nullptr;
  return epilogue.step_count == (adds_shortcut ? 1 : 0) &&
         (!adds_shortcut || epilogue.shortcut.element == Element::int16) &&
         (epilogue.stored.data == nullptr || epilogue.stored.element == Element::int16);
}

/// The largest whole number that misses the threshold, within bounds that no sum reaches.
MILLRACE_BNN_INLINE int whole_limit(float threshold) {
  constexpr float far = 1 << 30;
  return static_cast<int>(threshold < far ? ceilf(greater(threshold, -far)) : far) - 1;
}

MILLRACE_BNN_INLINE PackedStrip load_packed(const Operand& tensor, std::int64_t pixel, int first) {
  const auto* source = static_cast<const std::int16_t*>(tensor.data) + pixel * tensor.stride + first;
  return *reinterpret_cast<const PackedStrip*>(source);
}

MILLRACE_BNN_INLINE PackedStrip load_whole_shortcut(const Epilogue& epilogue, const Place& place, int first) {
  const Operand& shortcut = epilogue.shortcut;
  if (first >= shortcut.channels) return {};
  const std::int64_t pixel = shortcut_pixel(epilogue, place);
  PackedStrip term = load_packed(shortcut, pixel, first);
  if (!epilogue.pool_shortcut) return term;
  MILLRACE_BNN_UNROLL
  for (int tap = 1; tap < 4; ++tap) {
    const PackedStrip next = load_packed(shortcut, pixel + tap / 2 * shortcut.width + tap % 2, first);
    for (int i = 0; i < strip_channels; i += 2) {
      term.set_pair(i / 2, greater(term.at(i), next.at(i)), greater(term.at(i + 1), next.at(i + 1)));
    }
  }
  return term;
}

MILLRACE_BNN_INLINE void finish_whole_numbers(const Layer& layer, int pixel, int first, Strip<int> values,
                                              const PackedStrip& shortcut, const Strip<int>& shared_limits) {
  const Epilogue& epilogue = layer.epilogue;
  if (epilogue.step_count > 0) {
    for (int i = 0; i < strip_channels; ++i) values.at[i] += shortcut.at(i);
  }
  if (epilogue.stored.data != nullptr) {
    PackedStrip packed;
    for (int i = 0; i < strip_channels; i += 2) packed.set_pair(i / 2, values.at[i], values.at[i + 1]);
    auto* target = static_cast<std::int16_t*>(epilogue.stored.data) + std::int64_t{pixel} * epilogue.stored.stride;
    *reinterpret_cast<PackedStrip*>(target + first) = packed;
  }
  if (epilogue.bits == nullptr) return;
  const Strip<int>& limits = load_strip(shared_limits.at);
  unsigned bits = 0;
  for (int i = strip_channels - 1; i >= 0; --i)
    bits = bits << 1 | static_cast<unsigned>(limits.at[i] - values.at[i]) >> 31;
  store_bits(layer, pixel, first,
             bits ^ static_cast<unsigned>(epilogue.flips[first / group_channels] >> first % group_channels));
}

}  // namespace millrace::bnn::detail
