#pragma once

#include <cstddef>

#include "core/exec/detail/pack.hpp"

namespace millrace::detail {

/// C = A B for Legendre-sized matrices, straight from where they lie: at these sizes BLAS spends much of its time
/// repacking them. A row of B and C is an even number of Packs.
template <class Real>
struct PackedProduct {
  const Real* a;
  std::ptrdiff_t a_row_stride;
  std::ptrdiff_t a_inner_stride;
  const Real* b;
  std::ptrdiff_t b_stride;
  Real* c;
  std::ptrdiff_t c_stride;
  int rows;
  int columns;
  int inner;

  static constexpr std::ptrdiff_t width = pack_width<Real>;
  static constexpr int tile_columns = 2 * width;
  static constexpr int tile_rows = pack_bytes == 64 ? 8 : 6;  // What the registers hold: AVX-512 has 32, the rest 16.

  /// For when the rows of C lie far apart: each is written from start to end.
  void by_rows() const {
    for (int row = 0; row < rows; row += tile_rows) {
      for (int column = 0; column < columns; column += tile_columns) tile<tile_rows, false>(row, column);
    }
  }

  /// For when the rows of B lie far apart: each panel is fetched once, while the one before it is in use.
  void by_columns() const {
    for (int column = 0; column < columns; column += tile_columns) {
      if (rows > 0) tile<tile_rows, true>(0, column);
      for (int row = tile_rows; row < rows; row += tile_rows) tile<tile_rows, false>(row, column);
    }
  }

  template <int Rows, bool FetchB>
  void tile(int row, int column) const {
    if constexpr (Rows > 1) {
      if (rows - row < Rows) return tile<Rows - 1, FetchB>(row, column);
    }
    const Real* a_now = a + row * a_row_stride;
    const Real* b_now = b + column;
    Real* c_tile = c + row * c_stride + column;
    Pack<Real> sums[Rows][2] = {};
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) fetch_ahead(c_tile + r * c_stride);
    for (int k = 0; k < inner; ++k, a_now += a_inner_stride, b_now += b_stride) {
      if constexpr (FetchB) fetch_ahead(b_now);
      const Pack<Real> left = load_pack(b_now);
      const Pack<Real> right = load_pack(b_now + width);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        sums[r][0] += a_now[r * a_row_stride] * left;
        sums[r][1] += a_now[r * a_row_stride] * right;
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      store_pack(c_tile + r * c_stride, sums[r][0]);
      store_pack(c_tile + r * c_stride + width, sums[r][1]);
    }
  }

  /// The same row of the next tile.
  static KOKKOS_FORCEINLINE_FUNCTION void fetch_ahead(const Real* tile_row) {
    prefetch_line(tile_row + tile_columns);
    prefetch_line(tile_row + tile_columns + width);
  }
};

}  // namespace millrace::detail
