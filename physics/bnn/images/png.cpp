#include "physics/bnn/images/decode.hpp"

#if MILLRACE_HAVE_PNG

#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>
#include <utility>

namespace millrace::bnn::detail {
namespace {

constexpr double best_deflate_ratio = 1032;

/// libpng leaves by longjmp, so all that needs a destructor is a member.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes) : unread_(bytes), file_bytes_(bytes.size()) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  Decoded read() {
    if (setjmp(escape_) != 0) throw ImageFault(std::string("bad PNG: ") + message_.data());
    read_header();
    read_pixels();
    return std::move(result_);
  }

 private:
  [[noreturn]] static void fail(png_structp png, png_const_charp message) {
    auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader.message_.data(), reader.message_.size(), "%s", message);
    std::longjmp(reader.escape_, 1);
  }

  static void take(png_structp png, png_bytep target, std::size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut short");
    std::memcpy(target, unread.data(), count);
    unread.remove_prefix(count);
  }

  void read_header() {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, take);
    // Text and profiles are of no use here, and libpng would allocate whatever length they claim.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, reinterpret_cast<png_const_bytep>("eXIf"), 1);
    result_.exif = exif_chunk();
    png_read_info(png_, info_);
    const double bits_per_pixel = png_get_bit_depth(png_, info_) * png_get_channels(png_, info_);
    require_credible_size(png_get_image_height(png_, info_), png_get_image_width(png_, info_),
                          8 * best_deflate_ratio * file_bytes_ / bits_per_pixel);
  }

  /// It may stand after the pixels, where reading stops.
  std::string_view exif_chunk() const {
    constexpr std::size_t signature = 8, framing = 12;
    for (std::size_t at = signature; at + framing <= unread_.size();) {
      const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(unread_.data() + at));
      if (unread_.substr(at + 4, 4) == "eXIf") return unread_.substr(at + 8, length);
      at += length + framing;
    }
    return {};
  }

  void read_pixels() {
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const auto height = static_cast<int>(png_get_image_height(png_, info_));
    result_.image =
        ByteImage({height, static_cast<int>(png_get_image_width(png_, info_)), png_get_channels(png_, info_)});
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < height; ++y) png_read_row(png_, result_.image.row(y), nullptr);
    }
  }

  std::string_view unread_;
  double file_bytes_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::jmp_buf escape_{};
  std::array<char, 200> message_{};
  Decoded result_;
};

}  // namespace

Decoded decode_png(std::string_view bytes) { return PngReader(bytes).read(); }

}  // namespace millrace::bnn::detail

#else

millrace::bnn::detail::Decoded millrace::bnn::detail::decode_png(std::string_view /*bytes*/) {
  throw ImageFault("this build cannot read PNG; install libpng and build again");
}

#endif
