#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "physics/bnn/network/network.hpp"

namespace millrace::bnn::detail {

/// Pixels in the order (row, column, channel). `Pixel` is std::uint8_t or float.
template <class Pixel>
struct Image {
  Shape shape;
  std::vector<Pixel> pixels;

  Image() = default;
  explicit Image(const Shape& size) : shape(size), pixels(size.size()) {}

  Pixel* row(std::int64_t y) { return pixels.data() + y * shape.width * shape.channels; }
  const Pixel* row(std::int64_t y) const { return pixels.data() + y * shape.width * shape.channels; }
};

using ByteImage = Image<std::uint8_t>;

/// Says what is wrong without naming the file. Whoever knows the name turns it into an InputError.
class ImageFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace millrace::bnn::detail
