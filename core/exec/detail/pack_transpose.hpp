#pragma once

#include <cstddef>
#include <utility>

#include "core/exec/detail/pack.hpp"

namespace millrace::detail {

#if MILLRACE_BACKEND_CUDA

/// A Pack has one lane, so there is nothing to swap.
template <class Real, int Block>
KOKKOS_FORCEINLINE_FUNCTION void swap_blocks(Pack<Real>* /*rows*/) {}

#else

/// Of a and b side by side, the blocks of `Block` lanes that a transposition moves into the first or second row.
template <class Real, int Block, bool Second, int... Lane>
KOKKOS_FORCEINLINE_FUNCTION Pack<Real> interleave(Pack<Real> a, Pack<Real> b,
                                                  std::integer_sequence<int, Lane...> /*lanes*/) {
  constexpr int width = pack_width<Real>;
#if defined(__clang__)
  return __builtin_shufflevector(a, b, ((Lane & Block) ? width + Lane - Block : Lane) + (Second ? Block : 0)...);
#else
  return __builtin_shuffle(a, b,
                           decltype(a < b){((Lane & Block) ? width + Lane - Block : Lane) + (Second ? Block : 0)...});
#endif
}

template <class Real, int Block>
KOKKOS_FORCEINLINE_FUNCTION void swap_blocks(Pack<Real>* rows) {
  constexpr auto lanes = std::make_integer_sequence<int, pack_width<Real>>();
#pragma GCC unroll 16
  for (int row = 0; row < pack_width<Real>; ++row) {
    if ((row & Block) != 0) continue;
    const Pack<Real> a = rows[row];
    const Pack<Real> b = rows[row + Block];
    rows[row] = interleave<Real, Block, false>(a, b, lanes);
    rows[row + Block] = interleave<Real, Block, true>(a, b, lanes);
  }
  if constexpr (Block > 1) swap_blocks<Real, Block / 2>(rows);
}

/// Transposes a square of pack_width consecutive Packs, in registers.
template <class Real>
KOKKOS_FORCEINLINE_FUNCTION void transpose_packs(const Real* source, Real* target) {
  constexpr std::ptrdiff_t width = pack_width<Real>;
  Pack<Real> rows[width];
#pragma GCC unroll 16
  for (int row = 0; row < width; ++row) rows[row] = load_pack(source + row * width);
  swap_blocks<Real, width / 2>(rows);
#pragma GCC unroll 16
  for (int row = 0; row < width; ++row) store_pack(target + row * width, rows[row]);
}

#endif

}  // namespace millrace::detail
