#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "physics/bnn/images/array_file.hpp"
#include "physics/bnn/images/image_source.hpp"

namespace millrace::bnn::detail {

/// The images of an IDX or .npy file. Integers are bytes, from 0 to 255.
class ArrayImages final : public ImageSource {
 public:
  /// `picture` is what a network takes. It shapes flat rows, and helps to tell which axis holds the channels.
  ArrayImages(const std::filesystem::path& path, const Shape& picture, std::optional<bool> channels_first);

  std::int64_t count() const { return file_.header().items(); }
  bool floats() const override { return file_.header().kind == ArrayHeader::Kind::real; }
  void load(std::int64_t first, int count, std::span<const ImageTarget> targets, const TaskLoop& loop) override;

 private:
  bool has_channels_first(const Shape& picture) const;
  template <class Pixel>
  Image<Pixel> unpack(const char* item) const;

  ArrayFile file_;
  Shape shape_;
  std::array<std::int64_t, 3> strides_{};  // of row, column and channel, in elements
  std::string items_;
};

}  // namespace millrace::bnn::detail
