#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "physics/bnn/images/prepare.hpp"

namespace millrace::bnn::detail {

/// Where images go, one after the other, for the networks of one shape.
struct ImageTarget {
  const Preparation* preparation;
  std::byte* pixels;
};

/// Runs a body for each of a number of tasks, perhaps in parallel, and rethrows the first task's exception.
using TaskLoop = std::function<void(int tasks, const std::function<void(int)>& body)>;

class ImageSource {
 public:
  virtual ~ImageSource() = default;

  /// Whether it gives floats and not bytes.
  virtual bool floats() const { return false; }
  /// No call may start before the end of an earlier one. Throws an InputError that names the image.
  virtual void load(std::int64_t first, int count, std::span<const ImageTarget> targets, const TaskLoop& loop) = 0;
};

/// Puts an image in place number `index` of each target. Throws ImageFault.
template <class Pixel>
void deliver(const Image<Pixel>& image, std::int64_t index, std::span<const ImageTarget> targets) {
  for (const auto& [preparation, pixels] : targets) {
    preparation->apply(image, reinterpret_cast<Pixel*>(pixels) + index * preparation->input().size());
  }
}

}  // namespace millrace::bnn::detail
