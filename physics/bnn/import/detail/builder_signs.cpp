#include <cmath>
#include <utility>

#include "physics/bnn/import/detail/builder.hpp"

// A bit cannot hold the 0 that ONNX's Sign gives for 0. Where a model is built so that 0 occurs, Sign(x) becomes the
// mean of bipolar(x) and -bipolar(-x), which is exact. Elsewhere it becomes bipolar(x). Both are reported.
namespace millrace::bnn::detail {
namespace {

bool has_multiple(const Channels& values, double step, double relative_tolerance) {
  return values.any([&](double value) {
    // NaN is 0 / 0: a channel that is constant at the target.
    return std::isnan(value) ||
           (std::isfinite(value) && std::abs(std::remainder(value, step)) <= relative_tolerance * std::abs(value));
  });
}

}  // namespace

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
