#pragma once

// Which nodes can become part of the stage before them, and the steps and thresholds that they turn into.

#include "physics/bnn/engine/plan/plan.hpp"

namespace millrace::bnn::detail {

/// The steps of an operation that maps each number to a number; nothing for any other.
std::optional<std::vector<Step>> steps_of(const Operation& operation);

/// Whether the step, in each channel, never rises or never falls.
bool monotone(const Step& step);

/// A bit for each channel in which these monotone steps reverse the order of values.
std::vector<std::uint64_t> falling_channels(const std::vector<Step>& steps, int channels);

/// Sets thresholds and flips that give, for every finite float, the sign that it has after these monotone steps. They
/// are found by bisection on the steps themselves, so ties and rounding are those of float32.
void fold_into_thresholds(const std::vector<Step>& steps, Stage& stage);

/// Makes a stage that only thresholds write its pixels as one vector, which wastes no bits on few channels.
void flatten_thresholds(Stage& stage);

/// Sets `whole` and the limits of a bit convolution whose epilogue can work in int16.
void find_whole_numbers(const std::vector<PlannedTensor>& tensors, Stage& stage);

/// Nodes that lead from a value to a Sign through monotone steps and at most one max pool, and have no other use.
struct SignPath {
  std::vector<ValueId> nodes;  ///< The Sign is the last.
  std::vector<Step> steps;
  std::optional<ValueId> pool;
  std::vector<Step> steps_after_pool;  ///< the tail of `steps`
};

/// What an Add reads in place of a 2 x 2 max pool and added channels, which then need no stage.
struct ShortcutSource {
  ValueId value;
  bool pooled = false;
};

/// Who reads each value of a network, and the patterns that can be fused.
class Uses {
 public:
  /// Stands among the readers of the network's output.
  static constexpr ValueId caller = -1;

  explicit Uses(const Network& network);

  /// Empty for a node that does not lead to the output.
  const std::vector<ValueId>& readers(ValueId value) const { return readers_[value]; }
  /// The node that reads it, if nothing else does.
  std::optional<ValueId> only_reader(ValueId value) const;
  /// Whether all readers are dense layers, directly or after a Flatten.
  bool only_dense_reads(ValueId value) const;
  std::optional<SignPath> sign_path(ValueId first_node) const;
  bool fused_into_shortcut(ValueId value) const { return fused_into_shortcut_[value]; }
  ShortcutSource shortcut_source(ValueId value) const;

  /// Null if the node is of another kind.
  template <class Kind>
  const Kind* as(ValueId value) const {
    return value == caller ? nullptr : std::get_if<Kind>(&nodes_[value].operation);
  }

 private:
  bool mark_shortcut(ValueId value);

  const std::vector<Node>& nodes_;
  std::vector<std::vector<ValueId>> readers_;
  std::vector<bool> fused_into_shortcut_;
};

}  // namespace millrace::bnn::detail
