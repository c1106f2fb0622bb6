#include "physics/bnn/engine/x86/launch.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/exec/host/tasks.hpp"

namespace millrace::bnn::detail {
namespace {

/// Makes the weights (group, nibble, 64 bytes), in the order in which avx2_bits.cpp reads nibbles and channels.
void spread_nibbles(PackedWeights& weights) {
  const std::size_t nibbles = std::size_t{16} * weights.words;
  std::vector<std::uint64_t> spread(nibbles * weights.padded_channels / 8);
  auto* bytes = reinterpret_cast<std::uint8_t*>(spread.data());
  for (int word = 0; word < weights.words; ++word) {
    for (int channel = 0; channel < weights.padded_channels; ++channel) {
      const std::uint64_t bits = weights.packed[weights.index(word, channel)];
      const int position = (channel & 32) + channel % 16 * 2 + channel % 32 / 16;
      std::uint8_t* target = bytes + (channel / group_channels * nibbles + 16 * word) * group_channels + position;
      for (int slot = 0; slot < 16; ++slot) target[slot * group_channels] = bits >> (slot % 4 * 16 + slot / 4 * 4) & 15;
    }
  }
  weights.packed = std::move(spread);
}

/// Moves into the offsets what that kernel leaves out: the weights' odd nibbles, and taps outside the image.
void complete_offsets(PackedWeights& weights) {
  const int channels = weights.padded_channels;
  std::vector<int> odd_nibbles(channels), ones(channels);
  for (int word = 0; word < weights.words; ++word) {
    for (int channel = 0; channel < channels; ++channel) {
      const std::uint64_t bits = weights.packed[weights.index(word, channel)];
      odd_nibbles[channel] = std::popcount((bits ^ bits >> 1 ^ bits >> 2 ^ bits >> 3) & 0x1111111111111111);
      ones[channel] = std::popcount(bits);
    }
    int* offset = weights.bit_offsets.data();
    for (const Zone& zone : weights.zones) {
      const bool within = zone.reach.holds(weights.taps[word].dy, weights.taps[word].dx);
      for (const int differing : within ? odd_nibbles : ones) *offset++ -= 2 * differing;
    }
  }
}

void arrange_for_avx2(Stage& stage) {
  if (stage.kind != StageKind::bit_convolution) return split_words(stage);
  PackedWeights& weights = stage.weights;
  if (weights.words > max_nibble_words) return;
  complete_offsets(weights);
  spread_nibbles(weights);
  for (std::size_t i = 0; stage.whole && i < weights.bit_offsets.size(); i += 2) {
    const std::uint32_t low = weights.bit_offsets[i], high = weights.bit_offsets[i + 1];
    weights.paired_offsets.push_back((low & 0xFFFF) | high << 16);
  }
}

void avx2_bits(const char* label, Stream& stream, const Layer& layer) {
  if (layer.words > max_nibble_words) return portable_kernels().bits(label, stream, layer);
  run_tiles(label, stream, layer, avx2_tiles.bits);
}

void sort_byte_words(const char* label, Stream& stream, const Layer& layer) {
  const RowKernel kernel = avx2_byte_words[layer.input.channels - 1];
  parallel_for(label, stream, layer.pixels / layer.width.value,
               [&](std::int64_t row) { kernel(layer, static_cast<int>(row)); });
}

}  // namespace

void run_tiles(const char* label, Stream& stream, const Layer& layer, TileKernel kernel) {
  // Groups of one tile share the gathering of its patches, so they are split only until all threads have work.
  const std::int64_t wanted_tasks = std::int64_t{8} * thread_count();
  const std::int64_t rows = divide_up(layer.pixels, tile_pixels);
  const int groups = layer.padded_channels / group_channels;
  int tile_groups = std::min(groups, max_tile_groups);
  while (tile_groups > 1 && rows * divide_up(groups, tile_groups) < wanted_tasks) tile_groups /= 2;
  const std::int64_t tiles = rows * divide_up(groups, tile_groups);
  const std::int64_t tasks = std::min(tiles, 4 * wanted_tasks);
  internal::for_each_task(label, stream, static_cast<int>(tasks), [&](int task, int) {
    for (std::int64_t tile = tiles * task / tasks; tile < tiles * (task + 1) / tasks; ++tile) {
      const int pixel = static_cast<int>(tile % rows) * tile_pixels;
      const int group = static_cast<int>(tile / rows) * tile_groups;
      kernel(layer, {pixel, std::min(tile_pixels, layer.pixels - pixel), group, std::min(tile_groups, groups - group)});
    }
  });
}

void move_tiles(const char* label, Stream& stream, const Layer& layer, StageKind kind, const TileKernels& tiles) {
  const auto in_groups = [](const Operand& tensor) {
    return tensor.element != Element::bit && tensor.channels % group_channels == 0;
  };
  TileKernel kernel = nullptr;
  if (in_groups(layer.input) && in_groups(layer.epilogue.shortcut) && layer.channels == layer.input.channels) {
    if (kind == StageKind::copy) kernel = tiles.copies;
    if (kind == StageKind::count && layer.words <= few_thresholds) kernel = tiles.counts;
    if (kind == StageKind::max_pool) kernel = tiles.maxima;
    if (kind == StageKind::average_pool) kernel = tiles.means;
    if (kind == StageKind::average_pool_with_padding) kernel = tiles.means_with_padding;
  }
  if (kernel == nullptr) return move_numbers(label, stream, layer, kind);
  run_tiles(label, stream, layer, kernel);
}

void split_words(Stage& stage) {
  std::vector<std::uint64_t>& words = stage.weights.packed;
  for (std::size_t first = 0; first < words.size(); first += strip_channels) {
    std::uint32_t halves[2][strip_channels];
    for (int i = 0; i < strip_channels; ++i) {
      halves[0][i] = static_cast<std::uint32_t>(words[first + i]);
      halves[1][i] = static_cast<std::uint32_t>(words[first + i] >> 32);
    }
    std::memcpy(&words[first], halves, sizeof halves);
  }
}

Kernels avx2_kernels() {
  Kernels kernels = kernels_of_tiles<avx2_tiles>();
  kernels.arrange = arrange_for_avx2;
  kernels.bits = avx2_bits;
  kernels.byte_words = sort_byte_words;
  return kernels;
}

Kernels avx512_kernels() {
  Kernels kernels = kernels_of_tiles<avx512_tiles>();
  kernels.byte_words = sort_byte_words;
  return kernels;
}

}  // namespace millrace::bnn::detail
