#pragma once

#include "physics/bnn/engine/plan/options.hpp"
#include "physics/bnn/engine/plan/packing.hpp"

namespace millrace::bnn::detail {

using TensorId = int;
inline constexpr TensorId no_tensor = -1;
/// The caller's memory; all other tensors lie in the workspace.
inline constexpr TensorId images_tensor = 0;
inline constexpr TensorId logits_tensor = 1;

struct PlannedTensor {
  Element element = Element::float32;
  Shape shape{};
  int stride = 0;
  float magnitude = 1;     ///< of bits
  double bound = 0;        ///< on the size of int16 values
  std::size_t offset = 0;  ///< in the workspace, for a batch of one

  /// For one image.
  std::size_t bytes() const {
    constexpr int element_bits[] = {1, 8, 16, 32};
    return static_cast<std::size_t>(shape.pixels()) * stride * element_bits[static_cast<int>(element)] / 8;
  }
};

struct Step {
  StepKind kind;
  std::vector<float> operand{};  ///< per channel, or one for all

  float operand_of(int channel) const { return operand.empty() ? 0 : operand[operand.size() == 1 ? 0 : channel]; }
};

enum class StageKind : std::uint8_t {
  bit_convolution,
  byte_convolution,
  real_convolution,
  normalize,   ///< bytes to floats
  byte_words,  ///< for each padded row, output column and colour, the bytes under the window's row
  copy,
  count,  ///< of the thresholds that a number reaches
  flatten_rows,
  flatten_channels,
  max_pool,
  average_pool,
  average_pool_with_padding,
  bit_pool,  ///< OR of the window, or AND where a flip is set
};

/// One kernel launch: a source of values and the epilogue that is fused into it.
struct Stage {
  StageKind kind = StageKind::copy;
  TensorId input = no_tensor;
  Shape shape{};
  Window window{};
  float pad_value = 0;
  int first_channel = 0;
  PackedWeights weights{};
  double multiply_adds = 0;  ///< for one image

  std::vector<Step> steps{};
  TensorId shortcut = no_tensor;
  bool pool_shortcut = false;
  TensorId stored = no_tensor;
  TensorId bits = no_tensor;
  std::vector<float> thresholds{};
  std::vector<std::uint64_t> flips{};
  bool whole = false;  ///< see Epilogue
  std::vector<std::int16_t> limits{};

  bool convolves() const { return kind <= StageKind::real_convolution; }
};

struct Plan {
  std::vector<PlannedTensor> tensors;
  std::vector<Stage> stages;
  std::vector<float> byte_values;   ///< (channel, byte): the normalisation
  std::size_t workspace_bytes = 0;  ///< for a batch of one
};

/// Folds and fuses a network into stages. Throws InputError if the options do not fit it.
Plan make_plan(const Network& network, const ExecutorOptions& options);

}  // namespace millrace::bnn::detail
