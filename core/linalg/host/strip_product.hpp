#pragma once

#include <algorithm>
#include <cstddef>

#include "core/exec/detail/pack.hpp"

// S' S for a matrix S of few rows that is repacked into strips, each one Pack wide and contiguous. Both factors of a
// tile of the product are read from these strips, and the tile stays in registers until all rows are through.

namespace millrace::detail {

template <class Real, int MostRows>
struct StripProduct {
  static constexpr int width = pack_width<Real>;
  static constexpr int tile_packs = 3;
  static constexpr int tile_columns = tile_packs * width;
  static constexpr int tile_rows = std::min(width, pack_bytes == 64 ? 8 : 4);  // AVX-512 has 32 registers, the rest 16.
  static constexpr int most_rows = MostRows;
  /// The extra Pack keeps strips from sharing cache sets.
  static constexpr std::ptrdiff_t strip_size = (MostRows + 1) * width;

  static int whole_tiles(int columns) { return (columns + tile_columns - 1) / tile_columns * tile_columns; }
  static std::size_t bytes(int columns) { return sizeof(Real) * (columns / width) * strip_size; }

  /// Row 0 of a column; the next row is `width` further on.
  Real* column_at(int column) const { return strips + column / width * strip_size + column % width; }

  /// Adds `sign` times the tile that starts at (row, column) to the same place in a row-major matrix.
  void add_tile(int row, int column, double sign, double* matrix, std::ptrdiff_t stride) const {
    double* target = matrix + row * stride + column;
    for (int r = 0; r < tile_rows; ++r) {
      for (int c = 0; c < tile_columns; c += 8) __builtin_prefetch(target + r * stride + c, 1, 2);
    }
    alignas(pack_bytes) Real tile[tile_rows * tile_columns];
    multiply(column_at(row), column_at(column), rows, tile);
    for (int r = 0; r < tile_rows; ++r) {
      for (int c = 0; c < tile_columns; c += pack_width<double>) {
        const Real* part = tile + r * tile_columns + c;
        const Pack<double> widened = make_pack<double>([&](int lane) { return part[lane]; });
        store_pack(target + r * stride + c, load_pack(target + r * stride + c) + sign * widened);
      }
    }
  }

  [[gnu::noinline]] static void multiply(const Real* left, const Real* right, int count, Real* tile) {
    Pack<Real> sums[tile_rows][tile_packs] = {};
    for (int k = 0; k < count; ++k, left += width, right += width) {
      Pack<Real> factors[tile_packs];
#pragma GCC unroll 3
      for (int pack = 0; pack < tile_packs; ++pack) factors[pack] = load_pack(right + pack * strip_size);
#pragma GCC unroll 8
      for (int r = 0; r < tile_rows; ++r) {
#pragma GCC unroll 3
        for (int pack = 0; pack < tile_packs; ++pack) sums[r][pack] += left[r] * factors[pack];
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < tile_rows; ++r) {
#pragma GCC unroll 3
      for (int pack = 0; pack < tile_packs; ++pack) store_pack(tile + r * tile_columns + pack * width, sums[r][pack]);
    }
  }

  Real* strips;
  int rows;
};

}  // namespace millrace::detail
