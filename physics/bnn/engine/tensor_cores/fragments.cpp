#include "physics/bnn/engine/tensor_cores/fragments.hpp"

#include <bit>
#include <utility>

namespace millrace::bnn::detail {

void arrange_for_tensor_cores(Stage& stage) {
  if (stage.kind == StageKind::real_convolution) return;
  PackedWeights& weights = stage.weights;
  const std::size_t steps = divide_up(weights.words, step_words);
  std::vector<std::uint64_t> fragments(steps * step_words * weights.planes * weights.padded_channels);
  for (int channel = 0; channel < weights.padded_channels; ++channel) {
    const std::size_t group = channel / group_channels;
    const int product = channel % strip_channels / 2;
    const int column = channel % group_channels / strip_channels * 2 + channel % 2;
    int ones = 0;
    for (int plane = 0; plane < weights.planes; ++plane) {
      for (int word = 0; word < weights.words; ++word) {
        const std::uint64_t bits = weights.packed[weights.index(plane * weights.words + word, channel)];
        const std::size_t step = (group * weights.planes + plane) * steps + word / step_words;
        const int lane = 4 * column + word % step_words;
        fragments[2 * (step * step_pairs + product / 2 * 32 + lane) + product % 2] = bits;
        ones += std::popcount(bits);
      }
    }
    for (std::size_t i = channel; i < weights.bit_offsets.size(); i += weights.padded_channels) {
      weights.bit_offsets[i] -= 2 * ones;
    }
  }
  weights.packed = std::move(fragments);
}

void arrange_for_byte_products(Stage& stage) {
  arrange_for_tensor_cores(stage);
  if (stage.kind != StageKind::bit_convolution || !suits_byte_products(stage.weights.words)) return;
  constexpr std::uint64_t lowest_bits = 0x0101010101010101;
  for (std::uint64_t& word : stage.weights.packed) {
    const std::uint64_t bits = std::exchange(word, 0);
    for (int i = 0; i < 8; ++i) word |= (bits >> i & lowest_bits) << (7 - i);
  }
}

}  // namespace millrace::bnn::detail
