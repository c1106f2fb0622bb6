#pragma once

// The bit convolution for processors with vector popcount and ternary logic. A lane is 32 bits of one channel's
// weights. The two halves of a word go through a carry-save adder, whose XORs also compare input and weights, so a word
// costs five instructions where XOR, popcount and add take six.

#include "physics/bnn/engine/x86/vector_epilogue.hpp"

namespace millrace::bnn::detail {

/// The words of a patch that are gathered at a time.
inline constexpr int carry_save_chunk = 36;

/// Adds the differing bits of two pixels and a group of channels to `differing`.
template <class Isa>
MILLRACE_BNN_INLINE void add_differing_bits(const std::uint64_t* patches, int words, const int* weights,
                                            std::int64_t strip_size, int* differing) {
  using Ints = typename Isa::Ints;
  static_assert(Isa::lanes == strip_channels);
  constexpr int vectors = group_channels / Isa::lanes;
  constexpr int odd = 0x96;
  // Of the sum before, between and after the two halves: the first half's bit if the halves agree, else the sum before.
  constexpr int carry = 0x74;
  Ints ones[2][vectors] = {};
  Ints twos[2][vectors] = {};
  for (int word = 0; word < words; ++word, weights += 2 * strip_channels) {
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < 2; ++row) {
      const auto* halves = reinterpret_cast<const char*>(patches + row * carry_save_chunk + word);
      const Ints low = Ints{} + load_vector<int>(halves);
      const Ints high = Ints{} + load_vector<int>(halves + 4);
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const int* strip = weights + v * strip_size;
        const Ints between = Isa::template ternary<odd>(ones[row][v], low, load_vector<Ints>(strip));
        const Ints after = Isa::template ternary<odd>(between, high, load_vector<Ints>(strip + strip_channels));
        twos[row][v] += Isa::count_ones(Isa::template ternary<carry>(ones[row][v], between, after));
        ones[row][v] = after;
      }
    }
  }
  MILLRACE_BNN_UNROLL
  for (int row = 0; row < 2; ++row) {
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < vectors; ++v) {
      int* target = differing + row * group_channels + v * Isa::lanes;
      store_vector(target, load_vector<Ints>(target) + 2 * twos[row][v] + Isa::count_ones(ones[row][v]));
    }
  }
}

template <class Isa>
void carry_save_tile(const Layer& layer, const Tile& tile) {
  using Ints = typename Isa::Ints;
  Place places[tile_pixels];
  place_tile(layer, tile, places);
  const int rows = round_up(tile.pixels, 2);
  const std::int64_t strip_size = std::int64_t{2} * layer.words * strip_channels;
  alignas(64) int differing[max_tile_groups][tile_pixels * group_channels];
  __builtin_memset(differing, 0, tile.groups * sizeof differing[0]);
  for (int begin = 0; begin < layer.words; begin += carry_save_chunk) {
    const int words = lesser(carry_save_chunk, layer.words - begin);
    std::uint64_t patches[tile_pixels * carry_save_chunk];
    for (int row = 0; row < rows; ++row) {
      for (int word = 0; word < words; ++word) {
        patches[row * carry_save_chunk + word] = patch_word(layer, places[row], layer.taps[begin + word]);
      }
    }
    for (int g = 0; g < tile.groups; ++g) {
      const int group = tile.first_group + g;
      const int* weights = static_cast<const int*>(layer.weights) +
                           group * (group_channels / strip_channels) * strip_size + 2 * begin * strip_channels;
      for (int row = 0; row < rows; row += 2) {
        if (begin + words == layer.words) {
          prefetch_numbers(layer.epilogue, places[row], group);
          prefetch_numbers(layer.epilogue, places[row + 1], group);
        }
        add_differing_bits<Isa>(patches + row * carry_save_chunk, words, weights, strip_size,
                                differing[g] + row * group_channels);
      }
    }
  }
  for (int g = 0; g < tile.groups; ++g) {
    const int group = tile.first_group + g;
    for (int row = 0; row < tile.pixels; ++row) {
      const int* offsets = layer.bit_offsets + offset_row(layer, places[row]) + group * group_channels;
      GroupOfValues<Isa> pixel(layer, places[row], group);
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < pixel.vectors; ++v) {
        const Ints count = load_vector<Ints>(differing[g] + row * group_channels + v * Isa::lanes);
        const Ints sum = load_vector<Ints>(offsets + v * Isa::lanes) - 2 * count;
        pixel.values[v] = __builtin_convertvector(sum, typename Isa::Floats);
      }
      pixel.finish();
    }
  }
}

}  // namespace millrace::bnn::detail
