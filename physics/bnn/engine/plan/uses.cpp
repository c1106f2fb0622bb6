#include "physics/bnn/engine/plan/uses.hpp"

#include <algorithm>

#include "physics/bnn/engine/plan/steps.hpp"

namespace millrace::bnn::detail {
namespace {

bool halves(const Window& window) {
  return window.height == 2 && window.width == 2 && window.stride_y == 2 && window.stride_x == 2 &&
         window.pad_top + window.pad_left + window.pad_bottom + window.pad_right == 0;
}

}  // namespace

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
