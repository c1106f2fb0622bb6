#pragma once

#include "core/exec/detail/pack.hpp"
#include "core/exec/stream.hpp"

namespace millrace::potential::detail {

using millrace::detail::load_pack;
using millrace::detail::Pack;
using millrace::detail::pack_width;
using millrace::detail::store_pack;

/// C = A B, by a team, in tiles that stay in registers. Rows of B and C are whole Packs.
template <class Real>
struct TeamProduct {
  const Real* a;
  int a_row_stride;
  int a_inner_stride;
  const Real* b;
  int b_stride;
  Real* c;
  int c_stride;
  int rows;
  int packs;
  int inner;
  /// If set, a matrix that is added to the product, or multiplied with it element by element. It may be C itself.
  const Real* other = nullptr;
  int other_stride = 0;
  bool multiply = false;

  static constexpr int width = pack_width<Real>;
  static constexpr int tile_rows = on_gpu ? 4 : sizeof(Pack<Real>) == 64 ? 8 : 6;  // AVX-512 has 32 registers.
  static constexpr int tile_packs = on_gpu ? 4 : 2;

  /// What whole tiles leave over is done a row or a Pack at a time. The Packs of a tile lie apart, so that
  /// neighbouring GPU threads read neighbouring numbers.
  template <class Team>
  __attribute__((flatten)) KOKKOS_FUNCTION void run(const Team& team) const {
    const int high = rows / tile_rows;
    const int wide = packs / tile_packs;
    team.for_each(high + rows % tile_rows, wide + packs % tile_packs, [&](int down, int across) {
      const int row = down < high ? down * tile_rows : down + high * (tile_rows - 1);
      const int column = (across < wide ? across : across + wide * (tile_packs - 1)) * width;
      if (across < wide) {
        down < high ? tile<tile_rows, tile_packs>(row, column, wide * width)
                    : tile<1, tile_packs>(row, column, wide * width);
      } else {
        down < high ? tile<tile_rows, 1>(row, column, 0) : tile<1, 1>(row, column, 0);
      }
    });
  }

  template <int Rows, int Packs>
  KOKKOS_FORCEINLINE_FUNCTION void tile(int row, int column, std::ptrdiff_t gap) const {
    const std::ptrdiff_t down = a_row_stride;
    const Real* a_now = a + row * down;
    const Real* b_now = b + column;
    Pack<Real> sums[Rows][Packs] = {};
    for (int k = 0; k < inner; ++k, a_now += a_inner_stride, b_now += b_stride) {
      Pack<Real> factors[Packs];
      unrolled<Packs>([&](int p) { factors[p] = load_pack(b_now + p * gap); });
      unrolled<Rows>([&](int r) { unrolled<Packs>([&](int p) { sums[r][p] += a_now[r * down] * factors[p]; }); });
    }
    unrolled<Rows>([&](int r) {
      unrolled<Packs>([&](int p) {
        Pack<Real> result = sums[r][p];
        if (other != nullptr) {
          const Pack<Real> second = load_pack(other + (row + r) * other_stride + column + p * gap);
          result = multiply ? result * second : result + second;
        }
        store_pack(c + (row + r) * c_stride + column + p * gap, result);
      });
    });
  }

  template <int Count, class Body>
  KOKKOS_FORCEINLINE_FUNCTION static void unrolled(const Body& body) {
    if constexpr (Count > 1) unrolled<Count - 1>(body);
    body(Count - 1);
  }
};

}  // namespace millrace::potential::detail
