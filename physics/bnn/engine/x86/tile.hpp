#pragma once

#include "physics/bnn/engine/plan/layer.hpp"

namespace millrace::bnn::detail {

inline constexpr int tile_pixels = 24;
inline constexpr int max_tile_groups = 8;

/// A thread's share of a convolution: `pixels` from `first_pixel`, and `groups` of 64 channels from `first_group`.
struct Tile {
  int first_pixel;
  int pixels;
  int first_group;
  int groups;
};

using TileKernel = void (*)(const Layer& layer, const Tile& tile);

/// Each set lives in a file that is compiled for its instructions.
struct TileKernels {
  TileKernel bits;
  TileKernel bytes;
  TileKernel reals;
  TileKernel quads;
  TileKernel copies;
  TileKernel counts;
  TileKernel maxima;
  TileKernel means;
  TileKernel means_with_padding;
};

extern const TileKernels avx2_tiles;
extern const TileKernels avx512_tiles;

/// One row of StageKind::byte_words, for 1 to 4 colours. Bytes beyond the window stay, since their weights are zero.
using RowKernel = void (*)(const Layer& layer, int row);
extern const RowKernel avx2_byte_words[4];

/// The AVX2 bit kernel's counters are 16 bits wide. A longer patch would overflow them, and takes the portable kernel.
inline constexpr int max_nibble_words = 2047;

// What all tiles share. `Isa` supplies vector types of `lanes` 32-bit lanes and the few operations that the compiler's
// vectors lack.

template <class Vector, class T>
MILLRACE_BNN_INLINE Vector load_vector(const T* first) {
  Vector vector;
  __builtin_memcpy(&vector, first, sizeof vector);
  return vector;
}

template <class Vector, class T>
MILLRACE_BNN_INLINE void store_vector(T* first, const Vector& vector) {
  __builtin_memcpy(first, &vector, sizeof vector);
}

/// Where vector `v` of a block finds its weights, from the block's first strip.
template <class Isa>
MILLRACE_BNN_INLINE std::int64_t vector_offset(int v, std::int64_t strip_size) {
  return v * Isa::lanes / strip_channels * strip_size + v * Isa::lanes % strip_channels;
}

/// Within a row.
MILLRACE_BNN_INLINE void step_right(const Layer& layer, Place& place) {
  ++place.pixel;
  ++place.in_image;
  ++place.x;
  place.left += layer.stride_x;
  place.corner += layer.stride_x;
}

MILLRACE_BNN_INLINE void place_tile(const Layer& layer, const Tile& tile, Place (&places)[tile_pixels]) {
  Place place = place_of(layer, tile.first_pixel);
  for (Place& next : places) {
    next = place;
    if (place.x + 1 == layer.width.value) {
      place = place_of(layer, place.pixel + 1);
    } else {
      step_right(layer, place);
    }
  }
}

MILLRACE_BNN_INLINE void prefetch_group(const Operand& tensor, std::int64_t pixel, int group) {
  const int size = tensor.element == Element::int16 ? 2 : 4;
  const char* first = static_cast<char*>(tensor.data) + (pixel * tensor.stride + group * group_channels) * size;
  __builtin_prefetch(first);
  __builtin_prefetch(first + 64);
  if (size == 2) return;
  __builtin_prefetch(first + 128);
  __builtin_prefetch(first + 192);
}

/// Asks for the memory that the epilogue will read and write, so that it arrives while the sums are formed.
MILLRACE_BNN_INLINE void prefetch_numbers(const Epilogue& epilogue, const Place* places, int count, int group) {
  const Operand& shortcut = epilogue.shortcut;
  if (group * group_channels < shortcut.channels && shortcut.data != epilogue.stored.data) {
    for (int i = 0; i < count; ++i) {
      const std::int64_t pixel = shortcut_pixel(epilogue, places[i]);
      prefetch_group(shortcut, pixel, group);
      if (!epilogue.pool_shortcut) continue;
      prefetch_group(shortcut, pixel + 1, group);
      prefetch_group(shortcut, pixel + shortcut.width, group);
      prefetch_group(shortcut, pixel + shortcut.width + 1, group);
    }
  }
  if (epilogue.stored.data == nullptr) return;
  for (int i = 0; i < count; ++i) prefetch_group(epilogue.stored, places[i].pixel, group);
}

/// One pixel's group of channels, in registers.
template <class Isa>
class GroupOfValues {
 public:
  using Floats = typename Isa::Floats;
  static constexpr int vectors = group_channels / Isa::lanes;

  Floats values[vectors];

  MILLRACE_BNN_INLINE GroupOfValues(const Layer& layer, const Place& place, int group)
      : layer_(layer), epilogue_(layer.epilogue), place_(place), group_(group), first_(group * group_channels) {}

  MILLRACE_BNN_INLINE void finish() {
    // The usual steps come first, since the loop for all others keeps values in memory.
    if (next_is(StepKind::multiply)) apply<StepKind::multiply>();
    if (next_is(StepKind::add)) apply<StepKind::add>();
    if (!epilogue_.pool_shortcut && next_is(StepKind::add_shortcut)) add_shortcut();
    while (__builtin_expect(step_ < epilogue_.step_count, 0)) dispatch_step(take_step(), *this);
    if (epilogue_.stored.data != nullptr) store();
    if (epilogue_.bits == nullptr) return;
    const std::uint64_t bits = Isa::reached(values, epilogue_.thresholds + first_) ^ epilogue_.flips[group_];
    epilogue_.bits[std::int64_t{place_.pixel} * (layer_.padded_channels / group_channels) + group_] = bits;
  }

  template <StepKind Kind>
  MILLRACE_BNN_INLINE void apply() {
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < vectors; ++v) {
      values[v] = apply_step<Kind>(values[v], load_vector<Floats>(operands_ + v * Isa::lanes));
    }
  }

  MILLRACE_BNN_INLINE void truncate() {
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < vectors; ++v) values[v] = Isa::truncate(values[v]);
  }

  MILLRACE_BNN_INLINE void add_shortcut() {
    const Operand& shortcut = epilogue_.shortcut;
    if (first_ >= shortcut.channels) return;
    const std::int64_t index = shortcut_pixel(epilogue_, place_) * shortcut.stride + first_;
    if (shortcut.element == Element::int16) {
      add(static_cast<const std::int16_t*>(shortcut.data) + index);
    } else {
      add(static_cast<const float*>(shortcut.data) + index);
    }
  }

  static MILLRACE_BNN_INLINE Floats numbers(const float* first) { return load_vector<Floats>(first); }
  static MILLRACE_BNN_INLINE Floats numbers(const std::int16_t* first) {
    return __builtin_convertvector(Isa::widen(first), Floats);
  }

 private:
  MILLRACE_BNN_INLINE StepKind take_step() {
    operands_ = epilogue_.operands + std::int64_t{step_} * layer_.padded_channels + first_;
    return epilogue_.steps[step_++];
  }

  MILLRACE_BNN_INLINE bool next_is(StepKind kind) {
    if (step_ == epilogue_.step_count || epilogue_.steps[step_] != kind) return false;
    take_step();
    return true;
  }

  template <class T>
  MILLRACE_BNN_INLINE void add(const T* terms) {
    if (!epilogue_.pool_shortcut) {
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < vectors; ++v) values[v] += numbers(terms + v * Isa::lanes);
      return;
    }
    const std::int64_t right = epilogue_.shortcut.stride;
    const std::int64_t below = right * epilogue_.shortcut.width;
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < vectors; ++v, terms += Isa::lanes) {
      const Floats upper = apply_step<StepKind::at_least>(numbers(terms), numbers(terms + right));
      const Floats lower = apply_step<StepKind::at_least>(numbers(terms + below), numbers(terms + below + right));
      values[v] += apply_step<StepKind::at_least>(upper, lower);
    }
  }

  MILLRACE_BNN_INLINE void store() const {
    const Operand& stored = epilogue_.stored;
    const std::int64_t index = std::int64_t{place_.pixel} * stored.stride + first_;
    if (stored.element == Element::int16) {
      std::int16_t* target = static_cast<std::int16_t*>(stored.data) + index;
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < vectors; v += 2) Isa::narrow(target + v * Isa::lanes, values[v], values[v + 1]);
    } else {
      float* target = static_cast<float*>(stored.data) + index;
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < vectors; ++v) store_vector(target + v * Isa::lanes, values[v]);
    }
  }

  const Layer& layer_;
  const Epilogue& epilogue_;
  const Place& place_;
  int group_;
  int first_;
  int step_ = 0;
  const float* operands_ = nullptr;
};

using TileValues = float[tile_pixels][group_channels];

template <class Isa>
void finish_tile(const Layer& __restrict layer, const Place* places, int pixels, int group, const TileValues& values) {
  for (int row = 0; row < pixels; ++row) {
    GroupOfValues<Isa> pixel(layer, places[row], group);
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < pixel.vectors; ++v) {
      pixel.values[v] = load_vector<typename Isa::Floats>(values[row] + v * Isa::lanes);
    }
    pixel.finish();
  }
}

}  // namespace millrace::bnn::detail
