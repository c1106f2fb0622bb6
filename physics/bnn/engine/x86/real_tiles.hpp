#pragma once

// Convolutions of bytes and of floats. Both hold 6 pixels by `Isa::block` vectors of channels in registers.

#include "physics/bnn/engine/x86/vector_epilogue.hpp"

namespace millrace::bnn::detail {

inline constexpr int block_rows = 6;

/// Where vector `v` of a block finds its weights, from the block's first strip.
template <class Isa>
MILLRACE_BNN_INLINE std::int64_t vector_offset(int v, std::int64_t strip_size) {
  return v * Isa::lanes / strip_channels * strip_size + v * Isa::lanes % strip_channels;
}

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
      for (int i = 0; i < block_rows; ++i) prefetch_numbers(layer.epilogue, places[row + i], group);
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

/// Copies inputs `begin` to `begin + count` of a patch.
template <class Isa>
void gather_reals(const Layer& layer, const Place& place, int begin, int count, float* target) {
  const Operand& input = layer.input;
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
}

template <class Isa>
MILLRACE_BNN_INLINE void add_real_products(const float* inputs, int count, const float* weights,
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
      const Floats input = inputs[row * real_chunk + k] - Floats{};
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
  for (int group = tile.first_group; group < tile.first_group + tile.groups; ++group) {
    const int first = group * group_channels;
    alignas(64) TileValues values = {};
    for (int begin = 0; begin < layer.words; begin += real_chunk) {
      const int count = lesser(real_chunk, layer.words - begin);
      if (group == tile.first_group || layer.words > real_chunk) {
        for (int row = 0; row < rows; ++row)
          gather_reals<Isa>(layer, places[row], begin, count, inputs + row * real_chunk);
      }
      for (int c = 0; c < lesser(group_channels, layer.channels - first); c += Isa::block * Isa::lanes) {
        const float* weights = static_cast<const float*>(layer.weights) + (first + c) / strip_channels * strip_size +
                               begin * strip_channels;
        for (int row = 0; row < rows; row += block_rows) {
          if (begin + c == 0) {
            for (int i = 0; i < block_rows; ++i) prefetch_numbers(layer.epilogue, places[row + i], group);
          }
          add_real_products<Isa>(inputs + row * real_chunk, count, weights, strip_size, &values[row][c]);
        }
      }
    }
    finish_tile<Isa>(layer, places, tile.pixels, group, values);
  }
}

}  // namespace millrace::bnn::detail
