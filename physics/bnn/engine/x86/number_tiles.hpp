#pragma once

// The stages without weights, for tensors that consist of whole groups of numbers.

#include "physics/bnn/engine/x86/tile.hpp"

namespace millrace::bnn::detail {

enum class Move : std::uint8_t { copy, count, maximum, mean, mean_with_padding };

template <class Isa, Move Kind, class T>
MILLRACE_BNN_INLINE void pool_group(const Layer& layer, const Place& place, const T* input, GroupOfValues<Isa>& pixel) {
  using Floats = typename Isa::Floats;
  const Reach reach = reach_of(layer, place);
  MILLRACE_BNN_UNROLL
  for (Floats& value : pixel.values) value = Floats{} + (Kind == Move::maximum ? -__builtin_inff() : 0.0F);
  for (int dy = reach.top; dy < reach.bottom; ++dy) {
    const T* tap = input + (place.corner + std::int64_t{dy} * layer.input.width + reach.left) * layer.input.stride;
    for (int dx = reach.left; dx < reach.right; ++dx, tap += layer.input.stride) {
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < pixel.vectors; ++v) {
        const Floats next = pixel.numbers(tap + v * Isa::lanes);
        pixel.values[v] =
            Kind == Move::maximum ? apply_step<StepKind::at_least>(pixel.values[v], next) : pixel.values[v] + next;
      }
    }
  }
  if (Kind == Move::maximum) return;
  const int taps = Kind == Move::mean ? reach.taps() : layer.window_height * layer.window_width;
  MILLRACE_BNN_UNROLL
  for (Floats& value : pixel.values) value /= static_cast<float>(taps);
}

template <class Isa, Move Kind, class T>
void move_groups(const Layer& __restrict layer, const Tile& tile) {
  using Floats = typename Isa::Floats;
  Place places[tile_pixels];
  place_tile(layer, tile, places);
  for (int row = 0; row < tile.pixels; ++row) {
    for (int group = tile.first_group; group < tile.first_group + tile.groups; ++group) {
      const T* input = static_cast<const T*>(layer.input.data) + group * group_channels;
      GroupOfValues<Isa> pixel(layer, places[row], group);
      if constexpr (Kind == Move::copy || Kind == Move::count) {
        input += std::int64_t{places[row].pixel} * layer.input.stride;
        MILLRACE_BNN_UNROLL
        for (int v = 0; v < pixel.vectors; ++v)
          pixel.values[v] = Kind == Move::copy ? pixel.numbers(input + v * Isa::lanes) : Floats{};
      } else {
        pool_group<Isa, Kind>(layer, places[row], input, pixel);
      }
      for (int level = 0; Kind == Move::count && level < layer.words; ++level) {
        const float* thresholds = static_cast<const float*>(layer.weights) +
                                  std::int64_t{level} * layer.padded_channels + group * group_channels;
        MILLRACE_BNN_UNROLL
        for (int v = 0; v < pixel.vectors; ++v) {
          const auto reached = pixel.numbers(input + v * Isa::lanes) >= pixel.numbers(thresholds + v * Isa::lanes);
          pixel.values[v] += reached ? Floats{} + 1 : Floats{};
        }
      }
      pixel.finish();
    }
  }
}

template <class Isa, Move Kind>
void number_tile(const Layer& layer, const Tile& tile) {
  (layer.input.element == Element::int16 ? move_groups<Isa, Kind, std::int16_t> : move_groups<Isa, Kind, float>)(layer,
                                                                                                                 tile);
}

}  // namespace millrace::bnn::detail
