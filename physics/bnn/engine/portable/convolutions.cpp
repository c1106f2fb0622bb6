#include "core/exec/parallel.hpp"
#include "physics/bnn/engine/detail/kernels.hpp"
#include "physics/bnn/engine/portable/strip.hpp"

namespace millrace::bnn::detail {
namespace {

/// A thread computes one strip of channels for this many pixels, so that each weight that it loads serves them all.
constexpr int rows = 4;
using Places = Place[rows];
using Values = Strip<float>[rows];

MILLRACE_BNN_INLINE int count_ones(std::uint64_t word) {
#ifdef __CUDA_ARCH__
  return __popcll(word);
#else
  return __builtin_popcountll(word);
#endif
}

template <class T>
MILLRACE_BNN_INLINE const T* weights_of_strip(const Layer& layer, int first) {
  return static_cast<const T*>(layer.weights) + std::int64_t{first} * layer.planes * layer.words;
}

struct BitSums {
  static MILLRACE_BNN_INLINE void compute(const Layer& layer, const Places& places, int first, Values& values) {
    const auto* weights = weights_of_strip<std::uint64_t>(layer, first);
    int differing[rows][strip_channels] = {};
    for (int word = 0; word < layer.words; ++word, weights += strip_channels) {
      MILLRACE_BNN_UNROLL
      for (int row = 0; row < rows; ++row) {
        const std::uint64_t input = patch_word(layer, places[row], layer.taps[word]);
        for (int i = 0; i < strip_channels; ++i) differing[row][i] += count_ones(input ^ weights[i]);
      }
    }
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < rows; ++row) {
      const Strip<int>& offsets = load_strip(layer.bit_offsets + offset_row(layer, places[row]) + first);
      for (int i = 0; i < strip_channels; ++i) {
        values[row].at[i] = static_cast<float>(offsets.at[i] - 2 * differing[row][i]);
      }
    }
  }
};

struct ByteSums {
  static MILLRACE_BNN_INLINE void compute(const Layer& layer, const Places& places, int first, Values& values) {
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < rows; ++row) {
      const auto* weights = weights_of_strip<std::uint64_t>(layer, first);
      values[row] = load_strip(layer.byte_offsets + offset_row(layer, places[row]) + first);
      for (int plane = 0; plane < layer.planes; ++plane) {
        // Four 16-bit sums in a word. The weights are masks of the taps that count negative.
        std::uint64_t negative[strip_channels] = {};
        std::uint64_t all = 0;
        for (int word = 0; word < layer.words; ++word, weights += strip_channels) {
          const std::uint64_t input = patch_word(layer, places[row], layer.taps[word], plane);
          all += pair_sums(input);
          for (int i = 0; i < strip_channels; ++i) negative[i] += pair_sums(input & weights[i]);
        }
        for (int i = 0; i < strip_channels; ++i) {
          const auto sum = static_cast<float>(total(all) - 2 * total(negative[i]));
          values[row].at[i] = multiply_add(layer.plane_scales[plane], sum, values[row].at[i]);
        }
      }
    }
  }

  static MILLRACE_BNN_INLINE std::uint64_t pair_sums(std::uint64_t bytes) {
    constexpr std::uint64_t even = 0x00FF00FF00FF00FF;
    return (bytes & even) + (bytes >> 8 & even);
  }
  static MILLRACE_BNN_INLINE int total(std::uint64_t sums) { return static_cast<int>(sums * 0x0001000100010001 >> 48); }
};

struct RealSums {
  static MILLRACE_BNN_INLINE void compute(const Layer& layer, const Places& places, int first, Values& values) {
    const Operand& input = layer.input;
    const auto* weights = weights_of_strip<float>(layer, first);
    MILLRACE_BNN_UNROLL
    for (auto& row : values) row = {};
    for (int dy = 0; dy < layer.window_height; ++dy) {
      for (int dx = 0; dx < layer.window_width; ++dx) {
        const float* sources[rows];
        MILLRACE_BNN_UNROLL
        for (int row = 0; row < rows; ++row) {
          const std::int64_t pixel = places[row].corner + std::int64_t{dy} * input.width + dx;
          const bool present = inside(input, places[row].top + dy, places[row].left + dx);
          sources[row] = present ? static_cast<const float*>(input.data) + pixel * input.stride : nullptr;
        }
        for (int channel = 0; channel < input.channels; ++channel, weights += strip_channels) {
          const Strip<float>& weight = load_strip(weights);
          MILLRACE_BNN_UNROLL
          for (int row = 0; row < rows; ++row) {
            const float value = sources[row] != nullptr ? sources[row][channel] : layer.pad_value;
            for (int i = 0; i < strip_channels; ++i) {
              values[row].at[i] = multiply_add(value, weight.at[i], values[row].at[i]);
            }
          }
        }
      }
    }
  }
};

/// Neighbouring threads take the four strips of a group, then further pixels: a warp shares its weights.
template <class Sums>
struct Convolve {
  Layer layer;
  int tiles;

  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    constexpr int strips = group_channels / strip_channels;
    const auto group = static_cast<int>(index / strips / tiles);
    const int pixel = static_cast<int>(index / strips - std::int64_t{group} * tiles) * rows;
    const int first = group * group_channels + static_cast<int>(index % strips) * strip_channels;
    Places places;
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < rows; ++row) places[row] = place_of(layer, pixel + row);
    Values values = {};
    if (first < layer.channels) Sums::compute(layer, places, first, values);
    finish_strips<true>(layer, places, layer.pixels - pixel, first, values);
  }
};

template <class Sums>
void convolve(const char* label, Stream& stream, const Layer& layer) {
  const int tiles = divide_up(layer.pixels, rows);
  parallel_for(label, stream, std::int64_t{tiles} * layer.padded_channels / strip_channels,
               Convolve<Sums>{layer, tiles});
}

/// Turns byte weights into masks of those that are -1.
void arrange(Stage& stage) {
  if (stage.kind != StageKind::byte_convolution) return;
  for (std::uint64_t& word : stage.weights.packed) word = (word >> 7 & 0x0101010101010101) * 0xFF;
}

}  // namespace

Kernels portable_kernels() { return {arrange, convolve<BitSums>, convolve<ByteSums>, convolve<RealSums>}; }

}  // namespace millrace::bnn::detail
