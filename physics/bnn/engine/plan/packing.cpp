#include "physics/bnn/engine/plan/packing.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "physics/bnn/engine/plan/quads.hpp"

namespace millrace::bnn::detail {
namespace {

constexpr int word_bytes = 8;

/// Padding to whole words and groups can make a table far larger than the weights.
std::size_t table_size(double rows, int padded_channels) {
  if (rows * padded_channels > Network::max_weights) {
    throw InputError("padded to 64 channels, its weights exceed the limit of 2^30 numbers");
  }
  return static_cast<std::size_t>(rows) * padded_channels;
}

/// Where the weights of one input begin, for inputs counted as (tap, channel).
std::size_t weight_row(const Filter& filter, int input) {
  if (const int channels = filter.flattened_channels; channels != 0) {
    input = input % channels * (filter.inputs() / channels) + input / channels;
  }
  return static_cast<std::size_t>(input) * filter.weights.outputs;
}

int sign_at(const Weights& weights, std::size_t index) {
  return weights.signs.empty() ? (weights.values[index] >= 0 ? 1 : -1) : weights.signs[index];
}

PackedWeights empty_words(const Filter& filter, int planes, std::int64_t words) {
  PackedWeights result;
  result.padded_channels = round_up(filter.output.channels, group_channels);
  result.packed.resize(table_size(static_cast<double>(planes) * words, result.padded_channels));
  result.planes = planes;
  result.words = static_cast<int>(words);
  return result;
}

void append_spare_taps(std::vector<Tap>& taps) { taps.resize(taps.size() + spare_taps, {0, -(1 << 30), 0}); }

/// The distinct ranges of taps that lie inside the image along one axis.
struct Reaches {
  std::vector<std::pair<int, int>> ranges;
  std::vector<int> of_output;
  std::vector<int> starts;  ///< each range's first output, and the end

  Reaches(int outputs, int size, int taps, int stride, int pad) {
    for (int output = 0; output < outputs; ++output) {
      const int first = output * stride - pad;
      const std::pair range{std::clamp(-first, 0, taps), std::clamp(size - first, 0, taps)};
      if (ranges.empty() || ranges.back() != range) {
        ranges.push_back(range);
        starts.push_back(output);
      }
      of_output.push_back(static_cast<int>(ranges.size()) - 1);
    }
    starts.push_back(outputs);
  }
};

std::vector<Zone> zones_of(const Reaches& rows, const Reaches& columns) {
  std::vector<Zone> zones;
  int pixels = 0;
  for (std::size_t i = 0; i < rows.ranges.size(); ++i) {
    for (std::size_t j = 0; j < columns.ranges.size(); ++j) {
      const Reach reach{rows.ranges[i].first, rows.ranges[i].second, columns.ranges[j].first, columns.ranges[j].second};
      const int height = rows.starts[i + 1] - rows.starts[i], width = columns.starts[j + 1] - columns.starts[j];
      zones.push_back({reach, rows.starts[i], columns.starts[j], Divisor::of(height), Divisor::of(width), pixels});
      pixels += height * width;
    }
  }
  return zones;
}

/// Sets the zones and returns, for each of them and each channel, the sum of `term(tap, channel)` over the taps
/// inside the image, plus `base(channel)`.
template <class Number, class Term, class Base>
std::vector<Number> border_sums(const Filter& filter, PackedWeights& result, const Term& term, const Base& base) {
  const Window& window = filter.window;
  const Reaches rows(filter.output.height, filter.input.height, window.height, window.stride_y, window.pad_top);
  const Reaches columns(filter.output.width, filter.input.width, window.width, window.stride_x, window.pad_left);
  for (const int row : rows.of_output) {
    for (const int column : columns.of_output) result.border.push_back(row * std::ssize(columns.ranges) + column);
  }
  std::vector<Number> sums(table_size(1.0 * rows.ranges.size() * columns.ranges.size(), result.padded_channels));
  result.zones = zones_of(rows, columns);
  std::vector<double> running(std::size_t{1} * (window.height + 1) * (window.width + 1));
  const auto before = [&](int y, int x) -> double& { return running[y * (window.width + 1) + x]; };
  for (int channel = 0; channel < filter.output.channels; ++channel) {
    for (int y = 0; y < window.height; ++y) {
      for (int x = 0; x < window.width; ++x) {
        before(y + 1, x + 1) = term(y * window.width + x, channel) + before(y, x + 1) + before(y + 1, x) - before(y, x);
      }
    }
    const double constant = base(channel);
    std::size_t next = channel;
    for (const auto& [top, bottom] : rows.ranges) {
      for (const auto& [left, right] : columns.ranges) {
        const double within = before(bottom, right) - before(top, right) - before(bottom, left) + before(top, left);
        sums[next] = static_cast<Number>(constant + within);
        next += result.padded_channels;
      }
    }
  }
  return sums;
}

}  // namespace

std::optional<std::vector<float>> shared_magnitudes(const Weights& weights) {
  std::vector<float> magnitudes(weights.outputs, 1);
  for (std::size_t row = 0; row < weights.values.size(); row += weights.outputs) {
    for (int output = 0; output < weights.outputs; ++output) {
      const float size = std::abs(weights.values[row + output]);
      if (row > 0 && size != magnitudes[output]) return std::nullopt;
      magnitudes[output] = size;
    }
  }
  return magnitudes;
}

PackedWeights pack_for_bits(const Filter& filter, int pad_sign) {
  const int channels = filter.input.channels;
  const int outputs = filter.output.channels;
  const int pixel_words = divide_up(channels, group_channels);
  PackedWeights result = empty_words(filter, 1, std::int64_t{filter.taps()} * pixel_words);
  result.pixel_words = pixel_words;
  result.row_words = filter.input.width * pixel_words;
  std::vector<std::uint64_t> row_of_words(outputs);
  for (int word = 0; word < result.words; ++word) {
    const int tap = word / pixel_words;
    const int first = word % pixel_words * group_channels;
    const int dy = tap / filter.window.width;
    const int dx = tap % filter.window.width;
    result.taps.push_back({(std::int64_t{dy} * filter.input.width + dx) * pixel_words + word % pixel_words, dy, dx});
    std::fill(row_of_words.begin(), row_of_words.end(), 0);
    for (int bit = 0; bit < std::min(group_channels, channels - first); ++bit) {
      const std::size_t row = weight_row(filter, tap * channels + first + bit);
      for (int output = 0; output < outputs; ++output) {
        row_of_words[output] |= std::uint64_t{sign_at(filter.weights, row + output) > 0} << bit;
      }
    }
    for (int output = 0; output < outputs; ++output) result.packed[result.index(word, output)] = row_of_words[output];
  }
  append_spare_taps(result.taps);

  // Kernels read -1 outside the image, which is pad_sign + 1 too little at each such tap.
  const auto shortfall = [&](int tap, int output) {
    int ones = 0;
    for (int word = 0; word < pixel_words; ++word) {
      ones += std::popcount(result.packed[result.index(tap * pixel_words + word, output)]);
    }
    return (pad_sign + 1) * (2 * ones - channels);
  };
  const auto all_outside = [&](int output) {
    int sum = filter.inputs();
    for (int tap = 0; tap < filter.taps(); ++tap) sum += shortfall(tap, output);
    return sum;
  };
  result.bit_offsets = border_sums<int>(
      filter, result, [&](int tap, int output) { return -shortfall(tap, output); }, all_outside);
  return result;
}

bool suits_bytes(const Filter& filter) { return filter.input.channels <= 4 && filter.taps() <= 128; }

Shape byte_words_shape(const Filter& filter) {
  const Window& window = filter.window;
  return {(filter.output.height - 1) * window.stride_y + window.height, filter.output.width,
          filter.input.channels * round_up(window.width, word_bytes)};
}

PackedWeights pack_for_bytes(const Filter& filter, float pad_value, const Normalization& normalization) {
  const Window& window = filter.window;
  const int colours = filter.input.channels;
  const int row_words = divide_up(window.width, word_bytes);
  PackedWeights result = empty_words(filter, colours, window.height * row_words);
  result.pixel_words = row_words * colours;
  result.row_words = filter.output.width * result.pixel_words;
  for (int word = 0; word < result.words; ++word) {
    const int dy = word / row_words;
    result.taps.push_back({(std::int64_t{dy} * filter.output.width * row_words + word % row_words) * colours, dy, 0});
  }
  append_spare_taps(result.taps);

  const auto sign = [&](int tap, int colour, int output) {
    return sign_at(filter.weights, weight_row(filter, tap * colours + colour) + output);
  };
  std::vector<double> black;  // what a byte of 0 stands for
  for (int colour = 0; colour < colours; ++colour) {
    const double deviation = normalization.deviation[colour % normalization.deviation.size()];
    black.push_back(-normalization.mean[colour % normalization.mean.size()] / deviation);
    result.plane_scales.push_back(static_cast<float>(1 / (normalization.divisor * deviation)));
    for (int tap = 0; tap < filter.taps(); ++tap) {
      const int dx = tap % window.width;
      const int word = colour * result.words + tap / window.width * row_words + dx / word_bytes;
      for (int output = 0; output < filter.output.channels; ++output) {
        const std::uint64_t byte = static_cast<std::uint8_t>(sign(tap, colour, output));
        result.packed[result.index(word, output)] |= byte << dx % word_bytes * 8;
      }
    }
  }
  const auto black_instead_of_padding = [&](int tap, int output) {
    double sum = 0;
    for (int colour = 0; colour < colours; ++colour) sum += (black[colour] - pad_value) * sign(tap, colour, output);
    return sum;
  };
  const auto all_outside = [&](int output) {
    double sum = 0;
    for (int input = 0; input < filter.inputs(); ++input) sum += sign(input / colours, input % colours, output);
    return sum * pad_value;
  };
  result.byte_offsets = border_sums<float>(filter, result, black_instead_of_padding, all_outside);
  return result;
}

PackedWeights pack_for_reals(const Filter& filter) {
  const Weights& weights = filter.weights;
  PackedWeights result;
  result.padded_channels = round_up(filter.output.channels, group_channels);
  result.words = filter.inputs();
  result.reals.resize(table_size(result.words, result.padded_channels));
  for (int input = 0; input < result.words; ++input) {
    const std::size_t row = weight_row(filter, input);
    for (int output = 0; output < weights.outputs; ++output) {
      result.reals[result.index(input, output)] =
          weights.signs.empty() ? weights.values[row + output] : static_cast<float>(weights.signs[row + output]);
    }
  }
  return result;
}

bool suits_quads(const Filter& filter) {
  const Window& window = filter.window;
  if (window.width != 7 || window.stride_x != 2 || window.height > max_quad_rows ||
      filter.input.channels != quad_colours || filter.output.width % quad_pixels != 0) {
    return false;
  }
  // Whole numbers and short fractions give exact sums, which may tie with a threshold, so those are added as they are.
  const auto is_long = [](float weight) { return (std::bit_cast<std::uint32_t>(weight) & 0xFF) != 0; };
  return std::ranges::any_of(filter.weights.values, is_long);
}

PackedWeights pack_for_quads(const Filter& filter) {
  constexpr double points[quad_points - 1] = {1, -1, 2, -2, 0.5, -0.5};
  const Window& window = filter.window;
  PackedWeights result;
  result.padded_channels = round_up(filter.output.channels, group_channels);
  result.planes = quad_points;
  result.words = window.height * pair_numbers;
  result.reals.resize(table_size(quad_points * result.words, result.padded_channels));
  for (int word = 0; word < result.words; ++word) {
    for (int output = 0; output < filter.output.channels; ++output) {
      double taps[4] = {};
      for (int j = 0, number = word % pair_numbers; number < window.width * quad_colours; ++j, number += pair_numbers) {
        taps[j] = filter.weights
                      .values[weight_row(filter, word / pair_numbers * window.width * quad_colours + number) + output];
      }
      int at = word;
      for (const double point : points) {
        double value = taps[0] + point * (taps[1] + point * (taps[2] + point * taps[3]));
        for (const double other : points) value /= other == point ? 1 : point - other;
        result.reals[result.index(at, output)] = static_cast<float>(value);
        at += result.words;
      }
      result.reals[result.index(at, output)] = static_cast<float>(taps[3]);
    }
  }
  return result;
}

PackedWeights pack_thresholds(const Count& count, int channels) {
  PackedWeights result;
  result.padded_channels = round_up(channels, group_channels);
  result.words = count.steps;
  result.reals.resize(table_size(count.steps, result.padded_channels));
  std::vector<float> sorted(count.steps);
  for (std::size_t channel = 0; std::cmp_less(channel, channels); ++channel) {
    std::copy_n(&count.thresholds[channel * count.steps % count.thresholds.size()], count.steps, sorted.begin());
    std::ranges::sort(sorted);
    for (std::size_t i = 0; i < sorted.size(); ++i) result.reals[i * result.padded_channels + channel] = sorted[i];
  }
  return result;
}

}  // namespace millrace::bnn::detail
