#include "physics/bnn/engine/plan/kernels.hpp"
#include "core/exec/parallel.hpp"
#include "physics/bnn/engine/plan/quads.hpp"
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

/// The thread's pixels are a quad. It takes half of its strip at a time, so that the sums of all points fit registers.
struct QuadSums {
  static constexpr int lanes = strip_channels / 2;
  struct alignas(16) Half {
    float at[lanes];
  };
  struct Fma {
    MILLRACE_BNN_INLINE float operator()(float a, float b, float c) const { return multiply_add(a, b, c); }
  };

  static MILLRACE_BNN_INLINE void compute(const Layer& layer, const Places& places, int first, Values& values) {
    static_assert(rows == quad_pixels);
    MILLRACE_BNN_UNROLL
    for (int begin = 0; begin < strip_channels; begin += lanes) {
      float sums[quad_points][lanes] = {};
      const float* weights = weights_of_strip<float>(layer, first) + begin;
      for (int word = 0; word < layer.words; ++word, weights += strip_channels) {
        float inputs[quad_points];
        read(layer, places[0], word / pair_numbers, word % pair_numbers, inputs);
        MILLRACE_BNN_UNROLL
        for (int point = 0; point < quad_points; ++point) {
          const Half weight = *reinterpret_cast<const Half*>(weights + point * layer.words * strip_channels);
          MILLRACE_BNN_LANES
          for (int i = 0; i < lanes; ++i) sums[point][i] = multiply_add(inputs[point], weight.at[i], sums[point][i]);
        }
      }
      MILLRACE_BNN_UNROLL
      for (int i = 0; i < lanes; ++i) {
        float at[quad_points], outputs[quad_pixels];
        for (int point = 0; point < quad_points; ++point) at[point] = sums[point][i];
        outputs_of_points(at, outputs, Fma{});
        for (int row = 0; row < rows; ++row) values[row].at[begin + i] = outputs[row];
      }
    }
  }

  static MILLRACE_BNN_INLINE void read(const Layer& layer, const Place& place, int dy, int number,
                                       float (&at)[quad_points]) {
    const Operand& input = layer.input;
    const float* source =
        static_cast<const float*>(input.data) + (place.corner + dy * input.width) * quad_colours + number;
    float pairs[quad_points];
    MILLRACE_BNN_UNROLL
    for (int j = 0; j < quad_points; ++j) {
      const bool present = inside(input, place.top + dy, place.left + 2 * j + number / quad_colours);
      pairs[j] = present ? source[j * pair_numbers] : layer.pad_value;
    }
    inputs_at_points(pairs, at, Fma{});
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

// The light stages, which all paths share.

/// `Rows` is 0 where their number is not known.
template <int Rows>
struct Normalize {
  const std::uint8_t* bytes;
  float* floats;
  const float* byte_values;
  int rows;

  KOKKOS_FUNCTION void operator()(std::int64_t pixel) const {
    const int count = Rows > 0 ? Rows : rows;
    for (int row = 0; row < count; ++row) {
      floats[pixel * count + row] = byte_values[256 * row + bytes[pixel * count + row]];
    }
  }
};

struct PoolBits {
  Layer layer;

  KOKKOS_FUNCTION void operator()(int pixel, int word) const {
    const Place place = place_of(layer, pixel);
    const Reach reach = reach_of(layer, place);
    const auto* words = static_cast<const std::uint64_t*>(layer.input.data) + word;
    const std::uint64_t flips = layer.epilogue.flips[word];
    std::uint64_t any = 0;
    for (int dy = reach.top; dy < reach.bottom; ++dy) {
      for (int dx = reach.left; dx < reach.right; ++dx) {
        any |= words[(place.corner + dy * layer.input.width + dx) * layer.pixel_words] ^ flips;
      }
    }
    layer.epilogue.bits[std::int64_t{pixel} * layer.pixel_words + word] = any ^ flips;
  }
};

MILLRACE_BNN_INLINE void combine(bool maximum, Strip<float>& values, const Strip<float>& next) {
  if (maximum) {  // NOLINT(bugprone-branch-clone): the check does not look into loops with a pragma
    MILLRACE_BNN_LANES
    for (int i = 0; i < strip_channels; ++i) values.at[i] = greater(values.at[i], next.at[i]);
  } else {
    MILLRACE_BNN_LANES
    for (int i = 0; i < strip_channels; ++i) values.at[i] += next.at[i];
  }
}

struct MoveNumbers {
  Layer layer;
  StageKind kind;

  KOKKOS_FUNCTION void operator()(int pixel, int strip) const {
    const int first = strip * strip_channels;
    if (first >= layer.channels) {
      store_bits(layer, pixel, first, 0);
      return;
    }
    const Place places[1] = {place_of(layer, pixel)};
    Strip<float> values[1];
    if (kind == StageKind::copy) {
      values[0] = load_numbers<false>(layer.input, pixel, first - layer.first_channel);
    } else if (kind == StageKind::count) {
      values[0] = counted(load_numbers<false>(layer.input, pixel, first), first);
    } else if (kind == StageKind::flatten_rows || kind == StageKind::flatten_channels) {
      values[0] = flattened(pixel, first);
    } else {
      values[0] = pooled(places[0], first);
    }
    finish_strips<false>(layer, places, 1, first, values);
  }

  MILLRACE_BNN_INLINE Strip<float> counted(const Strip<float>& numbers, int first) const {
    const float* thresholds = static_cast<const float*>(layer.weights) + first;
    Strip<float> counts = {};
    if (layer.words <= few_thresholds) {
      for (int level = 0; level < layer.words; ++level, thresholds += layer.padded_channels) {
        const Strip<float>& next = load_strip(thresholds);
        MILLRACE_BNN_LANES
        for (int i = 0; i < strip_channels; ++i) counts.at[i] += numbers.at[i] >= next.at[i] ? 1.0F : 0.0F;
      }
      return counts;
    }
    for (int i = 0; i < strip_channels; ++i) {
      int reached = 0;
      for (int open = first + i < layer.channels ? layer.words : 0; open > 0; open /= 2) {
        const int half = (open + 1) / 2;
        if (numbers.at[i] >= thresholds[(reached + half - 1) * layer.padded_channels + i]) reached += half;
      }
      counts.at[i] = static_cast<float>(reached);
    }
    return counts;
  }

  MILLRACE_BNN_INLINE Strip<float> flattened(int image, int first) const {
    const Operand& input = layer.input;
    const int pixels = input.height * input.width;
    const bool by_rows = kind == StageKind::flatten_rows;
    const int run = by_rows ? input.channels : pixels;
    int slow = first / run;
    int fast = first % run;
    Strip<float> values = {};
    for (int i = 0; i < strip_channels; ++i) {
      if (first + i >= layer.channels) continue;
      values.at[i] = load_number(input, std::int64_t{image} * pixels + (by_rows ? slow : fast), by_rows ? fast : slow);
      if (++fast == run) {
        fast = 0;
        ++slow;
      }
    }
    return values;
  }

  MILLRACE_BNN_INLINE Strip<float> pooled(const Place& place, int first) const {
    const Reach reach = reach_of(layer, place);
    const bool maximum = kind == StageKind::max_pool;
    Strip<float> values;
    for (float& value : values.at) value = maximum ? -INFINITY : 0;
    const Operand& input = layer.input;
    const auto* floats = static_cast<const float*>(input.data);
    const bool whole = input.element == Element::float32 && input.stride % strip_channels == 0 && aligned(floats);
    for (int dy = reach.top; dy < reach.bottom; ++dy) {
      for (int dx = reach.left; dx < reach.right; ++dx) {
        const std::int64_t pixel = place.corner + dy * input.width + dx;
        if (whole) {
          combine(maximum, values, load_strip(floats + pixel * input.stride + first));
        } else {
          combine(maximum, values, load_numbers<false>(input, pixel, first));
        }
      }
    }
    if (maximum) return values;
    const int taps = kind == StageKind::average_pool ? reach.taps() : layer.window_height * layer.window_width;
    for (float& value : values.at) value /= static_cast<float>(taps);
    return values;
  }
};

}  // namespace

Kernels portable_kernels() { return {arrange, convolve<BitSums>, convolve<ByteSums>, convolve<RealSums>}; }

void normalize(const char* label, Stream& stream, const Layer& layer, const float* byte_values, int rows) {
  const std::int64_t count = std::int64_t{layer.pixels} * layer.channels / rows;
  const auto* bytes = static_cast<const std::uint8_t*>(layer.input.data);
  auto* floats = static_cast<float*>(layer.epilogue.stored.data);
  if (rows == 3) return parallel_for(label, stream, count, Normalize<3>{bytes, floats, byte_values, rows});
  parallel_for(label, stream, count, Normalize<0>{bytes, floats, byte_values, rows});
}

void convolve_quads(const char* label, Stream& stream, const Layer& layer) { convolve<QuadSums>(label, stream, layer); }

void pool_bits(const char* label, Stream& stream, const Layer& layer) {
  parallel_for(label, stream, layer.pixels, layer.pixel_words, PoolBits{layer});
}

void move_numbers(const char* label, Stream& stream, const Layer& layer, StageKind kind) {
  const int channels = layer.epilogue.bits != nullptr ? layer.padded_channels : layer.channels;
  parallel_for(label, stream, layer.pixels, divide_up(channels, strip_channels), MoveNumbers{layer, kind});
}

}  // namespace millrace::bnn::detail
