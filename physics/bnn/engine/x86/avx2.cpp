#include "physics/bnn/engine/x86/avx2.hpp"

#include "physics/bnn/engine/x86/vector_tiles.hpp"

namespace millrace::bnn::detail {
namespace {

/// Sorts the bytes of 8 pixels by colour. It reads 32 bytes, and each half of the vector sorts 4 pixels.
template <int Colours>
MILLRACE_BNN_INLINE void sort_by_colour(const std::uint8_t* pixels, std::uint64_t* words) {
  constexpr int column = 0x03020100 * Colours;
  const __m128i order = _mm_setr_epi32(column, column + 0x01010101, column + 0x02020202, column + 0x03030303);
  const __m256i halves = _mm256_setr_m128i(load_vector<__m128i>(pixels), load_vector<__m128i>(pixels + 4 * Colours));
  const __m256i sorted = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(halves, _mm256_broadcastsi128_si256(order)),
                                                     _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  __builtin_memcpy(words, &sorted, 8 * Colours);
}

template <int Colours>
void byte_words_of_row(const Layer& __restrict layer, int row) {
  const Operand& input = layer.input;
  const Place place = place_of(layer, row * layer.width.value);
  const int row_words = layer.channels / 8;
  auto* target = static_cast<std::uint64_t*>(layer.epilogue.stored.data) + std::int64_t{place.pixel} * row_words;
  if (!inside(input, place.top, 0)) {
    __builtin_memset(target, 0, sizeof *target * row_words * layer.width.value);
    return;
  }
  const auto* bytes = static_cast<const std::uint8_t*>(input.data) + (place.corner - place.left) * Colours;
  for (int x = 0; x < layer.width.value; ++x) {
    for (int dx = 0; dx < layer.window_width; dx += 8, target += Colours) {
      const int begin = (place.left + x * layer.stride_x + dx) * Colours;
      if (begin >= 0 && begin + 32 <= input.width * Colours) {
        sort_by_colour<Colours>(bytes + begin, target);
        continue;
      }
      std::uint8_t padded[32] = {};
      for (int i = greater(0, -begin); i < lesser(32, input.width * Colours - begin); ++i) padded[i] = bytes[begin + i];
      sort_by_colour<Colours>(padded, target);
    }
  }
}

}  // namespace

const TileKernels avx2_tiles = tiles_of<Avx2>(nibble_tile);
const RowKernel avx2_byte_words[4]{byte_words_of_row<1>, byte_words_of_row<2>, byte_words_of_row<3>,
                                   byte_words_of_row<4>};

}  // namespace millrace::bnn::detail
