#pragma once

#include <algorithm>
#include <cstddef>

#include "core/exec/pack.hpp"

// The slots of a pair of latitudes and a set of wavenumbers are contiguous in every FourierStore. The packed engine
// fills them as [group of Packs][wavenumber][Pack][cell]. An FFT then finds a group in one run of memory, and a
// Legendre product in runs that are long enough for the memory's full rate.

namespace millrace::internal {

/// A Pack of fields at one wavenumber and pair of latitudes, as [even, odd][real, imaginary][lane].
template <class Real>
inline constexpr std::ptrdiff_t cell_size = 4 * pack_width<Real>;

inline constexpr std::ptrdiff_t group_bytes = 512;
inline constexpr int group_packs = group_bytes / (4 * pack_bytes);

/// The last group may have fewer Packs.
inline int packs_in_group(int first_pack, int packs) { return std::min(group_packs, packs - first_pack); }

/// Of the group's first cell of the wavenumber with that index in its set, from the pair's first cell of the set.
template <class Real>
std::ptrdiff_t group_offset(int first_pack, int packs, std::ptrdiff_t index, std::ptrdiff_t set_size) {
  return (first_pack * set_size + index * packs_in_group(first_pack, packs)) * cell_size<Real>;
}

template <std::ptrdiff_t Bytes>
KOKKOS_FORCEINLINE_FUNCTION void prefetch_run(const void* first) {
#pragma GCC unroll 16
  for (std::ptrdiff_t i = 0; i < Bytes; i += 64) prefetch_line(static_cast<const std::byte*>(first) + i);
}

}  // namespace millrace::internal
