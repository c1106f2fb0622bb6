#pragma once

#include <cstdint>

#include "core/exec/pack.hpp"
#include "core/exec/stream.hpp"
#include "core/exec/unroll.hpp"

// How the kernels address what they keep for each atom of a tile, and the model's constants.

namespace millrace::potential::detail {

/// The width of a tile: a vector register on a processor, a warp on a GPU.
template <class Real>
inline constexpr int lanes_in_tile = on_gpu ? 32 : internal::pack_width<Real>;

/// One Pack for each index, `Stride` Packs apart.
template <class Real, int Stride>
struct PackColumn {
  internal::Pack<Real>* data;

  KOKKOS_FORCEINLINE_FUNCTION internal::Pack<Real>& operator[](int i) const { return data[i * Stride]; }
  KOKKOS_FORCEINLINE_FUNCTION PackColumn operator+(int i) const { return {data + i * Stride}; }
};

/// Of an array [item][element][lane], where `index` counts the lanes of all items, as the numbers of slots do.
template <class Real>
KOKKOS_FORCEINLINE_FUNCTION Real lane_element(const Real* array, int elements, unsigned index, int element) {
  constexpr unsigned width = lanes_in_tile<Real>;
  return array[(std::int64_t{index / width} * elements + element) * width + index % width];
}

/// A bit for each lane.
template <class Real>
KOKKOS_FORCEINLINE_FUNCTION std::uint64_t lanes_below(internal::Pack<Real> values, Real limit) {
#if !MILLRACE_BACKEND_CUDA && defined(__AVX512F__)
  if constexpr (sizeof(Real) == 4) return _mm512_cmplt_ps_mask(values, _mm512_set1_ps(limit));
  if constexpr (sizeof(Real) == 8) return _mm512_cmplt_pd_mask(values, _mm512_set1_pd(limit));
#elif !MILLRACE_BACKEND_CUDA && defined(__AVX__)
  if constexpr (sizeof(Real) == 4) return _mm256_movemask_ps(reinterpret_cast<__m256>(values < limit));
  if constexpr (sizeof(Real) == 8) return _mm256_movemask_pd(reinterpret_cast<__m256d>(values < limit));
#else
  std::uint64_t bits = 0;
  for (int lane = 0; lane < internal::pack_width<Real>; ++lane) {
    bits |= std::uint64_t{internal::lane_of<Real>(values, lane) < limit} << lane;
  }
  return bits;
#endif
}

/// The most that one instruction of a GPU's thread loads.
template <class Real>
struct alignas(16) Word {
  static constexpr int size = 16 / sizeof(Real);
  Real at[size];
};

/// A column in which the lanes of a warp take turns by Words. Indices that it is moved by are whole Words.
template <class Real, int Stride>
struct WordColumn {
  using Pack = internal::Pack<Real>;
  static constexpr int word = Stride > 1 ? Word<Real>::size : 1;

  Pack* data;

  KOKKOS_FORCEINLINE_FUNCTION Pack& operator[](unsigned i) const { return data[i / word * word * Stride + i % word]; }
  KOKKOS_FORCEINLINE_FUNCTION WordColumn operator+(int i) const { return {data + i * Stride}; }

  template <int Count>
  KOKKOS_FORCEINLINE_FUNCTION void load(Pack* values) const {
    MILLRACE_UNROLL_ON_GPU(Count + 1)
    for (int i = 0; i < Count; i += word) {
      if constexpr (word == 1) {
        values[i] = data[i];
      } else {
        const Word<Real> loaded = *reinterpret_cast<const Word<Real>*>(data + i * Stride);
        for (int j = 0; j < word; ++j) values[i + j] = loaded.at[j];
      }
    }
  }

  template <int Count>
  KOKKOS_FORCEINLINE_FUNCTION void store(const Pack* values) const {
    MILLRACE_UNROLL_ON_GPU(Count + 1)
    for (int i = 0; i < Count; i += word) {
      if constexpr (word == 1) {
        data[i] = values[i];
      } else {
        Word<Real> stored;
        for (int j = 0; j < word; ++j) stored.at[j] = values[i + j];
        *reinterpret_cast<Word<Real>*>(data + i * Stride) = stored;
      }
    }
  }
};

/// `Count` numbers of a table whose rows are whole Words. A processor reads each where it is used.
template <class Real, int Count>
class Constants {
 public:
  KOKKOS_FORCEINLINE_FUNCTION explicit Constants(const Real* row) : row_(row) {
    if constexpr (on_gpu) {
      for (int i = 0; i < words; ++i) words_[i] = reinterpret_cast<const Word<Real>*>(row)[i];
    }
  }
  KOKKOS_FORCEINLINE_FUNCTION Real operator[](int i) const { return on_gpu ? words_[i / size].at[i % size] : row_[i]; }

 private:
  static constexpr int size = Word<Real>::size, words = (Count + size - 1) / size;
  const Real* row_;
  Word<Real> words_[words] = {};
};

}  // namespace millrace::potential::detail
