#include "tests/physics/bnn/engine/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "core/build_config.hpp"

namespace millrace::bnn::test {
namespace {

using Values = std::vector<float>;

float at(const Values& per_channel, std::size_t channel) { return per_channel[channel % per_channel.size()]; }

/// For each output pixel, the input pixel under each tap.
std::vector<std::vector<std::optional<int>>> patches(const Window& window, const Shape& input, const Shape& output) {
  std::vector<std::vector<std::optional<int>>> result(output.pixels());
  for (int pixel = 0; pixel < output.pixels(); ++pixel) {
    for (int tap = 0; tap < window.height * window.width; ++tap) {
      const int y = pixel / output.width * window.stride_y - window.pad_top + tap / window.width;
      const int x = pixel % output.width * window.stride_x - window.pad_left + tap % window.width;
      const bool inside = y >= 0 && y < input.height && x >= 0 && x < input.width;
      result[pixel].push_back(inside ? std::optional(y * input.width + x) : std::nullopt);
    }
  }
  return result;
}

float multiply_add(float a, float b, float c) {
#if MILLRACE_BACKEND_CUDA || defined(FP_FAST_FMAF)
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

struct Evaluate {
  const Values& x;
  const Values& other;
  Shape input;
  Shape output;

  template <class Function>
  Values map(const Function& function) const {
    Values result(output.size());
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = function(i);
    return result;
  }

  Values operator()(const Convolution& convolution) const {
    const Weights& weights = convolution.weights;
    const Values w = weights.signs.empty() ? weights.values : Values(weights.signs.begin(), weights.signs.end());
    Values sums;
    for (const auto& patch : patches(convolution.window, input, output)) {
      Values pixel_sums(output.channels);
      const float* weight = w.data();
      for (const auto& pixel : patch) {
        for (int channel = 0; channel < input.channels; ++channel) {
          const float value = pixel ? x[*pixel * input.channels + channel] : convolution.pad_value;
          for (float& sum : pixel_sums) sum = multiply_add(value, *weight++, sum);
        }
      }
      sums.insert(sums.end(), pixel_sums.begin(), pixel_sums.end());
    }
    return Evaluate{sums, sums, output, output}(Affine{weights.scale, weights.bias});
  }
  Values operator()(const Dense& dense) const { return (*this)(Convolution{Window::covering(input), dense.weights}); }
  Values operator()(const Affine& affine) const {
    const Values scaled = affine.scale.empty() ? x : map([&](std::size_t i) { return x[i] * at(affine.scale, i); });
    return affine.shift.empty() ? scaled : map([&](std::size_t i) { return scaled[i] + at(affine.shift, i); });
  }
  Values operator()(const Divide& divide) const {
    return map([&](std::size_t i) { return x[i] / at(divide.divisor, i); });
  }
  Values operator()(const Sign& sign) const {
    return map([&](std::size_t i) { return x[i] >= 0 ? sign.scale : -sign.scale; });
  }
  Values operator()(const PRelu& prelu) const {
    return map([&](std::size_t i) { return x[i] >= 0 ? x[i] : x[i] * at(prelu.slope, i); });
  }
  Values operator()(const Clip& clip) const {
    return map([&](std::size_t i) { return std::clamp(x[i], clip.low, clip.high); });
  }
  Values operator()(const Truncate&) const {
    return map([&](std::size_t i) { return std::trunc(x[i]); });
  }
  Values operator()(const Count& count) const {
    return map([&](std::size_t i) {
      float reached = 0;
      for (int step = 0; step < count.steps; ++step)
        reached += x[i] >= at(count.thresholds, i * count.steps + step) ? 1 : 0;
      return reached;
    });
  }
  Values operator()(const Add&) const {
    return map([&](std::size_t i) { return x[i] + other[i]; });
  }
  Values operator()(const MaxPool& pool) const {
    return pooled(pool.window, [](const Values& taps) { return *std::max_element(taps.begin(), taps.end()); });
  }
  Values operator()(const AveragePool& pool) const {
    return pooled(pool.window, [&](const Values& taps) {
      const std::size_t count = pool.count_padding ? pool.window.height * pool.window.width : taps.size();
      return std::accumulate(taps.begin(), taps.end(), 0.0F) / static_cast<float>(count);
    });
  }
  Values operator()(const PadChannels& pad) const {
    return map([&](std::size_t i) {
      const int channel = static_cast<int>(i % output.channels) - pad.before;
      return channel >= 0 && channel < input.channels ? x[i / output.channels * input.channels + channel] : 0;
    });
  }
  Values operator()(const Flatten& flatten) const {
    if (!flatten.channels_first) return x;
    return map([&](std::size_t i) { return x[i % input.pixels() * input.channels + i / input.pixels()]; });
  }

  template <class Reduce>
  Values pooled(const Window& window, const Reduce& reduce) const {
    const auto all = patches(window, input, output);
    return map([&](std::size_t i) {
      Values taps;
      for (const auto& pixel : all[i / output.channels]) {
        if (pixel) taps.push_back(x[*pixel * input.channels + i % output.channels]);
      }
      return reduce(taps);
    });
  }
};

}  // namespace

Values evaluate(const Network& network, const Values& image) {
  std::vector<Values> values{image};
  for (ValueId value = 1; value <= network.output(); ++value) {
    const Node& node = network.nodes()[value];
    const Evaluate visitor{values[node.inputs.front()], values[node.inputs.back()], network.shape(node.inputs.front()),
                           node.shape};
    values.push_back(std::visit(visitor, node.operation));
  }
  return values.back();
}

std::vector<int> convolve_signs(const Convolution& convolution, const Shape& input, const Shape& output,
                                const std::vector<int>& image) {
  std::vector<int> sums;
  for (const auto& patch : patches(convolution.window, input, output)) {
    sums.resize(sums.size() + output.channels);
    const std::int8_t* sign = convolution.weights.signs.data();
    for (const auto& pixel : patch) {
      for (int channel = 0; channel < input.channels; ++channel) {
        const int value = pixel ? image[*pixel * input.channels + channel] : static_cast<int>(convolution.pad_value);
        for (auto sum = sums.end() - output.channels; sum != sums.end(); ++sum) *sum += value * *sign++;
      }
    }
  }
  return sums;
}

}  // namespace millrace::bnn::test
