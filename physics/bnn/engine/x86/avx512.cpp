#include <immintrin.h>

#include "physics/bnn/engine/x86/vector_tiles.hpp"

namespace millrace::bnn::detail {
namespace {

/// The masked forms stand where GCC 12 takes the plain ones' undefined source for an uninitialised variable.
struct Avx512 {
  static constexpr int lanes = 16;
  static constexpr int block = 4;
  static constexpr __mmask16 all = 0xFFFF;
  using Floats [[gnu::vector_size(64)]] = float;
  using Ints [[gnu::vector_size(64)]] = int;
  using Shorts [[gnu::vector_size(64)]] = short;

  static Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Floats truncate(Floats a) {
    return _mm512_maskz_roundscale_ps(all, a, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
  }
  static Shorts multiply_bytes(Ints bytes, Ints signs) {
    return Shorts(_mm512_maddubs_epi16(__m512i(bytes), __m512i(signs)));
  }
  static Ints add_pairs(Shorts a) { return Ints(_mm512_madd_epi16(__m512i(a), _mm512_set1_epi16(1))); }
  static Ints count_ones(Ints a) { return Ints(_mm512_popcnt_epi32(__m512i(a))); }
  template <int Table>
  static Ints ternary(Ints a, Ints b, Ints c) {
    return Ints(_mm512_ternarylogic_epi32(__m512i(a), __m512i(b), __m512i(c), Table));
  }
  static Ints widen(const std::int16_t* first) {
    return Ints(_mm512_maskz_cvtepi16_epi32(all, load_vector<__m256i>(first)));
  }
  static void narrow(std::int16_t* first, Floats low, Floats high) {
    store_vector(first, _mm512_maskz_cvtepi32_epi16(all, _mm512_maskz_cvttps_epi32(all, low)));
    store_vector(first + lanes, _mm512_maskz_cvtepi32_epi16(all, _mm512_maskz_cvttps_epi32(all, high)));
  }
  static MILLRACE_BNN_INLINE std::uint64_t reached(const Floats (&values)[4], const float* thresholds) {
    std::uint64_t bits = 0;
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < 4; ++v) {
      const __mmask16 mask = _mm512_cmp_ps_mask(values[v], _mm512_loadu_ps(thresholds + v * lanes), _CMP_GE_OQ);
      bits |= std::uint64_t{mask} << v * lanes;
    }
    return bits;
  }
};

}  // namespace

const TileKernels avx512_tiles = tiles_of<Avx512>(carry_save_tile<Avx512>);

}  // namespace millrace::bnn::detail
