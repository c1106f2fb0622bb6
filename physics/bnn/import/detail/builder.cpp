#include "physics/bnn/import/detail/builder.hpp"

#include <cmath>
#include <functional>
#include <utility>

namespace millrace::bnn::detail {
namespace {

template <class Function>
Channels zip(const Channels& a, const Channels& b, const Function& function) {
  std::vector<double> values(std::max(a.size(), b.size()));
  for (std::size_t channel = 0; channel < values.size(); ++channel) values[channel] = function(a[channel], b[channel]);
  return Channels(std::move(values));
}

using Signs = std::vector<std::int8_t>;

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

bool has_multiple(const Channels& values, double step, double relative_tolerance) {
  return values.any([&](double value) {
    // NaN is 0 / 0: a channel that is constant at the target.
    return std::isnan(value) ||
           (std::isfinite(value) && std::abs(std::remainder(value, step)) <= relative_tolerance * std::abs(value));
  });
}

}  // namespace

Channels::Channels(std::vector<double> values) : values_(std::move(values)) {
  if (!any([&](double value) { return value != values_[0]; })) values_.resize(1);
}

Channels::Channels(const std::vector<float>& values, double if_empty)
    : Channels(values.empty() ? std::vector{if_empty} : std::vector<double>(values.begin(), values.end())) {}

Channels operator+(const Channels& a, const Channels& b) { return zip(a, b, std::plus()); }
Channels operator-(const Channels& a, const Channels& b) { return zip(a, b, std::minus()); }
Channels operator*(const Channels& a, const Channels& b) { return zip(a, b, std::multiplies()); }
Channels operator/(const Channels& a, const Channels& b) { return zip(a, b, std::divides()); }

Builder::Builder(const Shape& input, Budget& budget)
    : network_(input), budget_(budget), facts_{{{Network::input}, 0}} {}

void Builder::unflatten_input(const Shape& image) {
  if (network_.nodes().size() == 1 && network_.input_shape().pixels() == 1) network_ = Network(image);
}

ValueId Builder::emit(Operation operation, std::vector<ValueId> inputs) {
  ValueId value = 0;
  try {
    value = network_.add(label_, std::move(operation), std::move(inputs));
  } catch (const InputError& error) {
    // The caller names the node, as it does for every error.
    const std::string_view message = error.what();
    const std::string prefix = "node \"" + label_ + "\": ";
    refuse(message.substr(message.starts_with(prefix) ? prefix.size() : 0));
  }
  Facts& facts = facts_.emplace_back(facts_of(value));
  facts.levels = levels_of(value);
  budget_.spend({static_cast<std::int64_t>(facts.linear.scale.size() + facts.linear.shift.size() + facts.rest.size())});
  return value;
}

Builder::Facts Builder::facts_of(ValueId value) const {
  const Facts& before = facts_[argument(value)];
  const auto mapped = [&](const Channels& scale, const Channels& shift) -> Facts {
    return {{before.linear.source, before.linear.scale * scale, before.linear.shift * scale + shift},
            before.rest * scale + shift};
  };
  if (const auto* affine = as<Affine>(value)) return mapped({affine->scale, 1}, {affine->shift, 0});
  if (const auto* divide = as<Divide>(value)) return mapped(1 / Channels(divide->divisor, 1), 0);
  if (const auto* layer = as<Convolution>(value)) return {{value}, {layer->weights.bias, 0}};
  if (const auto* layer = as<Dense>(value)) return {{value}, {layer->weights.bias, 0}};
  if (as<Add>(value)) return {{value}, before.rest + facts_[argument(value, 1)].rest};
  if (as<MaxPool>(value) || as<AveragePool>(value)) return {{value}, before.rest};
  return {{value}, 0};
}

ValueId Builder::affine(ValueId x, const Channels& scale, const Channels& shift) {
  if (scale.is(1) && shift.is(0)) return x;
  const Linear form = linear(x);
  if (const Sign* sign = as<Sign>(form.source)) {
    const Channels size = form.scale * scale * sign->scale;
    if (size.uniform() && size[0] > 0 && (form.shift * scale + shift).is(0)) {
      if (size.is(sign->scale)) return form.source;
      const ValueId scaled = emit(Sign{static_cast<float>(size[0])}, {argument(form.source)});
      if (warnings_.contains(form.source)) warnings_[scaled] = warnings_[form.source];
      return scaled;
    }
  }
  Affine operation;
  if (!scale.is(1)) operation.scale = scale.floats();
  if (!shift.is(0)) operation.shift = shift.floats();
  return emit(std::move(operation), {x});
}

// Finds a + b where b is a constant, or is (c - a).
std::optional<ValueId> Builder::cancel(ValueId a, ValueId b) {
  const Linear first = linear(a), second = linear(b);
  if (second.scale.is(0)) return affine(a, 1, second.shift);
  if (!as<Add>(second.source)) return {};
  for (const int side : {0, 1}) {
    const Linear term = linear(argument(second.source, side));
    if (term.source == first.source && (first.scale + second.scale * term.scale).is(0)) {
      const Channels shift = first.shift + second.scale * term.shift + second.shift;
      return affine(argument(second.source, 1 - side), second.scale, shift);
    }
  }
  return {};
}

ValueId Builder::sum(ValueId a, ValueId b) {
  const Linear first = linear(a), second = linear(b);
  if (first.source == second.source && (first.scale + second.scale).is(0)) {
    return affine(first.source, 0, first.shift + second.shift);
  }
  if (const auto left = cancel(a, b)) return *left;
  if (const auto left = cancel(b, a)) return *left;
  return emit(Add{}, {a, b});
}

ValueId Builder::count(ValueId x, Count thresholds) {
  const auto is_finite = [](float threshold) { return std::isfinite(threshold); };
  if (thresholds.steps > 1 || !std::ranges::all_of(thresholds.thresholds, is_finite))
    return emit(std::move(thresholds), {x});
  return affine(bipolar(affine(x, 1, 0 - Channels(thresholds.thresholds, 0))), 0.5, 0.5);
}

ValueId Builder::unsupported(ValueId x, const std::string& why) {
  const ValueId value = emit(Truncate{}, {x});
  errors_[value] = {label_, why};
  return value;
}

Network Builder::finish(ValueId output, std::vector<std::string>& warnings) {
  const std::vector<Node>& nodes = network_.nodes();
  std::vector<bool> needed(nodes.size());
  needed[output] = true;
  for (ValueId value = output; value > 0; --value) {
    for (const ValueId input : nodes[value].inputs) needed[input] = needed[input] || needed[value];
  }
  for (const auto& [value, error] : errors_) {
    if (needed[value]) refuse(error.label, ": ", error.text);
  }
  std::map<std::string, std::vector<std::string>> labels;
  for (const auto& [value, warning] : warnings_) {
    if (!needed[value]) continue;
    std::vector<std::string>& list = labels[warning.text];
    if (list.empty() || list.back() != warning.label) list.push_back(warning.label);
  }
  for (const auto& [text, list] : labels) {
    warnings.push_back(concat(list[0], list.size() > 1 ? concat(" and ", list.size() - 1, " more") : "", ": ", text));
  }

  // Leave out the rest, which may hold large weights and values that cannot be computed.
  Network result(network_.input_shape());
  std::vector<ValueId> renumbered(nodes.size(), Network::input);
  for (ValueId value = 1; value <= output; ++value) {
    if (!needed[value]) continue;
    std::vector<ValueId> inputs;
    for (const ValueId input : nodes[value].inputs) inputs.push_back(renumbered[input]);
    renumbered[value] = result.add(nodes[value].name, nodes[value].operation, std::move(inputs));
  }
  return result;
}

// A convolution takes this in as its own padding. For anything else it is a padded 1 x 1 convolution with the identity.
ValueId Builder::pad(ValueId x, const Window& margins, double value) {
  if (!margins.pads()) return x;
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
    if (!layer.window->pads() || padding.value == 0) {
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
  const bool on_signs = three_valued || sign_behind(x) != nullptr || as<Sign>(form.source) != nullptr;
  if (sets.empty() || (sets.size() == 1 && !on_signs)) {
    if (const auto result = apply_to_planes(layer, x)) return *result;
  }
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
  const bool padded = layer.window && layer.window->pads();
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

bool Builder::sum_can_equal(ValueId layer, const Weights& weights, const Channels& target) const {
  const Channels total = (target - Channels(weights.bias, 0)) / Channels(weights.scale, 1);
  // Sums of bits are whole numbers, and float32 rounds a near miss to a hit. Real sums hit round numbers, 0 above all.
  const Sign* sign = sign_behind(argument(layer));
  if (sign && !weights.signs.empty()) return has_multiple(total / sign->scale, 1, 0x1p-22);
  return has_multiple(total, 0x1p-8, 1e-12);
}

// Follows the value 0 back to the layers that x comes from. In doubt the answer is yes, which costs only time.
bool Builder::can_be_zero(ValueId x) const {
  constexpr int most_steps = 1000;
  std::vector<std::pair<ValueId, Channels>> open{{x, 0}};
  for (int step = 0; !open.empty(); ++step) {
    const Linear form = linear(open.back().first);
    const Channels target = (open.back().second - form.shift) / form.scale;
    open.pop_back();
    budget_.spend({static_cast<std::int64_t>(target.size())});
    const ValueId value = form.source;
    const auto reaches = [&](double level) { return target.any([&](double t) { return t == level; }); };
    if (step == most_steps || target.any([](double t) { return std::isnan(t); })) return true;

    if (const auto* convolution = as<Convolution>(value)) {
      if (paddings_.contains(value) || sum_can_equal(value, convolution->weights, target)) return true;
    } else if (const auto* dense = as<Dense>(value)) {
      if (sum_can_equal(value, dense->weights, target)) return true;
    } else if (const auto* sign = as<Sign>(value)) {
      if (reaches(sign->scale) || reaches(-sign->scale)) return true;
    } else if (signum_arguments_.contains(value)) {
      if (reaches(-1) || reaches(0) || reaches(1)) return true;
    } else if (as<Add>(value)) {
      if (has_multiple(target - facts_[value].rest, 0x1p-8, 1e-12)) return true;
      for (const int i : {0, 1}) open.emplace_back(argument(value, i), target - facts_[argument(value, 1 - i)].rest);
    } else if (const auto* clip = as<Clip>(value)) {
      if (reaches(clip->low) || reaches(clip->high)) return true;
      open.emplace_back(argument(value), target);
    } else if (const auto* prelu = as<PRelu>(value)) {
      open.emplace_back(argument(value), target);
      open.emplace_back(argument(value), target / Channels(prelu->slope, 1));
    } else if (const auto* pool = as<AveragePool>(value)) {
      const Channels& rest = facts_[value].rest;
      open.emplace_back(argument(value), target);
      open.emplace_back(argument(value), rest + (target - rest) * (1.0 * pool->window.height * pool->window.width));
      if (has_multiple(target - rest, 0x1p-8, 1e-12)) return true;
    } else if (as<MaxPool>(value)) {
      open.emplace_back(argument(value), target);
    } else if (const auto* widen = as<PadChannels>(value)) {
      if (reaches(0)) return true;
      std::vector<double> inner(target.uniform() ? 1 : shape(argument(value)).channels);
      for (std::size_t channel = 0; channel < inner.size(); ++channel) inner[channel] = target[widen->before + channel];
      open.emplace_back(argument(value), Channels(std::move(inner)));
    } else {
      return true;  // the image, for one
    }
  }
  return false;
}

// Finds the y in x = Sign(y) + 0.1 and its like, whose sign is +1 at y = 0.
std::optional<ValueId> Builder::repaired_signum(ValueId x) const {
  const Linear form = linear(x);
  const auto not_positive = [](double value) { return !(value > 0); };
  if (form.shift.any(not_positive) || (form.scale - form.shift).any(not_positive)) return {};
  const auto found = signum_arguments_.find(form.source);
  return found == signum_arguments_.end() ? std::nullopt : std::optional(found->second);
}

ValueId Builder::bipolar(ValueId x) {
  x = repaired_signum(x).value_or(x);
  for (const Clip* clip = as<Clip>(x); clip && clip->low < 0 && clip->high > 0; clip = as<Clip>(x)) x = argument(x);
  return emit(Sign{}, {x});
}

// A bit cannot hold the 0 that ONNX's Sign gives for 0. Where a model is built so that 0 occurs, Sign(x) becomes the
// mean of bipolar(x) and -bipolar(-x), which is exact. Elsewhere it becomes bipolar(x). Both are reported.
ValueId Builder::signum(ValueId x) {
  if (repaired_signum(x)) return bipolar(x);
  if (signum_arguments_.contains(x)) return x;
  ValueId result = bipolar(x);
  x = argument(result);
  if (can_be_zero(x)) {
    const ValueId mirrored = emit(Affine{.scale = {-1}}, {x});
    warn(mirrored,
         "Sign maps 0 to 0, and its input can be exactly zero. Those zeros are kept, which slows the next layer; "
         "BipolarQuant or Where(x >= 0, 1, -1) avoids that");
    const ValueId strict = affine(bipolar(mirrored), -0.5, 0);
    result = emit(Add{}, {affine(result, 0.5, 0), strict});
  } else {
    warn(result, "Sign maps 0 to 0. Only chance in rounding can make its input exactly zero; that then gives +1");
  }
  signum_arguments_[result] = x;
  return result;
}

}  // namespace millrace::bnn::detail
