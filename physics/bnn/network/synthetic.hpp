#pragma once

#include <cstdint>
#include <span>

#include "physics/bnn/network/network.hpp"

namespace millrace::bnn {

inline constexpr Shape synthetic_image_shape{224, 224, 3};

/// TCBNN's ResNet-18 with drawn weights. On the synthetic images every sum in it is exact, so all paths agree in every
/// bit. Member m draws tensor t from stream t + 64 m; member 0 is the network of the stored logits.
Network synthetic_resnet18(int member = 0);

/// Fills `pixels` with whole images (image, row, column, channel), beginning with image number `first`.
void synthetic_images(std::int64_t first, std::span<std::uint8_t> pixels);

/// (byte - 128) / 64.
inline Normalization synthetic_normalization() { return {64, {2}, {1}}; }

}  // namespace millrace::bnn
