#pragma once

#include <cstdint>

#include "physics/bnn/images/image.hpp"

namespace millrace::bnn::detail {

/// Along one axis: scale to `scaled` pixels, then keep `count` of them from `first` on.
struct AxisCut {
  std::int64_t scaled;
  std::int64_t first;
  int count;
};

/// Bilinear, with the triangle widened when shrinking so that nothing aliases. Bytes get exactly Pillow's values. Only
/// the part that is kept is computed.
template <class Pixel>
Image<Pixel> resize(const Image<Pixel>& image, const AxisCut& rows, const AxisCut& columns);

}  // namespace millrace::bnn::detail
