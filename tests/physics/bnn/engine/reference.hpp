#pragma once

#include <vector>

#include "physics/bnn/network/network.hpp"

namespace millrace::bnn::test {

/// One image's logits, node by node in float32, with nothing folded or packed.
std::vector<float> evaluate(const Network& network, const std::vector<float>& image);

/// A convolution of +-1 inputs with `signs`, in integers.
std::vector<int> convolve_signs(const Convolution& convolution, const Shape& input, const Shape& output,
                                const std::vector<int>& image);

}  // namespace millrace::bnn::test
