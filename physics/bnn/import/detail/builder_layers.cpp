#include <cmath>
#include <utility>

#include "physics/bnn/import/detail/builder.hpp"

namespace millrace::bnn::detail {
namespace {

using Signs = std::vector<std::int8_t>;

bool pads(const Window& window) {
  return window.pad_top != 0 || window.pad_left != 0 || window.pad_bottom != 0 || window.pad_right != 0;
}

/// For weights that are +-s in each output channel: gives their signs and stores s as the scale. With `zeros_too`,
/// weights of 0 are allowed and give two sets of signs, whose mean they are. Other weights give nothing.
std::vector<Signs> factor_signs(Weights& weights, bool zeros_too) {
  // A straight-through estimator, w + (s sign(w) - w), rounds by the size of w, which may be a hundred times s.
  constexpr double tolerance = 1e-5;
  const std::size_t outputs = weights.outputs, rows = weights.values.size() / outputs;
  std::vector<float> largest(outputs, 0), least(outputs, HUGE_VALF);
  std::vector<double> total(outputs, 0);
  std::vector<std::size_t> zeros(outputs, 0);
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t output = 0; output < outputs; ++output) {
      const float size = std::abs(weights.values[row * outputs + output]);
      largest[output] = std::max(largest[output], size);
      if (size > 0) least[output] = std::min(least[output], size);
      zeros[output] += size == 0;
      total[output] += size;
    }
  }
  bool has_zeros = false;
  for (std::size_t output = 0; output < outputs; ++output) {
    if (!std::isfinite(total[output]) || least[output] < largest[output] * (1 - tolerance)) return {};
    has_zeros = has_zeros || (zeros[output] != 0 && zeros[output] != rows);
  }
  if (has_zeros && !zeros_too) return {};
  for (std::size_t output = 0; output < outputs; ++output) {
    weights.scale.push_back(static_cast<float>(total[output] / std::max<std::size_t>(rows - zeros[output], 1)));
  }
  const std::vector<float> values = std::exchange(weights.values, {});
  std::vector<Signs> sets(has_zeros ? 2 : 1, Signs(values.size()));
  std::ranges::transform(values, sets[0].begin(), [](float w) -> std::int8_t { return w >= 0 ? 1 : -1; });
  if (has_zeros) std::ranges::transform(values, sets[1].begin(), [](float w) -> std::int8_t { return w > 0 ? 1 : -1; });
  return sets;
}

}  // namespace

// A convolution takes this in as its own padding. For anything else it is a padded 1 x 1 convolution with the identity.
ValueId Builder::pad(ValueId x, const Window& margins, double value) {
  if (!pads(margins)) return x;
  const int channels = shape(x).channels;
  Weights identity{.outputs = channels, .values = std::vector<float>(budget_.spend({channels, channels}))};
  for (std::size_t at = 0; at < identity.values.size(); at += channels + 1) identity.values[at] = 1;
  const ValueId padded = emit(Convolution{margins, std::move(identity), static_cast<float>(value)}, {x});
  paddings_[padded] = {x, margins, value};
  return padded;
}

ValueId Builder::apply(WeightedLayer layer, ValueId x) {
  if (const auto found = paddings_.find(x); found != paddings_.end() && layer.window) {
    const Padding& padding = found->second;
    if (!pads(*layer.window) || padding.value == 0) {
      layer.window->pad_top += padding.margins.pad_top;
      layer.window->pad_left += padding.margins.pad_left;
      layer.window->pad_bottom += padding.margins.pad_bottom;
      layer.window->pad_right += padding.margins.pad_right;
      layer.pad_value = padding.value;
      x = padding.source;
    }
  }
  const Linear form = linear(x);
  const bool three_valued = as<Add>(form.source) && signum_arguments_.contains(form.source);
  const std::vector<Signs> sets = factor_signs(layer.weights, three_valued || sign_behind(form.source) != nullptr);
  if (sets.size() == 1) layer.weights.signs = sets[0];
  if (sets.empty() || (sets.size() == 1 && !three_valued)) return apply_to_signs(std::move(layer), x);

  // Inputs or weights with zeros are the mean of two sets of bits, and the layer is linear in both. Scaling last keeps
  // the sums exact.
  std::vector<ValueId> inputs{x};
  if (three_valued) {
    const auto half = [&](int side) { return affine(argument(form.source, side), form.scale * 2, form.shift); };
    inputs = {half(0), half(1)};
  }
  const Channels scale(std::exchange(layer.weights.scale, {}), 1), bias(std::exchange(layer.weights.bias, {}), 0);
  std::optional<ValueId> total;
  for (const Signs& signs : sets) {
    layer.weights.signs = signs;
    for (const ValueId input : inputs) {
      const ValueId term = apply_to_signs(layer, input);
      total = total ? emit(Add{}, {*total, term}) : term;
    }
  }
  if (sets.size() > 1) {
    warn(*total,
         "the weights are binary but for zeros (from Sign, groups or dilation), which doubles the layer's work");
  }
  return affine(*total, scale / static_cast<double>(sets.size() * inputs.size()), bias);
}

const Sign* Builder::sign_behind(ValueId x) const {
  while (as<MaxPool>(x) || as<Flatten>(x)) x = argument(x);
  return as<Sign>(x);
}

// Moves the a and b of an input a sign + b into binary weights, as activations of 0 and 1 need.
ValueId Builder::apply_to_signs(WeightedLayer layer, ValueId x) {
  Weights& weights = layer.weights;
  const Linear form = linear(x);
  const Channels pad_value = (layer.pad_value - form.shift) / form.scale, square = form.scale * form.scale;
  const bool padded = layer.window && pads(*layer.window);
  if (x != form.source && as<Sign>(form.source) && !weights.signs.empty() && square.uniform() && square[0] > 0 &&
      (!padded || pad_value.uniform())) {
    const std::size_t outputs = weights.outputs, channels = shape(x).channels;
    std::vector<double> offsets(outputs, 0);
    for (std::size_t row = 0; row < weights.signs.size() / outputs; ++row) {
      const double shift = form.shift[row % channels];
      const bool flip = form.scale[row % channels] < 0;
      for (std::size_t output = 0; output < outputs; ++output) {
        std::int8_t& sign = weights.signs[row * outputs + output];
        offsets[output] += sign * shift;
        if (flip) sign = static_cast<std::int8_t>(-sign);
      }
    }
    const Channels scale(weights.scale, 1);
    weights.bias = (Channels(weights.bias, 0) + scale * Channels(std::move(offsets))).floats();
    weights.scale = (scale * std::abs(form.scale[0])).floats();
    layer.pad_value = padded ? pad_value[0] : 0;
    x = form.source;
  }
  if (Channels(weights.scale, 1).is(1)) weights.scale.clear();
  if (Channels(weights.bias, 0).is(0)) weights.bias.clear();
  if (!layer.window) return emit(Dense{std::move(weights)}, {x});
  return emit(Convolution{*layer.window, std::move(weights), static_cast<float>(layer.pad_value)}, {x});
}

}  // namespace millrace::bnn::detail
