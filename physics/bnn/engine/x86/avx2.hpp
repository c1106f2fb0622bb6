#pragma once

// Only for files that are compiled for AVX2 and nothing newer.

#include <immintrin.h>

#include "physics/bnn/engine/x86/tile.hpp"

namespace millrace::bnn::detail {

struct Avx2 {
  static constexpr int lanes = 8;
  static constexpr int block = 2;
  using Floats [[gnu::vector_size(32)]] = float;
  using Ints [[gnu::vector_size(32)]] = int;
  using Shorts [[gnu::vector_size(32)]] = short;

  static Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Floats truncate(Floats a) { return _mm256_round_ps(a, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC); }
  static Shorts multiply_bytes(Ints bytes, Ints signs) {
    return Shorts(_mm256_maddubs_epi16(__m256i(bytes), __m256i(signs)));
  }
  static Ints add_pairs(Shorts a) { return Ints(_mm256_madd_epi16(__m256i(a), _mm256_set1_epi16(1))); }
  static Ints widen(const std::int16_t* first) { return Ints(_mm256_cvtepi16_epi32(load_vector<__m128i>(first))); }
  static void narrow(std::int16_t* first, Floats low, Floats high) {
    const __m256i interleaved = _mm256_packs_epi32(_mm256_cvttps_epi32(low), _mm256_cvttps_epi32(high));
    store_vector(first, _mm256_permute4x64_epi64(interleaved, 0xD8));
  }
  static MILLRACE_BNN_INLINE std::uint64_t reached(const Floats (&values)[8], const float* thresholds) {
    __m256i masks[8];
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < 8; ++v) {
      masks[v] = __m256i(_mm256_cmp_ps(values[v], _mm256_loadu_ps(thresholds + v * lanes), _CMP_GE_OQ));
    }
    return top_bits(masks) | top_bits(masks + 4) << 32;
  }
  /// Of four vectors.
  static MILLRACE_BNN_INLINE std::uint64_t top_bits(const __m256i* masks) {
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(masks[0], masks[1]), _mm256_packs_epi32(masks[2], masks[3]));
    return static_cast<unsigned>(
        _mm256_movemask_epi8(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))));
  }
};

void nibble_tile(const Layer& layer, const Tile& tile);

}  // namespace millrace::bnn::detail
