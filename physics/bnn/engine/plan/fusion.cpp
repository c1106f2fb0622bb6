#include "physics/bnn/engine/plan/fusion.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace millrace::bnn::detail {
namespace {

constexpr float largest = std::numeric_limits<float>::max();
/// No value reaches it, so the bit is the flip.
constexpr float never = std::numeric_limits<float>::quiet_NaN();

struct OneValue {
  float& value;
  float operand;

  template <StepKind Kind>
  void apply() {
    value = apply_step<Kind>(value, operand);
  }
  void truncate() { value = std::trunc(value); }
  static void add_shortcut() { throw std::logic_error("a shortcut cannot be folded into a threshold"); }
};

bool fires(const std::vector<Step>& steps, int channel, float value) {
  for (const Step& step : steps) {
    dispatch_step(step.kind, OneValue{value, step.operand_of(channel)});
    value = std::clamp(value, -largest, largest);  // An infinity times a scale of zero would have no sign.
  }
  return value >= 0;
}

/// Counts the floats in their order, with 0 at 0.
float float_number(std::int64_t rank) {
  const auto size = std::bit_cast<float>(static_cast<std::int32_t>(std::abs(rank)));
  return rank < 0 ? -size : size;
}

void clear_thresholds(Stage& stage) {
  stage.thresholds.assign(round_up(stage.shape.channels, group_channels), never);
  stage.flips.assign(stage.thresholds.size() / group_channels, 0);
}

void set_bit(std::vector<std::uint64_t>& words, int index, bool bit) {
  words[index / group_channels] |= std::uint64_t{bit} << index % group_channels;
}

bool halves(const Window& window) {
  return window.height == 2 && window.width == 2 && window.stride_y == 2 && window.stride_x == 2 && !window.pads();
}

}  // namespace

std::optional<std::vector<Step>> steps_of(const Operation& operation) {
  std::vector<Step> steps;
  if (const auto* affine = std::get_if<Affine>(&operation)) {
    if (!affine->scale.empty()) steps.push_back({StepKind::multiply, affine->scale});
    if (!affine->shift.empty()) steps.push_back({StepKind::add, affine->shift});
  } else if (const auto* divide = std::get_if<Divide>(&operation)) {
    steps.push_back({StepKind::divide, divide->divisor});
  } else if (const auto* prelu = std::get_if<PRelu>(&operation)) {
    steps.push_back({StepKind::leak, prelu->slope});
  } else if (const auto* clip = std::get_if<Clip>(&operation)) {
    if (clip->low >= -largest) steps.push_back({StepKind::at_least, {clip->low}});
    if (clip->high <= largest) steps.push_back({StepKind::at_most, {clip->high}});
  } else if (std::holds_alternative<Truncate>(operation)) {
    steps.push_back({StepKind::truncate});
  } else {
    return std::nullopt;
  }
  return steps;
}

bool monotone(const Step& step) {
  if (step.kind != StepKind::leak) return step.kind != StepKind::add_shortcut;
  return std::all_of(step.operand.begin(), step.operand.end(), [](float slope) { return slope >= 0; });
}

std::vector<std::uint64_t> falling_channels(const std::vector<Step>& steps, int channels) {
  std::vector<std::uint64_t> words(divide_up(channels, group_channels));
  for (int channel = 0; channel < channels; ++channel) {
    const auto reversals = std::count_if(steps.begin(), steps.end(), [&](const Step& step) {
      return (step.kind == StepKind::multiply || step.kind == StepKind::divide) && step.operand_of(channel) < 0;
    });
    set_bit(words, channel, reversals % 2 == 1);
  }
  return words;
}

void fold_into_thresholds(const std::vector<Step>& steps, Stage& stage) {
  clear_thresholds(stage);
  for (int channel = 0; channel < stage.shape.channels; ++channel) {
    const bool flip = fires(steps, channel, -largest);
    set_bit(stage.flips, channel, flip);
    if (fires(steps, channel, largest) == flip) continue;
    std::int64_t high = std::bit_cast<std::int32_t>(largest);
    for (std::int64_t low = -high; high - low > 1;) {
      const std::int64_t middle = low + (high - low) / 2;
      (fires(steps, channel, float_number(middle)) == flip ? low : high) = middle;
    }
    stage.thresholds[channel] = float_number(high);
  }
}

void flatten_thresholds(Stage& stage) {
  const int channels = stage.shape.channels;
  const std::vector<float> thresholds = stage.thresholds;
  const std::vector<std::uint64_t> flips = stage.flips;
  stage.kind = StageKind::flatten_rows;
  stage.shape = {1, 1, static_cast<int>(stage.shape.size())};
  clear_thresholds(stage);
  for (int index = 0; index < stage.shape.channels; ++index) {
    const int channel = index % channels;
    stage.thresholds[index] = thresholds[channel];
    set_bit(stage.flips, index, (flips[channel / group_channels] >> channel % group_channels & 1) != 0);
  }
}

void find_whole_numbers(const std::vector<PlannedTensor>& tensors, Stage& stage) {
  const auto fits = [&](TensorId id) { return id == no_tensor || tensors[id].element == Element::int16; };
  const bool adds = stage.shortcut != no_tensor;
  if (stage.kind != StageKind::bit_convolution || std::ssize(stage.steps) != (adds ? 1 : 0) || !fits(stage.shortcut) ||
      !fits(stage.stored)) {
    return;
  }
  const double bound =
      1.0 * group_channels * stage.weights.words + (adds ? std::ceil(tensors[stage.shortcut].bound) : 0);
  std::vector<double> limits;
  double farthest = 0;
  for (const double threshold : stage.thresholds) {
    limits.push_back(threshold <= bound ? std::ceil(std::max(threshold, -bound)) - 1 : bound);
    farthest = std::max(farthest, std::abs(limits.back()));
  }
  stage.whole = bound + farthest < std::numeric_limits<std::int16_t>::max();
  if (stage.whole) stage.limits.assign(limits.begin(), limits.end());
}

Uses::Uses(const Network& network)
    : nodes_(network.nodes()), readers_(nodes_.size()), fused_into_shortcut_(nodes_.size()) {
  readers_[network.output()].push_back(caller);
  for (ValueId value = network.output(); value > Network::input; --value) {
    if (readers_[value].empty()) continue;
    for (const ValueId input : nodes_[value].inputs) readers_[input].push_back(value);
  }
  for (ValueId value = network.output(); value > Network::input; --value) {
    if (readers_[value].empty() || as<Add>(value) == nullptr) continue;
    if (!mark_shortcut(nodes_[value].inputs[1])) mark_shortcut(nodes_[value].inputs[0]);
  }
}

bool Uses::mark_shortcut(ValueId value) {
  const ValueId added = value;
  const auto* pad = as<PadChannels>(value);
  if (pad != nullptr && pad->before == 0 && only_reader(value) &&
      nodes_[nodes_[value].inputs[0]].shape.channels % group_channels == 0) {
    fused_into_shortcut_[value] = true;
    value = nodes_[value].inputs[0];
  }
  const auto* pool = as<MaxPool>(value);
  if (pool != nullptr && halves(pool->window) && only_reader(value)) fused_into_shortcut_[value] = true;
  return fused_into_shortcut_[added];
}

ShortcutSource Uses::shortcut_source(ValueId value) const {
  ShortcutSource source{value};
  while (fused_into_shortcut_[source.value]) {
    source = {nodes_[source.value].inputs[0], as<MaxPool>(source.value) != nullptr};
  }
  return source;
}

std::optional<ValueId> Uses::only_reader(ValueId value) const {
  if (readers_[value].size() != 1 || readers_[value][0] == caller) return std::nullopt;
  return readers_[value][0];
}

bool Uses::only_dense_reads(ValueId value) const {
  const auto dense = [&](ValueId reader) { return as<Dense>(reader) != nullptr; };
  return std::all_of(readers_[value].begin(), readers_[value].end(), [&](ValueId reader) {
    return dense(reader) || (as<Flatten>(value) == nullptr && as<Flatten>(reader) != nullptr &&
                             std::all_of(readers_[reader].begin(), readers_[reader].end(), dense));
  });
}

std::optional<SignPath> Uses::sign_path(ValueId first_node) const {
  if (first_node == caller) return std::nullopt;
  SignPath path;
  for (std::optional<ValueId> node = first_node; node; node = only_reader(*node)) {
    path.nodes.push_back(*node);
    if (as<Sign>(*node) != nullptr) return path;
    if (as<MaxPool>(*node) != nullptr && !path.pool) {
      path.pool = node;
      continue;
    }
    const auto steps = steps_of(nodes_[*node].operation);
    if (!steps || !std::all_of(steps->begin(), steps->end(), monotone)) break;
    path.steps.insert(path.steps.end(), steps->begin(), steps->end());
    if (path.pool) path.steps_after_pool.insert(path.steps_after_pool.end(), steps->begin(), steps->end());
  }
  return std::nullopt;
}

}  // namespace millrace::bnn::detail
