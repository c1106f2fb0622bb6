#include "physics/bnn/network/network.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "core/error.hpp"

namespace millrace::bnn {
namespace {

Shape checked_shape(std::int64_t height, std::int64_t width, std::int64_t channels) {
  if (height < 1 || width < 1 || channels < 1) {
    throw InputError(fmt::format("a tensor of {} x {} x {} is empty", height, width, channels));
  }
  if (static_cast<double>(height) * width * channels > Network::max_tensor_size) {
    throw InputError(fmt::format("a tensor of {} x {} x {} exceeds the limit of {} elements", height, width, channels,
                                 Network::max_tensor_size));
  }
  return {static_cast<int>(height), static_cast<int>(width), static_cast<int>(channels)};
}

void check_finite(const std::vector<float>& values, const char* what) {
  if (!std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); })) {
    throw InputError(fmt::format("a {} is not finite", what));
  }
}

void check_per_channel(const std::vector<float>& values, int channels, const char* what, bool optional = true) {
  if (values.empty() ? !optional : values.size() != 1 && std::ssize(values) != channels) {
    throw InputError(fmt::format("the {} has {} values for {} channels", what, values.size(), channels));
  }
  check_finite(values, what);
}

void check_weights(const Weights& weights, std::int64_t inputs) {
  if (weights.outputs < 1 || static_cast<double>(inputs) * weights.outputs > Network::max_weights) {
    throw InputError(fmt::format("{} inputs x {} outputs is not between 1 and {} weights", inputs, weights.outputs,
                                 Network::max_weights));
  }
  if (!weights.signs.empty() && !weights.values.empty()) throw InputError("it has both signs and real weights");
  const std::int64_t count = std::ssize(weights.signs) + std::ssize(weights.values);
  if (count != inputs * weights.outputs) {
    throw InputError(fmt::format("it has {} weights for {} inputs x {} outputs", count, inputs, weights.outputs));
  }
  if (!std::all_of(weights.signs.begin(), weights.signs.end(), [](int sign) { return sign * sign == 1; })) {
    throw InputError("a binary weight is neither +1 nor -1");
  }
  check_finite(weights.values, "weight");
  check_per_channel(weights.scale, weights.outputs, "scale");
  check_per_channel(weights.bias, weights.outputs, "bias");
}

Shape slide(const Window& window, const Shape& input, int channels) {
  if (std::min({window.height, window.width, window.stride_y, window.stride_x}) < 1 ||
      std::min({window.pad_top, window.pad_left, window.pad_bottom, window.pad_right}) < 0) {
    throw InputError("kernel sizes and strides must be positive, and padding must not be negative");
  }
  const Shape padded = checked_shape(std::int64_t{input.height} + window.pad_top + window.pad_bottom,
                                     std::int64_t{input.width} + window.pad_left + window.pad_right, input.channels);
  if (window.height > padded.height || window.width > padded.width) {
    throw InputError(fmt::format("the {} x {} kernel is larger than the padded input of {} x {}", window.height,
                                 window.width, padded.height, padded.width));
  }
  return checked_shape((padded.height - window.height) / window.stride_y + 1,
                       (padded.width - window.width) / window.stride_x + 1, channels);
}

/// Checks an operation against its first input and gives the shape of its result.
struct ResultShape {
  Shape input;

  Shape operator()(const Convolution& convolution) const {
    const Window& window = convolution.window;
    const Shape result = slide(window, input, convolution.weights.outputs);
    check_weights(convolution.weights, std::int64_t{window.height} * window.width * input.channels);
    check_finite({convolution.pad_value}, "padding value");
    return result;
  }
  Shape operator()(const Dense& dense) const {
    check_weights(dense.weights, input.size());
    return checked_shape(1, 1, dense.weights.outputs);
  }
  Shape operator()(const Affine& affine) const {
    check_per_channel(affine.scale, input.channels, "scale");
    check_per_channel(affine.shift, input.channels, "shift");
    return input;
  }
  Shape operator()(const Divide& divide) const {
    check_per_channel(divide.divisor, input.channels, "divisor", false);
    if (std::count(divide.divisor.begin(), divide.divisor.end(), 0.0F) > 0) throw InputError("it divides by zero");
    return input;
  }
  Shape operator()(const Sign& sign) const {
    if (!std::isfinite(sign.scale) || sign.scale <= 0) throw InputError("the scale of a sign must be positive");
    return input;
  }
  Shape operator()(const PRelu& prelu) const {
    check_per_channel(prelu.slope, input.channels, "slope", false);
    return input;
  }
  Shape operator()(const Clip& clip) const {
    if (!(clip.low <= clip.high)) throw InputError("the lower bound is not below the upper one");
    return input;
  }
  Shape operator()(const Truncate&) const { return input; }
  Shape operator()(const Count& count) const {
    const std::int64_t size = std::ssize(count.thresholds);
    if (count.steps < 1 || count.steps > Count::max_steps) {
      throw InputError(fmt::format("it has {} thresholds for a channel, not 1 to {}", count.steps, Count::max_steps));
    }
    if (size != count.steps && size != std::int64_t{count.steps} * input.channels) {
      throw InputError(
          fmt::format("it has {} thresholds for {} channels x {} steps", size, input.channels, count.steps));
    }
    if (std::ranges::any_of(count.thresholds, [](float threshold) { return std::isnan(threshold); })) {
      throw InputError("a threshold is not a number");
    }
    return input;
  }
  Shape operator()(const Add&) const { return input; }
  Shape operator()(const MaxPool& pool) const { return pooled(pool.window); }
  Shape operator()(const AveragePool& pool) const { return pooled(pool.window); }
  Shape operator()(const PadChannels& pad) const {
    if (pad.before < 0 || pad.after < 0) throw InputError("padding must not be negative");
    return checked_shape(input.height, input.width, std::int64_t{input.channels} + pad.before + pad.after);
  }
  Shape operator()(const Flatten&) const { return {1, 1, static_cast<int>(input.size())}; }

  Shape pooled(const Window& window) const {
    if (std::max(window.pad_top, window.pad_bottom) >= window.height ||
        std::max(window.pad_left, window.pad_right) >= window.width) {
      throw InputError("the padding of a pool must be smaller than its kernel");
    }
    return slide(window, input, input.channels);
  }
};

}  // namespace

Affine batch_norm(const std::vector<float>& scale, const std::vector<float>& bias, const std::vector<float>& mean,
                  const std::vector<float>& variance, float epsilon) {
  if (bias.size() != scale.size() || mean.size() != scale.size() || variance.size() != scale.size()) {
    throw InputError("the scale, bias, mean and variance of a batch norm differ in length");
  }
  Affine affine;
  for (std::size_t channel = 0; channel < scale.size(); ++channel) {
    affine.scale.push_back(1.0F / std::sqrt(variance[channel] + epsilon) * scale[channel]);
    affine.shift.push_back(bias[channel] - mean[channel] * affine.scale.back());
  }
  return affine;
}

Network::Network(const Shape& input_shape) {
  nodes_.push_back({"input", Affine{}, {}, checked_shape(input_shape.height, input_shape.width, input_shape.channels)});
}

ValueId Network::add(std::string name, Operation operation, std::vector<ValueId> inputs) {
  Shape result;
  try {
    const std::size_t expected = std::holds_alternative<Add>(operation) ? 2 : 1;
    if (inputs.size() != expected) throw InputError(fmt::format("it has {} inputs, not {}", inputs.size(), expected));
    for (const ValueId value : inputs) {
      if (value < 0 || value >= std::ssize(nodes_)) throw InputError("an input is not an earlier node");
    }
    const Shape& first = shape(inputs.front());
    const Shape& last = shape(inputs.back());
    if (first != last) {
      throw InputError(fmt::format("it adds {} x {} x {} to {} x {} x {}", first.height, first.width, first.channels,
                                   last.height, last.width, last.channels));
    }
    result = std::visit(ResultShape{first}, operation);
  } catch (const InputError& error) {
    throw InputError(fmt::format("node \"{}\": {}", name, error.what()));
  }
  nodes_.push_back({std::move(name), std::move(operation), std::move(inputs), result});
  output_ = static_cast<ValueId>(nodes_.size()) - 1;
  return output_;
}

void Network::set_output(ValueId value) {
  if (value < 0 || value >= std::ssize(nodes_)) throw std::out_of_range("Network::set_output: no such node");
  output_ = value;
}

}  // namespace millrace::bnn
