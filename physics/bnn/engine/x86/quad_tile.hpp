#pragma once

// The convolution of plan/quads.hpp. A tile is 6 quads, which it holds in registers for one point at a time.

#include "physics/bnn/engine/plan/quads.hpp"
#include "physics/bnn/engine/x86/tile.hpp"

namespace millrace::bnn::detail {

inline constexpr int tile_quads = tile_pixels / quad_pixels;

template <class Isa>
struct VectorFma {
  using Floats = typename Isa::Floats;
  MILLRACE_BNN_INLINE Floats operator()(float a, Floats b, Floats c) const {
    return Isa::multiply_add(a - Floats{}, b, c);
  }
};

/// (point, row of the window, quad, number), with room for the last vector. Each overwrites the tail of the one before.
template <class Isa>
using QuadInputs = float[quad_points][max_quad_rows * tile_quads * pair_numbers + Isa::lanes];

template <class Isa>
void gather_quads(const Layer& __restrict layer, const Place* places, QuadInputs<Isa>& inputs) {
  using Floats = typename Isa::Floats;
  constexpr int span = (quad_points - 1) * pair_numbers + Isa::lanes;
  const Operand& input = layer.input;
  const int row_numbers = input.width * quad_colours;
  for (int dy = 0; dy < layer.window_height; ++dy) {
    for (int quad = 0; quad < tile_quads; ++quad) {
      const Place& place = places[quad * quad_pixels];
      const float* source = static_cast<const float*>(input.data) + place.corner * quad_colours + dy * row_numbers;
      const int begin = place.left * quad_colours;
      const bool in_row = inside(input, place.top + dy, 0);
      float padded[span];
      if (!in_row || begin < 0 || begin + span > row_numbers) {
        for (float& number : padded) number = layer.pad_value;
        for (int i = greater(0, -begin); i < (in_row ? lesser(span, row_numbers - begin) : 0); ++i)
          padded[i] = source[i];
        source = padded;
      }
      Floats pairs[quad_points], at[quad_points];
      MILLRACE_BNN_UNROLL
      for (int j = 0; j < quad_points; ++j) pairs[j] = load_vector<Floats>(source + j * pair_numbers);
      inputs_at_points(pairs, at, VectorFma<Isa>{});
      MILLRACE_BNN_UNROLL
      for (int j = 0; j < quad_points; ++j) store_vector(inputs[j] + (dy * tile_quads + quad) * pair_numbers, at[j]);
    }
  }
}

template <class Isa>
using PointSums = typename Isa::Floats[tile_quads][Isa::block];

/// Takes the first `Numbers` of each pair.
template <class Isa, int Numbers>
MILLRACE_BNN_INLINE void multiply_at_point(const float* inputs, int rows, const float* weights, std::int64_t strip_size,
                                           PointSums<Isa>& target) {
  using Floats = typename Isa::Floats;
  PointSums<Isa> sums = {};
  for (int dy = 0; dy < rows; ++dy, inputs += tile_quads * pair_numbers, weights += pair_numbers * strip_channels) {
    // Unrolled, it spills a sum.
#pragma GCC unroll 1
    for (int k = 0; k < Numbers; ++k) {
      MILLRACE_BNN_UNROLL
      for (int quad = 0; quad < tile_quads; ++quad) {
        const Floats input = inputs[quad * pair_numbers + k] - Floats{};
        MILLRACE_BNN_UNROLL
        for (int v = 0; v < Isa::block; ++v) {
          const Floats weight = load_vector<Floats>(weights + k * strip_channels + vector_offset<Isa>(v, strip_size));
          sums[quad][v] = Isa::multiply_add(input, weight, sums[quad][v]);
        }
      }
    }
  }
  MILLRACE_BNN_UNROLL
  for (int quad = 0; quad < tile_quads; ++quad) {
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < Isa::block; ++v) target[quad][v] = sums[quad][v];
  }
}

template <class Isa>
void quad_tile(const Layer& layer, const Tile& tile) {
  using Floats = typename Isa::Floats;
  constexpr int last = quad_points - 1;
  Place places[tile_pixels];
  place_tile(layer, tile, places);
  alignas(64) QuadInputs<Isa> inputs;
  gather_quads<Isa>(layer, places, inputs);
  const std::int64_t point_size = std::int64_t{layer.words} * strip_channels;
  const std::int64_t strip_size = quad_points * point_size;
  for (int group = tile.first_group; group < tile.first_group + tile.groups; ++group) {
    alignas(64) TileValues values;
    for (int c = 0; c < group_channels; c += Isa::block * Isa::lanes) {
      const float* weights =
          static_cast<const float*>(layer.weights) + (group * group_channels + c) / strip_channels * strip_size;
      PointSums<Isa> sums[quad_points];
      for (int point = 0; point < last; ++point, weights += point_size) {
        if (c == 0) prefetch_numbers(layer.epilogue, places + point * quad_pixels, quad_pixels, group);
        multiply_at_point<Isa, pair_numbers>(inputs[point], layer.window_height, weights, strip_size, sums[point]);
      }
      multiply_at_point<Isa, quad_colours>(inputs[last], layer.window_height, weights, strip_size, sums[last]);
      for (int i = 0; i < tile_quads * Isa::block; ++i) {
        const int quad = i / Isa::block, v = i % Isa::block;
        Floats at[quad_points], outputs[quad_pixels];
        MILLRACE_BNN_UNROLL
        for (int point = 0; point < quad_points; ++point) at[point] = sums[point][quad][v];
        outputs_of_points(at, outputs, VectorFma<Isa>{});
        MILLRACE_BNN_UNROLL
        for (int j = 0; j < quad_pixels; ++j)
          store_vector(&values[quad * quad_pixels + j][c + v * Isa::lanes], outputs[j]);
      }
    }
    finish_tile<Isa>(layer, places, tile.pixels, group, values);
  }
}

}  // namespace millrace::bnn::detail
