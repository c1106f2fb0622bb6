#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "physics/bnn/images/image.hpp"

namespace millrace::bnn::detail {

/// The keys `image.*`. An empty list leaves the choice to the network's shape.
struct ImageOptions {
  std::vector<std::int64_t> resize{};  ///< the short side, or height and width; 0 keeps the size
  std::vector<std::int64_t> crop{};    ///< one side, or height and width
  std::vector<double> mean{};
  std::vector<double> deviation{};
  std::optional<double> divisor{};
  std::optional<bool> channels_first{};  ///< of an array
  bool upright = true;
};

/// The picture that a network's input stands for. A vector of n^2 or 3 n^2 entries is a square picture, grey or
/// colour, in the order (channel, row, column).
Shape picture_shape(const Shape& input);

/// Turns any image into the input of networks of one shape, as torchvision's Resize and CenterCrop would.
class Preparation {
 public:
  /// Throws InputError if the options do not fit the shape.
  Preparation(const Shape& input, ImageOptions options, bool floats);

  const Shape& input() const { return input_; }
  /// What is left for the device to do to bytes.
  const Normalization& normalization() const { return normalization_; }

  /// Writes input().size() pixels; floats are normalized. Throws ImageFault.
  template <class Pixel>
  void apply(const Image<Pixel>& image, Pixel* target) const;

 private:
  template <class Pixel>
  Image<Pixel> resized_and_cropped(const Image<Pixel>& image) const;

  Shape input_;
  Shape picture_;
  ImageOptions options_;
  Normalization normalization_;
};

}  // namespace millrace::bnn::detail
