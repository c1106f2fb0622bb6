#include "core/exec/parallel.hpp"
#include "physics/bnn/engine/detail/kernels.hpp"
#include "physics/bnn/engine/portable/strip.hpp"

namespace millrace::bnn::detail {
namespace {

struct Normalize {
  const std::uint8_t* bytes;
  float* floats;
  const float* byte_values;
  int rows;

  KOKKOS_FUNCTION void operator()(std::int64_t pixel) const {
    for (int row = 0; row < rows; ++row)
      floats[pixel * rows + row] = byte_values[256 * row + bytes[pixel * rows + row]];
  }
};

/// A pixel of the result is (word of the window's row, colour). Bytes outside the image or the window are zero.
template <int Colours>
struct GatherByteWords {
  Layer layer;

  KOKKOS_FUNCTION void operator()(std::int64_t pixel) const {
    const Operand& input = layer.input;
    const Place place = place_of(layer, static_cast<int>(pixel));
    const auto* bytes = static_cast<const std::uint8_t*>(input.data);
    auto* target = static_cast<std::uint64_t*>(layer.epilogue.stored.data) + pixel * (layer.channels / 8);
    for (int dx = 0; dx < layer.window_width; dx += 8, target += Colours) {
      const int left = place.left + dx;
      const std::int64_t first = (place.corner + dx) * Colours;
      std::uint64_t words[Colours] = {};
      if (inside(input, place.top, left) && left + 8 <= input.width) {
        MILLRACE_BNN_UNROLL
        for (int i = 0; i < 8; ++i) append(words, bytes + first + i * Colours, i);
      } else {
        for (int i = 0; i < 8; ++i) {
          if (inside(input, place.top, left + i)) append(words, bytes + first + i * Colours, i);
        }
      }
      const std::uint64_t in_window = ~std::uint64_t{0} >> 8 * greater(0, dx + 8 - layer.window_width);
      for (int colour = 0; colour < Colours; ++colour) target[colour] = words[colour] & in_window;
    }
  }

  static MILLRACE_BNN_INLINE void append(std::uint64_t (&words)[Colours], const std::uint8_t* colours, int position) {
    for (int colour = 0; colour < Colours; ++colour) words[colour] |= std::uint64_t{colours[colour]} << 8 * position;
  }
};

/// The taps of a window that lie inside the image.
struct Reach {
  int top;
  int bottom;
  int left;
  int right;
};

MILLRACE_BNN_INLINE Reach reach_of(const Layer& layer, const Place& place) {
  return {greater(0, -place.top), lesser(layer.window_height, layer.input.height - place.top), greater(0, -place.left),
          lesser(layer.window_width, layer.input.width - place.left)};
}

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
    } else if (kind == StageKind::flatten_rows || kind == StageKind::flatten_channels) {
      values[0] = flattened(pixel, first);
    } else {
      values[0] = pooled(places[0], first);
    }
    finish_strips<false>(layer, places, 1, first, values);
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
    const int taps = kind == StageKind::average_pool ? (reach.bottom - reach.top) * (reach.right - reach.left)
                                                     : layer.window_height * layer.window_width;
    for (float& value : values.at) value /= static_cast<float>(taps);
    return values;
  }
};

}  // namespace

void normalize(const char* label, Stream& stream, const Layer& layer, const float* byte_values, int rows) {
  parallel_for(label, stream, std::int64_t{layer.pixels} * layer.channels / rows,
               Normalize{static_cast<const std::uint8_t*>(layer.input.data),
                         static_cast<float*>(layer.epilogue.stored.data), byte_values, rows});
}

void gather_byte_words(const char* label, Stream& stream, const Layer& layer) {
  switch (layer.input.channels) {
    case 1:
      return parallel_for(label, stream, layer.pixels, GatherByteWords<1>{layer});
    case 2:
      return parallel_for(label, stream, layer.pixels, GatherByteWords<2>{layer});
    case 3:
      return parallel_for(label, stream, layer.pixels, GatherByteWords<3>{layer});
    default:
      return parallel_for(label, stream, layer.pixels, GatherByteWords<4>{layer});
  }
}

void pool_bits(const char* label, Stream& stream, const Layer& layer) {
  parallel_for(label, stream, layer.pixels, layer.pixel_words, PoolBits{layer});
}

void move_numbers(const char* label, Stream& stream, const Layer& layer, StageKind kind) {
  const int channels = layer.epilogue.bits != nullptr ? layer.padded_channels : layer.channels;
  parallel_for(label, stream, layer.pixels, divide_up(channels, strip_channels), MoveNumbers{layer, kind});
}

}  // namespace millrace::bnn::detail
