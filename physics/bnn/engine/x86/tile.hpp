#pragma once

#include "physics/bnn/engine/detail/layer.hpp"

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
};

extern const TileKernels avx2_tiles;
extern const TileKernels avx512_tiles;

/// One row of StageKind::byte_words, for 1 to 4 colours. Bytes beyond the window stay, since their weights are zero.
using RowKernel = void (*)(const Layer& layer, int row);
extern const RowKernel avx2_byte_words[4];

/// The AVX2 kernel adds this many table entries before it separates their halves.
inline constexpr int nibble_run = 6;
/// It takes this many words of a patch at a time, and its weights are padded to a multiple of half as many.
inline constexpr int nibble_chunk_words = 6;
/// Its sums are 16 bits wide.
inline constexpr int max_nibble_words = 2047;

}  // namespace millrace::bnn::detail
