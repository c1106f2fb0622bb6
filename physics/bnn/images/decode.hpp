#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "physics/bnn/images/image.hpp"

namespace millrace::bnn::detail {

inline constexpr std::int64_t max_picture_pixels = std::int64_t{1} << 27;
inline constexpr std::uint64_t max_picture_file_bytes = std::uint64_t{1} << 29;

/// Whether these first bytes of a file are those of a JPEG or a PNG.
bool starts_like_picture(std::string_view head);
/// The same for a file; false if it cannot be read.
bool holds_picture(const std::filesystem::path& file);

/// A JPEG or PNG as grey or RGB bytes, without alpha. If `upright`, it is turned as its EXIF orientation says.
/// Throws ImageFault.
ByteImage decode_picture(std::string_view bytes, bool upright);
ByteImage read_picture(const std::filesystem::path& file, bool upright);

// The parts of decode_picture.

struct Decoded {
  ByteImage image;
  std::string exif;  ///< from its TIFF header on; may be empty
};

Decoded decode_jpeg(std::string_view bytes);
Decoded decode_png(std::string_view bytes);

/// Throws ImageFault if a header claims more pixels than the limit, or than its file could hold.
void require_credible_size(std::int64_t height, std::int64_t width, double most_pixels_in_file);

}  // namespace millrace::bnn::detail
