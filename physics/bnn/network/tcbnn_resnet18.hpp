#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "physics/bnn/network/network.hpp"

namespace millrace::bnn {

/// Supplies the 39 tensors of TCBNN's ResNet-18, which are asked for in the order of its weight file.
struct TcbnnTensors {
  std::function<std::vector<std::int8_t>(std::int64_t count)> signs;  ///< a layer's weights
  std::function<std::vector<float>(std::int64_t count)> reals;        ///< thresholds; at the end, scales and biases
};

/// The binary ResNet-18 of Li and Su's TCBNN, for 224 x 224 x 3 images and 1000 classes.
Network tcbnn_resnet18(const TcbnnTensors& tensors);

}  // namespace millrace::bnn
