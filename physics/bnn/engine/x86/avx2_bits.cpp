// AVX2 has no popcount, so the bit convolution looks sums up with byte shuffles. The index vector holds a nibble of
// the weights of 32 channels, and the inputs' nibble chooses the table.
//
// Two nibbles differ in d = 2 e + odd(weights) - odd(inputs) bits, where odd is a nibble's parity and e is 0, 1 or 2.
// The parities add up apart: into a constant per channel, and one count per pixel. An e is so small that a table entry
// holds those of two pixels, and six entries add without a carry between their halves. So one shuffle and one add do
// 256 products.
//
// Pixels are taken zone by zone, so that a block of them can leave out the taps that lie outside the image. That is a
// fifth of the work on 7 x 7 pixels.

#include "physics/bnn/engine/x86/avx2.hpp"

namespace millrace::bnn::detail {
namespace {

using Bytes [[gnu::vector_size(32)]] = std::uint8_t;
using Halves [[gnu::vector_size(32)]] = std::uint16_t;
using Words [[gnu::vector_size(32)]] = std::uint64_t;

/// Pair p of a block is its pixels p and p + 4.
constexpr int block_pairs = 4;
constexpr int block_pixels = 2 * block_pairs;
constexpr int word_nibbles = 16;
/// The words whose sums of e fit a byte.
constexpr int chunk_words = 255 / (2 * word_nibbles);

/// Entry (which pixels' taps are outside, second pixel's nibble, first pixel's nibble, weights' nibble) holds the two
/// values of e. A tap outside adds nothing.
struct alignas(64) PairTables {
  std::uint8_t entries[4 << 12] = {};

  constexpr PairTables() {
    const auto e = [](int inputs, int weights) {
      return (__builtin_popcount(inputs ^ weights) - __builtin_parity(weights) + __builtin_parity(inputs)) / 2;
    };
    for (int i = 0; i < 1 << 12; ++i) {
      entries[(2 << 12) + i] = e(i / 16 % 16, i % 16);
      entries[(1 << 12) + i] = 16 * e(i / 256, i % 16);
      entries[i] = entries[(2 << 12) + i] + entries[(1 << 12) + i];
    }
  }
};
constexpr PairTables pair_tables;

/// The sums of e for one pixel and group, in the order of the channels.
using PixelSums = Halves[4];

/// Counts a run's pixels by zone, image, row and column.
void place_by_zones(const Layer& __restrict layer, const Tile& tile, Place* __restrict places, int* __restrict zones) {
  const int images = layer.image_pixels.quotient(layer.pixels);
  int zone = 0;
  for (int row = 0; row < tile.pixels;) {
    const int index = tile.first_pixel + row;
    while (zone + 1 < layer.zone_count && layer.zones[zone + 1].pixels_before * images <= index) ++zone;
    const Zone& area = layer.zones[zone];
    const int within = index - area.pixels_before * images;
    const int line = area.width.quotient(within);
    const int image = area.height.quotient(line);
    const int x = within - line * area.width.value;
    const int y = area.y + line - image * area.height.value;
    Place place = place_of(layer, image * layer.image_pixels.value + y * layer.width.value + area.x + x);
    for (const int end = lesser(tile.pixels, row + area.width.value - x); row < end; ++row) {
      places[row] = place;
      zones[row] = zone;
      step_right(layer, place);
    }
  }
  for (int row = tile.pixels; row < round_up(tile.pixels, block_pixels); ++row) {
    places[row] = places[row - 1];
    zones[row] = zones[row - 1];
  }
}

/// Where a block stands in its patches.
struct Block {
  /// Where the tables begin. Lane 4 p + j of vector q is for nibble 4 j + q of pair p.
  Halves tables[chunk_words][4];
  Words odd[2];  ///< the pixels' odd nibbles so far
  int words[chunk_words];
  int count;
  int next_word;
};

MILLRACE_BNN_INLINE Words four_words(const std::uint64_t* const* patches, std::int64_t offset) {
  const auto copies = [&](int i) { return _mm256_set1_epi64x(static_cast<long long>(patches[i][offset])); };
  return Words(_mm256_blend_epi32(_mm256_blend_epi32(copies(0), copies(1), 0x0C),
                                  _mm256_blend_epi32(copies(2), copies(3), 0xC0), 0xF0));
}

/// A constant that stays in its register; the compiler would build it anew in each round of a loop.
MILLRACE_BNN_INLINE Halves kept(std::uint16_t value) {
  Halves vector = Halves{} + value;
  asm volatile("" : "+x"(vector));
  return vector;
}

/// In the lowest bit of each nibble.
MILLRACE_BNN_INLINE Halves parities(Halves bits) {
  bits ^= bits >> 1;
  return bits ^ bits >> 2;
}

/// Chooses the tables for the next words that a pixel of the block needs. `Alike`: all pixels are of one zone.
template <bool Alike>
[[gnu::noinline]] void choose_tables(const Layer& __restrict layer, const Place* places, const Reach& reach,
                                     Block& __restrict block) {
  const std::uint64_t* patches[block_pixels];
  for (int i = 0; i < block_pixels; ++i) {
    patches[i] = static_cast<const std::uint64_t*>(layer.input.data) + places[i].corner * layer.pixel_words;
  }
  const Halves lower = kept(0x0F0F), middle = kept(0x0FF0), lowest_bits = kept(0x1111);
  Halves odd[2] = {};
  int count = 0;
  int word = block.next_word;
  for (; word < layer.words && count < chunk_words; ++word) {
    const Tap& tap = layer.taps[word];
    Words inputs[2] = {};
    Words outside = {};
    if constexpr (Alike) {
      if (!reach.holds(tap.dy, tap.dx)) continue;
      inputs[0] = four_words(patches, tap.offset);
      inputs[1] = four_words(patches + block_pairs, tap.offset);
    } else {
      bool needed = false;
      MILLRACE_BNN_UNROLL
      for (int i = 0; i < block_pixels; ++i) {
        const bool present = inside(layer.input, places[i].top + tap.dy, places[i].left + tap.dx);
        inputs[i / block_pairs][i % block_pairs] = present ? patches[i][tap.offset] : 0;
        outside[i % block_pairs] |= present ? 0 : std::uint64_t{0x1000100010001000} << i / block_pairs;
        needed = needed || present;
      }
      if (!needed) continue;
    }
    const auto first = Halves(inputs[0]), second = Halves(inputs[1]);
    const Halves low = (first & lower) | (second & lower) << 4;
    const Halves high = (first >> 4 & lower) | (second & ~lower);
    Halves* tables = block.tables[count];
    tables[0] = (low << 4 & middle) | Halves(outside);
    tables[1] = (high << 4 & middle) | Halves(outside);
    tables[2] = (low >> 4 & middle) | Halves(outside);
    tables[3] = (high >> 4 & middle) | Halves(outside);
    odd[0] += parities(first) & lowest_bits;
    odd[1] += parities(second) & lowest_bits;
    block.words[count++] = word;
  }
  for (int i = 0; i < 2; ++i) {
    block.odd[i] += Words(_mm256_sad_epu8(__m256i((odd[i] + (odd[i] >> 4)) & lower), __m256i{}));
  }
  block.count = count;
  block.next_word = word;
}

/// Keeps the compiler from regrouping a run's additions, which needs more registers than there are, and from loading
/// weights once for each use.
MILLRACE_BNN_INLINE void pin(Bytes& vector) { asm volatile("" : "+x"(vector)); }

/// Bytewise sums of the runs, and of the runs shifted right by 4 in 16-bit lanes. They wrap, but determine both halves.
struct RunSums {
  Bytes plain[block_pairs][2];
  Bytes shifted[block_pairs][2];
};

/// Registers cannot hold these too, and left to the compiler they are stored twice.
MILLRACE_BNN_INLINE void keep_in_memory(RunSums& sums) { asm volatile("" : "+m"(sums)); }

template <int Begin, int End>
MILLRACE_BNN_INLINE void add_run(const Halves* tables, const Bytes* weights, Halves sixteenth, RunSums& sums) {
  static_assert(2 * (End - Begin) < 16);
  Bytes runs[block_pairs][2] = {};
  MILLRACE_BNN_UNROLL
  for (int k = Begin; k < End; ++k) {
    Bytes indices[2] = {weights[2 * k], weights[2 * k + 1]};
    pin(indices[0]);
    pin(indices[1]);
    MILLRACE_BNN_UNROLL
    for (int pair = 0; pair < block_pairs; ++pair) {
      const auto start =
          load_vector<std::uint16_t>(reinterpret_cast<const char*>(tables + k / 4) + 8 * pair + k % 4 * 2);
      const __m256i table = _mm256_broadcastsi128_si256(load_vector<__m128i>(pair_tables.entries + start));
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < 2; ++v) {
        runs[pair][v] += Bytes(_mm256_shuffle_epi8(table, __m256i(indices[v])));
        pin(runs[pair][v]);
      }
    }
  }
  keep_in_memory(sums);
  MILLRACE_BNN_UNROLL
  for (int i = 0; i < 2 * block_pairs; ++i) {
    sums.plain[i / 2][i % 2] += runs[i / 2][i % 2];
    // A shift would compete with the shuffles for their ports.
    sums.shifted[i / 2][i % 2] += Bytes(_mm256_mulhi_epu16(__m256i(runs[i / 2][i % 2]), __m256i(sixteenth)));
  }
  keep_in_memory(sums);
}

/// Adds the e of the block's chosen words to `sums`, for a group of channels.
template <bool First>
[[gnu::noinline]] void add_lookups(const Block& block, const Bytes* weights, PixelSums* __restrict sums) {
  RunSums runs;
  Bytes zero = {};
  pin(zero);  // or this becomes a call to memset
  MILLRACE_BNN_UNROLL
  for (int i = 0; i < 2 * block_pairs; ++i) runs.plain[i / 2][i % 2] = runs.shifted[i / 2][i % 2] = zero;
  const Halves sixteenth = kept(4096);
  for (int i = 0; i < block.count; ++i) {
    const Bytes* of_word = weights + 2 * word_nibbles * block.words[i];
    add_run<0, 6>(block.tables[i], of_word, sixteenth, runs);
    add_run<6, 11>(block.tables[i], of_word, sixteenth, runs);
    add_run<11, 16>(block.tables[i], of_word, sixteenth, runs);
  }
  keep_in_memory(runs);
  const auto add_bytes = [](Bytes bytes, Halves* target) {
    target[0] = (First ? Halves{} : target[0]) + (Halves(bytes) & 255);
    target[1] = (First ? Halves{} : target[1]) + (Halves(bytes) >> 8);
  };
  MILLRACE_BNN_UNROLL
  for (int i = 0; i < 2 * block_pairs; ++i) {
    const int pair = i / 2;
    const int v = i % 2;
    const Bytes low = runs.plain[pair][v] - Bytes(Halves(runs.shifted[pair][v]) << 4 & 0xF0F0);
    const Bytes high = runs.shifted[pair][v] - Bytes(Halves(low) >> 4 & 0x00F0);
    add_bytes(low, sums[pair] + 2 * v);
    add_bytes(high, sums[pair + block_pairs] + 2 * v);
  }
}

/// A tile's pixels, with what their sums need besides e.
struct TilePixels {
  Place places[tile_pixels];
  int zones[tile_pixels];
  int twice_odd[tile_pixels];
};

void finish_reals(const Layer& __restrict layer, const TilePixels& pixels, int count, int group,
                  const PixelSums* sums) {
  for (int row = 0; row < count; ++row) {
    const int* offsets =
        layer.bit_offsets + std::int64_t{pixels.zones[row]} * layer.padded_channels + group * group_channels;
    GroupOfValues<Avx2> pixel(layer, pixels.places[row], group);
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < 8; ++v) {
      const auto e =
          Avx2::Ints(_mm256_cvtepu16_epi32(load_vector<__m128i>(reinterpret_cast<const char*>(sums[row]) + 16 * v)));
      const Avx2::Ints sum = load_vector<Avx2::Ints>(offsets + v * Avx2::lanes) + pixels.twice_odd[row] - 4 * e;
      pixel.values[v] = __builtin_convertvector(sum, Avx2::Floats);
    }
    pixel.finish();
  }
}

MILLRACE_BNN_INLINE Halves largest(const std::int16_t* first, std::int64_t right, std::int64_t below) {
  const auto at = [&](std::int64_t offset) { return load_vector<__m256i>(first + offset); };
  return Halves(_mm256_max_epi16(_mm256_max_epi16(at(0), at(right)), _mm256_max_epi16(at(below), at(below + right))));
}

/// See Epilogue::whole. The terms may wrap, since the result fits.
void finish_whole_numbers(const Layer& __restrict layer, const TilePixels& pixels, int count, int group,
                          const PixelSums* sums) {
  constexpr int lanes = 16;
  const Epilogue epilogue = layer.epilogue;
  const Operand& shortcut = epilogue.shortcut;
  const int first = group * group_channels;
  const std::int64_t channels = layer.padded_channels;
  const std::uint32_t* const all_offsets = layer.paired_offsets + first / 2;
  for (int row = 0; row < count; ++row) {
    const Place& place = pixels.places[row];
    const std::uint32_t* offsets = all_offsets + pixels.zones[row] * (channels / 2);
    const Halves twice_odd = Halves{} + static_cast<std::uint16_t>(pixels.twice_odd[row]);
    Halves values[4];
    MILLRACE_BNN_UNROLL
    for (int v = 0; v < 4; ++v) values[v] = load_vector<Halves>(offsets + v * lanes / 2) + twice_odd - 4 * sums[row][v];
    if (first < shortcut.channels) {
      const std::int16_t* terms =
          static_cast<const std::int16_t*>(shortcut.data) + shortcut_pixel(epilogue, place) * shortcut.stride + first;
      const std::int64_t below = std::int64_t{shortcut.stride} * shortcut.width;
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < 4; ++v, terms += lanes) {
        values[v] += epilogue.pool_shortcut ? largest(terms, shortcut.stride, below) : load_vector<Halves>(terms);
      }
    }
    const std::int64_t index = place.pixel * channels + first;
    if (epilogue.stored.data != nullptr) {
      MILLRACE_BNN_UNROLL
      for (int v = 0; v < 4; ++v)
        store_vector(static_cast<std::int16_t*>(epilogue.stored.data) + index + v * lanes, values[v]);
    }
    if (epilogue.bits == nullptr) continue;
    const auto above = [&](int v) {
      return _mm256_cmpgt_epi16(__m256i(values[v]), load_vector<__m256i>(epilogue.limits + first + v * lanes));
    };
    const auto half = [&](int v) -> std::uint64_t {
      const __m256i bytes = _mm256_permute4x64_epi64(_mm256_packs_epi16(above(v), above(v + 1)), 0xD8);
      return static_cast<unsigned>(_mm256_movemask_epi8(bytes));
    };
    epilogue.bits[static_cast<std::uint64_t>(index) / group_channels] =
        (half(0) | half(2) << 32) ^ epilogue.flips[group];
  }
}

}  // namespace

void nibble_tile(const Layer& __restrict layer, const Tile& tile) {
  TilePixels pixels;
  place_by_zones(layer, tile, pixels.places, pixels.zones);
  const int block_count = divide_up(tile.pixels, block_pixels);
  Block blocks[tile_pixels / block_pixels];
  for (Block& block : blocks) {
    block.odd[0] = block.odd[1] = Words{};
    block.next_word = 0;
  }
  PixelSums sums[max_tile_groups][tile_pixels];
  // The blocks advance together, so that the first brings the weights into the cache for the others.
  for (bool first = true, more = true; more; first = false) {
    more = false;
    for (int b = 0; b < block_count; ++b) {
      const int* zones = pixels.zones + b * block_pixels;
      const auto choose = zones[0] == zones[block_pixels - 1] ? choose_tables<true> : choose_tables<false>;
      choose(layer, pixels.places + b * block_pixels, layer.zones[zones[0]].reach, blocks[b]);
      more = more || blocks[b].next_word < layer.words;
    }
    for (int g = 0; g < tile.groups; ++g) {
      const int group = tile.first_group + g;
      const auto* weights =
          static_cast<const Bytes*>(layer.weights) + std::int64_t{2} * word_nibbles * group * layer.words;
      for (int b = 0; b < block_count; ++b) {
        if (first) {
          prefetch_numbers(layer.epilogue, pixels.places + b * block_pixels, block_pixels, group);
          add_lookups<true>(blocks[b], weights, sums[g] + b * block_pixels);
        } else if (blocks[b].count > 0) {
          add_lookups<false>(blocks[b], weights, sums[g] + b * block_pixels);
        }
      }
    }
  }
  for (int b = 0; b < block_count; ++b) {
    const Words both = 2 * (blocks[b].odd[0] | blocks[b].odd[1] << 32);
    store_vector(pixels.twice_odd + b * block_pixels,
                 _mm256_permutevar8x32_epi32(__m256i(both), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7)));
  }
  const auto finish = layer.epilogue.whole ? finish_whole_numbers : finish_reals;
  for (int g = 0; g < tile.groups; ++g) finish(layer, pixels, tile.pixels, tile.first_group + g, sums[g]);
}

}  // namespace millrace::bnn::detail
