// Layers whose inputs and weights have up to four evenly spaced values. Each is then a constant plus one or two planes
// of signs, and the layer is a sum of one-bit layers: one for each pair of planes. The sums are exact, and are scaled
// last.

#include <array>
#include <cmath>

#include "physics/bnn/import/detail/builder.hpp"

namespace millrace::bnn::detail {
namespace {

/// With fewer channels, planes in words of 64 are mostly padding, and reals are faster.
constexpr int least_channels = 16;

/// What each plane's sign counts, in steps from the middle of so many levels.
std::vector<double> shares_of(int levels) {
  if (levels == 2) return {0.5};
  return {levels == 3 ? 0.5 : 1, 0.5};
}

/// Level 0 is the lowest. Two or four levels are binary numbers; the middle one of three is +1 and -1.
std::int8_t sign_in_plane(int levels, int level, std::size_t plane) {
  const bool set = levels == 4 ? (level >> (1 - plane) & 1) != 0 : level > static_cast<int>(plane);
  return set ? 1 : -1;
}

/// Weights that are unit (level - middle + centre), with a unit for each output.
struct WeightLevels {
  int count;
  double centre;
  std::vector<double> units;
  std::vector<std::int8_t> levels;
};

/// Nothing unless all weights fit these levels, whose unit may have either sign.
std::optional<WeightLevels> fit_levels(const Weights& weights, int count, double centre) {
  // As for one-bit weights, a straight-through estimator may have left its rounding.
  constexpr double tolerance = 1e-5;
  const std::size_t outputs = weights.outputs;
  const double lowest = centre - (count - 1) / 2.0;
  const auto level_of = [&](double weight, double unit) {
    const double level = weight / unit - lowest, nearest = std::nearbyint(level);
    return nearest >= 0 && nearest < count && std::abs(level - nearest) <= tolerance ? static_cast<int>(nearest) : -1;
  };
  WeightLevels result{count, centre, {}, std::vector<std::int8_t>(weights.values.size())};
  for (std::size_t output = 0; output < outputs; ++output) {
    double extreme = 0;
    for (std::size_t i = output; i < weights.values.size(); i += outputs) {
      if (!(std::abs(weights.values[i]) <= std::abs(extreme))) extreme = weights.values[i];
    }
    // The extreme is the outermost level, unless the channel does not use that.
    const auto fits = [&](double unit) {
      if (!std::isfinite(unit)) return false;
      for (std::size_t i = output; i < weights.values.size(); i += outputs) {
        result.levels[i] = static_cast<std::int8_t>(extreme == 0 ? 0 : level_of(weights.values[i], unit));
        if (result.levels[i] < 0) return false;
      }
      result.units.push_back(unit);
      return true;
    };
    if (!fits(extreme / lowest) && !fits(extreme / (lowest + count - 1))) return {};
  }
  return result;
}

std::optional<WeightLevels> weight_levels(const Weights& weights) {
  if (!weights.signs.empty()) {
    WeightLevels result{2, 0, {}, {}};
    for (const std::int8_t sign : weights.signs) result.levels.push_back(sign > 0 ? 1 : 0);
    for (const float scale : weights.scale) result.units.push_back(2.0 * scale);
    return result;
  }
  // -1 to 1, -3 to 3 in twos, -2 to 1, and 0 to 3.
  for (const auto& [count, centre] : {std::pair{3, 0.0}, {4, 0.0}, {4, -0.5}, {4, -1.5}}) {
    if (auto result = fit_levels(weights, count, centre)) return result;
  }
  return {};
}

/// Each plane's value outside the image; nothing if the planes cannot hold it.
std::optional<std::array<float, 2>> padding_of_planes(const Levels& levels, double pad_value) {
  const double level = (pad_value - levels.lowest) / levels.step;
  // A level that is only rounded differently counts.
  const auto is = [&](double exact) { return std::abs(level - exact) <= 1e-6; };
  if (is((levels.count - 1) / 2.0)) return std::array<float, 2>{};
  for (int i = 0; i < levels.count; ++i) {
    if (is(i)) return std::array{1.0F * sign_in_plane(levels.count, i, 0), 1.0F * sign_in_plane(levels.count, i, 1)};
  }
  return {};
}

}  // namespace

void Builder::declare_whole(ValueId x, double low, double high) {
  if (high > low && high - low < Levels::most) facts_[x].levels = {static_cast<int>(high - low) + 1, low, 1};
}

Levels Builder::levels_of(ValueId value) const {
  const Levels& before = facts_[argument(value)].levels;
  const auto mapped = [&](const Channels& scale, const Channels& shift) -> Levels {
    if (!scale.uniform() || !shift.uniform() || !std::isnormal(static_cast<float>(before.step * scale[0]))) return {};
    const Levels after{before.count, before.lowest * scale[0] + shift[0], before.step * scale[0]};
    // Beside a large shift, float32 would not hold the steps.
    return std::abs(after.lowest) <= 256 * std::abs(after.step) ? after : Levels{};
  };
  if (const auto* sign = as<Sign>(value)) return {2, -sign->scale, 2.0 * sign->scale};
  if (const auto* count = as<Count>(value)) return {count->steps < Levels::most ? count->steps + 1 : 0};
  if (const auto* affine = as<Affine>(value)) return mapped({affine->scale, 1}, {affine->shift, 0});
  if (const auto* divide = as<Divide>(value)) return mapped(1 / Channels(divide->divisor, 1), 0);
  return as<MaxPool>(value) || as<Flatten>(value) ? before : Levels{};
}

const std::vector<ValueId>& Builder::planes_of(ValueId x, bool flatten) {
  std::vector<ValueId>& planes = planes_[{x, flatten}];
  if (!planes.empty()) return planes;
  const Levels levels = facts_[x].levels;
  if (flatten) x = emit(Flatten{false}, {x});
  // Every comparison is half a step from the levels, so no rounding matters.
  const auto from = [&](double level) { return affine(x, 1 / levels.step, -levels.lowest / levels.step - level); };
  const auto sign = [&](ValueId y) { return as<Sign>(y) && as<Sign>(y)->scale == 1 ? y : emit(Sign{}, {y}); };
  const auto size = [&](ValueId y) { return emit(PRelu{{-1}}, {y}); };
  if (levels.count == 2) return planes = {sign(affine(from(0.5), 2, 0))};
  if (levels.count == 3) return planes = {sign(from(0.5)), sign(from(1.5))};
  // ||level - 1| - 1| is 0, 1, 0, 1.
  return planes = {sign(from(1.5)), sign(affine(size(affine(size(from(1)), 1, -1)), 1, -0.5))};
}

std::optional<ValueId> Builder::apply_to_planes(const WeightedLayer& layer, ValueId x) {
  const Levels levels = facts_[x].levels;
  const Shape input = shape(x);
  if (levels.count == 0 || (layer.window ? input.channels : input.size()) < least_channels) return {};
  const bool padded = layer.window && layer.window->pads();
  const auto padding = padded ? padding_of_planes(levels, layer.pad_value) : std::array<float, 2>{};
  const std::optional<WeightLevels> weights = padding ? weight_levels(layer.weights) : std::nullopt;
  if (!weights) return {};

  const std::vector<ValueId> planes = planes_of(x, !layer.window && input.pixels() > 1 && input.channels % 64 != 0);
  const std::vector<double> input_shares = shares_of(levels.count), weight_shares = shares_of(weights->count);
  const int outputs = layer.weights.outputs;
  const auto add = [&](std::optional<ValueId>& total, ValueId term) {
    total = total ? emit(Add{}, {*total, term}) : term;
  };
  const auto add_products = [&](std::optional<ValueId>& total, Weights signs, double share) {
    for (std::size_t i = 0; i < planes.size(); ++i) {
      signs.scale = {static_cast<float>(share * input_shares[i])};
      add(total,
          emit(layer.window ? Operation(Convolution{*layer.window, signs, (*padding)[i]}) : Dense{signs}, {planes[i]}));
    }
  };
  std::optional<ValueId> total;
  if (weights->centre != 0) {
    // The centre multiplies the sum of a patch, which is the same for all outputs.
    std::optional<ValueId> patch_sum;
    add_products(patch_sum, {1, std::vector<std::int8_t>(weights->levels.size() / outputs, 1)}, weights->centre);
    total = emit(Convolution{{}, {outputs, std::vector<std::int8_t>(outputs, 1)}}, {patch_sum.value()});
  }
  for (std::size_t plane = 0; plane < weight_shares.size(); ++plane) {
    Weights signs{outputs, weights->levels};
    for (std::int8_t& sign : signs.signs) sign = sign_in_plane(weights->count, sign, plane);
    add_products(total, std::move(signs), weight_shares[plane]);
  }

  // The input's middle multiplies the sum of an output's weights.
  const double middle = levels.lowest / levels.step + (levels.count - 1) / 2.0;
  std::vector<double> sums(outputs);
  for (auto level = weights->levels.begin(); level != weights->levels.end();) {
    for (double& sum : sums) sum += *level++ - (weights->count - 1) / 2.0 + weights->centre;
  }
  const ValueId whole = affine(total.value(), 1, Channels(std::move(sums)) * middle);
  return affine(whole, Channels(weights->units) * levels.step, Channels(layer.weights.bias, 0));
}

}  // namespace millrace::bnn::detail
