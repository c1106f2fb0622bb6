#pragma once

#include "physics/bnn/engine/x86/number_tiles.hpp"
#include "physics/bnn/engine/x86/quad_tile.hpp"

// Convolutions of bytes and of floats. Both hold 6 pixels by `Isa::block` vectors of channels in registers.

namespace millrace::bnn::detail {

inline constexpr int block_rows = 6;

/// Adds one plane's products for `places` to `values`. A 32-bit lane holds two 16-bit sums of its channel.
template <class Isa>
MILLRACE_BNN_INLINE void add_byte_plane(const Layer& layer, const Place* places, int plane, int first, float* values) {
  using Ints = typename Isa::Ints;
  using Floats = typename Isa::Floats;
  const std::int64_t plane_size = std::int64_t{2} * layer.words * strip_channels;
  const std::int64_t strip_size = layer.planes * plane_size;
  const auto* weights =
      static_cast<const int*>(layer.weights) + first / strip_channels * strip_size + plane * plane_size;
  const std::uint64_t* patches[block_rows];
  typename Isa::Shorts sums[block_rows][Isa::block];
  MILLRACE_BNN_UNROLL
  for (int row = 0; row < block_rows; ++row) {
    patches[row] = static_cast<const std::uint64_t*>(layer.input.data) + places[row].corner * layer.pixel_words + plane;
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < Isa::block; ++v) sums[row][v] = typename Isa::Shorts{};
  }
  for (int half = 0; half < 2 * layer.words; ++half, weights += strip_channels) {
    const std::int64_t offset = 8 * layer.taps[half >> 1].offset + 4 * (half & 1);
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < block_rows; ++row) {
      const Ints bytes = Ints{} + load_vector<int>(reinterpret_cast<const char*>(patches[row]) + offset);
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < Isa::block; ++v) {
        sums[row][v] += Isa::multiply_bytes(bytes, load_vector<Ints>(weights + vector_offset<Isa>(v, strip_size)));
      }
    }
  }
  const Floats scale = layer.plane_scales[plane] - Floats{};
  MILLRACE_BNN_UNROLL
  for (int row = 0; row < block_rows; ++row) {
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < Isa::block; ++v) {
      float* target = values + row * group_channels + v * Isa::lanes;
      const Floats sum = __builtin_convertvector(Isa::add_pairs(sums[row][v]), Floats);
      store_vector(target, Isa::multiply_add(scale, sum, load_vector<Floats>(target)));
    }
  }
}

template <class Isa>
void byte_tile(const Layer& layer, const Tile& tile) {
  Place places[tile_pixels];
  place_tile(layer, tile, places);
  for (int group = tile.first_group; group < tile.first_group + tile.groups; ++group) {
    const int first = group * group_channels;
    alignas(64) TileValues values;
    for (int row = 0; row < tile_pixels; ++row) {
      __builtin_memcpy(values[row], layer.byte_offsets + offset_row(layer, places[row]) + first, sizeof values[row]);
    }
    for (int row = 0; row < tile.pixels; row += block_rows) {
      prefetch_numbers(layer.epilogue, places + row, block_rows, group);
      for (int c = 0; c < lesser(group_channels, layer.channels - first); c += Isa::block * Isa::lanes) {
        for (int plane = 0; plane < layer.planes; ++plane) {
          add_byte_plane<Isa>(layer, places + row, plane, first + c, &values[row][c]);
        }
      }
    }
    finish_tile<Isa>(layer, places, tile.pixels, group, values);
  }
}

/// The inputs of a patch that are gathered at a time. With their weights they stay in the first-level cache.
inline constexpr int real_chunk = 160;

/// Returns inputs `begin` to `begin + count` of a patch, which it copies to `buffer` unless they are of one pixel.
template <class Isa>
const float* gather_reals(const Layer& layer, const Place& place, int begin, int count, float* buffer) {
  const Operand& input = layer.input;
  if (layer.words == input.channels && inside(input, place.top, place.left)) {
    return static_cast<const float*>(input.data) + place.corner * input.stride + begin;
  }
  float* target = buffer;
  const bool whole_rows =
      input.stride == input.channels && place.left >= 0 && place.left + layer.window_width <= input.width;
  // Runs are contiguous in memory: a row of the window, or else one pixel.
  const int run_taps = whole_rows ? layer.window_width : 1;
  const int run = run_taps * input.channels;
  int skip = begin % run;
  int dy = begin / run * run_taps / layer.window_width;
  int dx = begin / run * run_taps % layer.window_width;
  while (count > 0) {
    const int length = lesser(run - skip, count);
    if (inside(input, place.top + dy, place.left + dx)) {
      const std::int64_t pixel = place.corner + std::int64_t{dy} * input.width + dx;
      __builtin_memcpy(target, static_cast<const float*>(input.data) + pixel * input.stride + skip, 4 * length);
    } else {
      for (int i = 0; i < length; ++i) target[i] = layer.pad_value;
    }
    target += length;
    count -= length;
    skip = 0;
    dx += run_taps;
    if (dx == layer.window_width) {
      dx = 0;
      ++dy;
    }
  }
  return buffer;
}

template <class Isa>
MILLRACE_BNN_INLINE void add_real_products(const float* const* patches, int count, const float* weights,
                                           std::int64_t strip_size, float* values) {
  using Floats = typename Isa::Floats;
  Floats sums[block_rows][Isa::block];
  MILLRACE_BNN_UNROLL
  for (int row = 0; row < block_rows; ++row) {
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < Isa::block; ++v)
      sums[row][v] = load_vector<Floats>(values + row * group_channels + v * Isa::lanes);
  }
  for (int k = 0; k < count; ++k, weights += strip_channels) {
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < block_rows; ++row) {
      const Floats input = patches[row][k] - Floats{};
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < Isa::block; ++v) {
        const Floats weight = load_vector<Floats>(weights + vector_offset<Isa>(v, strip_size));
        sums[row][v] = Isa::multiply_add(input, weight, sums[row][v]);
      }
    }
  }
  MILLRACE_BNN_UNROLL
  for (int row = 0; row < block_rows; ++row) {
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < Isa::block; ++v) store_vector(values + row * group_channels + v * Isa::lanes, sums[row][v]);
  }
}

template <class Isa>
void real_tile(const Layer& layer, const Tile& tile) {
  Place places[tile_pixels];
  place_tile(layer, tile, places);
  const int rows = round_up(tile.pixels, block_rows);
  const std::int64_t strip_size = std::int64_t{layer.words} * strip_channels;
  alignas(64) float inputs[tile_pixels * real_chunk];
  const float* patches[tile_pixels];
  for (int group = tile.first_group; group < tile.first_group + tile.groups; ++group) {
    const int first = group * group_channels;
    alignas(64) TileValues values = {};
    for (int begin = 0; begin < layer.words; begin += real_chunk) {
      const int count = lesser(real_chunk, layer.words - begin);
      if (group == tile.first_group || layer.words > real_chunk) {
        for (int row = 0; row < rows; ++row) {
          patches[row] = gather_reals<Isa>(layer, places[row], begin, count, inputs + row * real_chunk);
        }
      }
      for (int c = 0; c < lesser(group_channels, layer.channels - first); c += Isa::block * Isa::lanes) {
        const float* weights = static_cast<const float*>(layer.weights) + (first + c) / strip_channels * strip_size +
                               begin * strip_channels;
        for (int row = 0; row < rows; row += block_rows) {
          if (begin + c == 0) prefetch_numbers(layer.epilogue, places + row, block_rows, group);
          add_real_products<Isa>(patches + row, count, weights, strip_size, &values[row][c]);
        }
      }
    }
    finish_tile<Isa>(layer, places, tile.pixels, group, values);
  }
}

// The bit convolution for processors with vector popcount and ternary logic. A lane is 32 bits of one channel's
// weights. The two halves of a word go through a carry-save adder, whose XORs also compare input and weights, so a word
// costs five instructions where XOR, popcount and add take six.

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
        if (begin + words == layer.words) prefetch_numbers(layer.epilogue, places + row, 2, group);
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

template <class Isa>
constexpr TileKernels tiles_of(TileKernel bits) {
  return {bits,
          byte_tile<Isa>,
          real_tile<Isa>,
          quad_tile<Isa>,
          number_tile<Isa, Move::copy>,
          number_tile<Isa, Move::count>,
          number_tile<Isa, Move::maximum>,
          number_tile<Isa, Move::mean>,
          number_tile<Isa, Move::mean_with_padding>};
}

}  // namespace millrace::bnn::detail
