#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "physics/bnn/import/detail/onnx_file.hpp"
#include "physics/bnn/network/network.hpp"

namespace millrace::bnn::detail {

/// What a tensor holds where `source` is below, at and above zero. An infinity stands for the source's own value.
struct SignCases {
  ValueId source;
  std::array<double, 3> values;
};

/// A tensor of the graph that depends on the image. Reshapes and transposes change only this view of the value.
struct Activation {
  ValueId value = Network::input;
  Dims dims;                   ///< as ONNX sees them; the first is the batch
  bool channels_first = true;  ///< `dims` run through the value as (channel, row, column), else (row, column, channel)
  bool mask = false;           ///< the result of a comparison: 1 or 0
  bool last = false;           ///< stands for a softmax of the value, so that only the output may use it
  std::optional<SignCases> cases{};

  [[nodiscard]] Activation holding(ValueId other) const { return {other, dims, channels_first}; }
};

using Operand = std::variant<Tensor, Activation>;

/// A node with its inputs. The accessors throw InputError where an input is absent or of the other kind.
struct Call {
  const OnnxNode& node;
  std::vector<std::optional<Operand>> inputs;
  std::int64_t opset;
  Budget& budget;

  [[nodiscard]] bool has(std::size_t i) const { return i < inputs.size() && inputs[i].has_value(); }
  [[nodiscard]] bool is_constant(std::size_t i) const { return std::holds_alternative<Tensor>(operand(i)); }
  [[nodiscard]] const Operand& operand(std::size_t i) const;
  [[nodiscard]] const Tensor& constant(std::size_t i) const;
  [[nodiscard]] const Activation& activation(std::size_t i) const;
  [[nodiscard]] const Activation& first_activation() const;
  [[nodiscard]] const Dims& dims(std::size_t i) const;
  /// A list that was an attribute in older opsets and is input i in newer ones.
  [[nodiscard]] Dims list(std::string_view attribute, std::size_t i, const Dims& fallback = {}) const;
  [[nodiscard]] double number(std::string_view attribute, std::size_t i, double fallback) const;
};

// What constants and activations have in common. Each takes the shape of input 0.

/// The result's shape if the node is a Reshape, Flatten, Squeeze, Unsqueeze or Identity.
std::optional<Dims> reshaped(const Call& call);
Dims permutation(const Call& call);

struct Reduction {
  std::vector<bool> axes;
  Dims kept_dims, dims;  ///< with ones for the reduced axes, and as the node asks
};
Reduction reduction(const Call& call);

struct Selection {
  Dims starts, steps, dims;
};
Selection slice_selection(const Call& call);

/// QONNX's Quant: the range of its integers.
struct Quantizer {
  bool bipolar;
  double low, high;
  std::string_view rounding;
};
Quantizer quantizer(const Call& call);

/// Evaluates a node whose inputs are all constant.
Tensor fold_constants(const Call& call);

}  // namespace millrace::bnn::detail
