#pragma once

// What a kernel is told about its stage. Free of Kokkos, so that files for other instruction sets can include it; its
// functions are always inlined, so that no copy compiled for one of them is linked into another.

#include <cstdint>

#ifdef __CUDACC__
#define MILLRACE_BNN_INLINE __host__ __device__ __forceinline__
#else
#define MILLRACE_BNN_INLINE inline __attribute__((always_inline))
#endif

#if defined(__CUDA_ARCH__)
#define MILLRACE_BNN_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define MILLRACE_BNN_UNROLL
#else
#define MILLRACE_BNN_UNROLL _Pragma("GCC unroll 8")
#endif

namespace millrace::bnn::detail {

/// Bits are packed along channels into words, and convolutions compute this many channels together.
inline constexpr int group_channels = 64;
/// The channels that one thread finishes, and the width of a strip of weights.
inline constexpr int strip_channels = 16;

template <class Integer>
MILLRACE_BNN_INLINE constexpr Integer divide_up(Integer count, int size) {
  return (count + size - 1) / size;
}

template <class Integer>
MILLRACE_BNN_INLINE constexpr Integer round_up(Integer count, int size) {
  return divide_up(count, size) * size;
}

template <class T>
MILLRACE_BNN_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
MILLRACE_BNN_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

/// Divides any int that is not negative by a multiplication and a shift.
struct Divisor {
  int value = 1;
  int shift = 31;
  std::uint32_t multiplier = 1U << 31;

  static constexpr Divisor of(int value) {
    int shift = 31;
    while (std::int64_t{1} << (shift - 31) < value) ++shift;
    return {value, shift, static_cast<std::uint32_t>(divide_up(std::uint64_t{1} << shift, value))};
  }
  MILLRACE_BNN_INLINE int quotient(int count) const {
    return static_cast<int>(std::uint64_t{multiplier} * static_cast<std::uint32_t>(count) >> shift);
  }
};

enum class Element : std::uint8_t { bit, byte, int16, float32 };

/// A batch's tensor (image, row, column, channel). A set bit is +magnitude; bits beyond the channels are clear.
struct Operand {
  void* data = nullptr;
  Element element = Element::float32;
  int height = 0;
  int width = 0;
  int channels = 0;
  int stride = 0;  ///< elements from one pixel to the next
  float magnitude = 1;
};

/// One float32 operation on each value, most with an operand per channel.
enum class StepKind : std::uint8_t { multiply, add, divide, leak, at_least, at_most, truncate, add_shortcut };

/// What happens to a stage's values while they are in registers: the steps, then a store, a threshold or both.
struct Epilogue {
  int step_count = 0;
  const StepKind* steps = nullptr;
  const float* operands = nullptr;  ///< (step, padded channel)
  Operand shortcut;                 ///< Channels that it lacks count as zero.
  bool pool_shortcut = false;       ///< takes the maximum of its 2 x 2 blocks
  Operand stored;                   ///< int16 truncates
  std::uint64_t* bits = nullptr;    ///< (value >= threshold) XOR flip
  const float* thresholds = nullptr;
  const std::uint64_t* flips = nullptr;
  /// Of a bit convolution: the only step may be an int16 shortcut, and values and their distances from the limits fit
  /// int16. A kernel may then work in those.
  bool whole = false;
  const std::int16_t* limits = nullptr;  ///< the largest whole numbers that miss the thresholds
};

/// Where one word of a convolution's patch lies, from the patch's first pixel.
struct alignas(16) Tap {
  std::int64_t offset;  ///< in words
  int dy;
  int dx;
};

/// Taps that lie outside every image follow the last one, so that kernels may read ahead.
inline constexpr int spare_taps = 12;

/// The taps of a window that lie inside the image.
struct Reach {
  int top;
  int bottom;
  int left;
  int right;

  MILLRACE_BNN_INLINE bool holds(int dy, int dx) const { return dy >= top && dy < bottom && dx >= left && dx < right; }
  MILLRACE_BNN_INLINE int taps() const { return (bottom - top) * (right - left); }
};

/// A rectangle of output pixels with the same reach, and so with the same row of offsets.
struct Zone {
  Reach reach;
  int y;
  int x;
  Divisor height;
  Divisor width;
  int pixels_before;  ///< in one image's earlier zones
};

/// A Tap for the tensor cores. It lies outside the image where its mask meets that of the pixel's Spot.
struct alignas(8) MaskedTap {
  int offset;
  std::uint32_t mask;
};

/// What the tensor cores look up for a pixel of an image.
struct alignas(16) Spot {
  int corner;  ///< in words, from the image's first
  std::uint32_t mask;
  int offset_row;
};

/// Up to this many, StageKind::count compares with every threshold; beyond, it bisects.
inline constexpr int few_thresholds = 15;

struct Layer {
  Operand input;
  int window_height = 1;
  int window_width = 1;
  int stride_y = 1;
  int stride_x = 1;
  int pad_top = 0;
  int pad_left = 0;
  float pad_value = 0;    ///< of a real convolution
  int first_channel = 0;  ///< where a copy puts the input's channel 0

  int pixels = 0;  ///< of the output, in all images of this run
  Divisor image_pixels;
  Divisor width;
  int channels = 0;
  int padded_channels = 0;

  // A convolution of words. Bits have one plane, and sum = offset - 2 popcount(patch XOR weights). Bytes have a plane
  // for each colour, and sum = offset + the planes' integer products, each times its scale. Reals have one
  // plane, or those of quads.hpp. StageKind::count has `words` thresholds as its weights, (threshold, padded channel).
  int planes = 1;
  int words = 0;  ///< of one plane of a patch
  int pixel_words = 0;
  const Tap* taps = nullptr;
  const int* border = nullptr;  ///< for each pixel of an image, its zone
  int zone_count = 0;
  const Zone* zones = nullptr;
  const MaskedTap* masked_taps = nullptr;
  const Spot* spots = nullptr;
  const int* bit_offsets = nullptr;
  const std::uint32_t* paired_offsets = nullptr;  ///< two in one, for an epilogue of whole numbers
  const float* byte_offsets = nullptr;
  const float* plane_scales = nullptr;
  const void* weights = nullptr;

  Epilogue epilogue;
};

/// An output pixel and the input pixel at which its window begins.
struct Place {
  int pixel;
  int in_image;
  int image;
  int y;
  int x;
  int top;
  int left;
  std::int64_t corner;  ///< index of the input pixel (top, left), which may lie outside
};

/// A pixel past the last is given the last one's place, so that a partial tile reads valid memory.
MILLRACE_BNN_INLINE Place place_of(const Layer& layer, int pixel) {
  Place place;
  place.pixel = lesser(pixel, layer.pixels - 1);
  place.image = layer.image_pixels.quotient(place.pixel);
  place.in_image = place.pixel - place.image * layer.image_pixels.value;
  place.y = layer.width.quotient(place.in_image);
  place.x = place.in_image - place.y * layer.width.value;
  place.top = place.y * layer.stride_y - layer.pad_top;
  place.left = place.x * layer.stride_x - layer.pad_left;
  place.corner = (std::int64_t{place.image} * layer.input.height + place.top) * layer.input.width + place.left;
  return place;
}

MILLRACE_BNN_INLINE bool inside(const Operand& tensor, int y, int x) {
  return static_cast<unsigned>(y) < static_cast<unsigned>(tensor.height) &&
         static_cast<unsigned>(x) < static_cast<unsigned>(tensor.width);
}

MILLRACE_BNN_INLINE Reach reach_of(const Layer& layer, const Place& place) {
  return {greater(0, -place.top), lesser(layer.window_height, layer.input.height - place.top), greater(0, -place.left),
          lesser(layer.window_width, layer.input.width - place.left)};
}

/// Zero outside the image; the offsets turn that into the layer's padding.
MILLRACE_BNN_INLINE std::uint64_t patch_word(const Layer& layer, const Place& place, const Tap& tap, int plane = 0) {
  const auto* words = static_cast<const std::uint64_t*>(layer.input.data);
  const bool present = inside(layer.input, place.top + tap.dy, place.left + tap.dx);
  return present ? words[place.corner * layer.pixel_words + tap.offset + plane] : 0;
}

/// Where a pixel's row of offsets begins.
MILLRACE_BNN_INLINE std::int64_t offset_row(const Layer& layer, const Place& place) {
  return std::int64_t{layer.border[place.in_image]} * layer.padded_channels;
}

/// The shortcut's pixel, or the first of the four that are pooled.
MILLRACE_BNN_INLINE std::int64_t shortcut_pixel(const Epilogue& epilogue, const Place& place) {
  if (!epilogue.pool_shortcut) return place.pixel;
  const Operand& shortcut = epilogue.shortcut;
  return (std::int64_t{place.image} * shortcut.height + 2 * place.y) * shortcut.width + 2 * place.x;
}

/// Any step but truncate and add_shortcut, on a float or a vector of them.
template <StepKind Kind, class Value>
MILLRACE_BNN_INLINE Value apply_step(const Value& value, const Value& operand) {
  if constexpr (Kind == StepKind::multiply) {
    return value * operand;
  } else if constexpr (Kind == StepKind::add) {
    return value + operand;
  } else if constexpr (Kind == StepKind::divide) {
    return value / operand;
  } else if constexpr (Kind == StepKind::leak) {
    return value >= 0 ? value : value * operand;
  } else if constexpr (Kind == StepKind::at_least) {
    return value < operand ? operand : value;
  } else {
    static_assert(Kind == StepKind::at_most);
    return value > operand ? operand : value;
  }
}

/// Calls `target.apply<Kind>()`, so that the choice is made once for many values.
template <class Target>
MILLRACE_BNN_INLINE void dispatch_step(StepKind kind, Target&& target) {
  switch (kind) {
    case StepKind::multiply:
      return target.template apply<StepKind::multiply>();
    case StepKind::add:
      return target.template apply<StepKind::add>();
    case StepKind::divide:
      return target.template apply<StepKind::divide>();
    case StepKind::leak:
      return target.template apply<StepKind::leak>();
    case StepKind::at_least:
      return target.template apply<StepKind::at_least>();
    case StepKind::at_most:
      return target.template apply<StepKind::at_most>();
    case StepKind::truncate:
      return target.truncate();
    case StepKind::add_shortcut:
      return target.add_shortcut();
  }
}

}  // namespace millrace::bnn::detail
