#include "core/exec/parallel.hpp"
#include "physics/bnn/engine/plan/kernels.hpp"

// Unrolled, such a loop would take registers from other warps.
#ifdef __CUDA_ARCH__
#define MILLRACE_BNN_ROLLED _Pragma("unroll 1")
#else
#define MILLRACE_BNN_ROLLED
#endif

namespace millrace::bnn::detail {
namespace {

/// Each nibble of `choice` picks one of the 8 bytes.
MILLRACE_BNN_INLINE std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high, unsigned choice) {
#ifdef __CUDA_ARCH__
  return __byte_perm(low, high, choice);
#else
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  std::uint32_t picked = 0;
  for (int i = 0; i < 4; ++i) picked |= static_cast<std::uint32_t>(bytes >> (choice >> 4 * i & 7) * 8 & 255) << 8 * i;
  return picked;
#endif
}

/// The first `count` bytes of a word.
MILLRACE_BNN_INLINE std::uint64_t first_bytes(int count) {
  return count >= 8 ? ~std::uint64_t{0} : (std::uint64_t{1} << 8 * greater(count, 0)) - 1;
}

/// A pixel of the result is (word of the window's row, colour). Bytes outside the image or the window are zero.
template <int Colours>
struct GatherByteWords {
  /// The 32-bit loads that 8 pixels take, wherever they begin.
  static constexpr int loads = 2 * Colours + 1;

  Layer layer;
  std::int64_t size;  ///< of all images

  KOKKOS_FUNCTION void operator()(std::int64_t pixel) const {
    const Place place = place_of(layer, static_cast<int>(pixel));
    auto* target = static_cast<std::uint64_t*>(layer.epilogue.stored.data) + pixel * (layer.channels >> 3);
    MILLRACE_BNN_ROLLED
    for (int dx = 0; dx < layer.window_width; dx += 8, target += Colours) {
      const int left = place.left + dx;
      const std::uint64_t wanted =
          first_bytes(lesser(layer.window_width - dx, layer.input.width - left)) & ~first_bytes(-left);
      std::uint32_t bytes[loads] = {};
      if (inside(layer.input, place.top, 0)) read((place.corner + dx) * Colours, bytes);
      MILLRACE_BNN_UNROLL
      for (int colour = 0; colour < Colours; ++colour) {
        target[colour] =
            (std::uint64_t{four_of_a_colour(bytes, 4 * Colours + colour)} << 32 | four_of_a_colour(bytes, colour)) &
            wanted;
      }
    }
  }

  /// Reads on into neighbouring rows, so that threads at the edges need no branch of their own.
  MILLRACE_BNN_INLINE void read(std::int64_t first, std::uint32_t (&bytes)[loads]) const {
    const std::uint8_t* source = static_cast<const std::uint8_t*>(layer.input.data) + first;
    if (first < 3 || first + 4 * loads > size) {
      // Shifting the bytes in one by one needs no further registers.
      MILLRACE_BNN_ROLLED
      for (std::int64_t at = first + 8 * Colours - 1; at >= first; --at) {
        MILLRACE_BNN_UNROLL
        for (int i = loads - 2; i > 0; --i) bytes[i] = pick_bytes(bytes[i - 1], bytes[i], 0x6543);
        bytes[0] = bytes[0] << 8 | (at >= 0 && at < size ? source[at - first] : 0);
      }
      return;
    }
    using Aliasing [[gnu::may_alias]] = std::uint32_t;
    const auto skipped = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(source) % 4);
    MILLRACE_BNN_UNROLL
    for (int i = 0; i < loads; ++i) bytes[i] = reinterpret_cast<const Aliasing*>(source - skipped)[i];
    MILLRACE_BNN_UNROLL
    for (int i = 0; i + 1 < loads; ++i) bytes[i] = pick_bytes(bytes[i], bytes[i + 1], 0x3210 + 0x1111 * skipped);
  }

  static MILLRACE_BNN_INLINE std::uint32_t four_of_a_colour(const std::uint32_t (&bytes)[loads], int first) {
    const int third = first + 2 * Colours;
    return pick_bytes(pick_bytes(bytes[first / 4], bytes[first / 4 + 1], first % 4 * 0x11 + 16 * Colours),
                      pick_bytes(bytes[third / 4], bytes[third / 4 + 1], third % 4 * 0x11 + 16 * Colours), 0x5410);
  }
};

template <int Colours>
void gather(const char* label, Stream& stream, const Layer& layer) {
  const std::int64_t images = layer.image_pixels.quotient(layer.pixels);
  parallel_for(label, stream, layer.pixels,
               GatherByteWords<Colours>{layer, images * layer.input.height * layer.input.width * Colours});
}

}  // namespace

void gather_byte_words(const char* label, Stream& stream, const Layer& layer) {
  constexpr Launch by_colours[] = {gather<1>, gather<2>, gather<3>, gather<4>};
  by_colours[layer.input.channels - 1](label, stream, layer);
}

}  // namespace millrace::bnn::detail
