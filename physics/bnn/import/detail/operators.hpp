#pragma once

#include <map>
#include <string_view>

#include "physics/bnn/import/detail/builder.hpp"
#include "physics/bnn/import/detail/call.hpp"

// ONNX operators on tensors that depend on the image.
namespace millrace::bnn::detail {

using OperatorTable = std::map<std::string_view, Activation (*)(const Call&, Builder&)>;

const OperatorTable& elementwise_operators();
const OperatorTable& layer_operators();
const OperatorTable& layout_operators();

/// Follows an operator's result through the three cases of a sign, and makes it one bit if it has only two values.
Activation with_sign_cases(const Call& call, Activation result, Builder& builder);

/// Whether both orders of Activation::channels_first are the same.
inline bool has_one_order(const Shape& shape) { return shape.channels == 1 || shape.pixels() == 1; }

/// The same view, of a value that is a vector.
Activation as_vector(const Activation& x, Builder& builder);

/// The shape of a value that ONNX sees as (batch, channel, row, column).
Shape image_shape(const Activation& x, const Builder& builder);
Activation as_image(ValueId value, const Activation& batch_of, const Builder& builder);

inline constexpr int max_extent = 1 << 16;
/// A kernel size, stride or padding as an int.
int small(std::int64_t value);

}  // namespace millrace::bnn::detail
