#include "physics/bnn/images/decode.hpp"

#if MILLRACE_HAVE_JPEG

#include <csetjmp>
#include <cstdio>  // jpeglib.h needs it first

#include <jpeglib.h>

#include <jerror.h>

#include <array>
#include <utility>

namespace millrace::bnn::detail {
namespace {

using namespace std::string_view_literals;

constexpr int most_scans = 500;                // Each scan of a progressive file passes over the whole image.
constexpr double most_pixels_per_byte = 1024;  // A Huffman code takes a bit or more for each block of 64.

/// As Pillow converts it. Files hold the inks inverted, after Adobe.
void cmyk_to_rgb(const std::uint8_t* cmyk, std::uint8_t* rgb, int pixels) {
  for (int pixel = 0; pixel < pixels; ++pixel, cmyk += 4) {
    for (int channel = 0; channel < 3; ++channel) *rgb++ = cmyk[3] - ((255 - cmyk[channel]) * cmyk[3] + 127) / 255;
  }
}

/// libjpeg leaves by longjmp, so all that needs a destructor is a member.
class JpegReader {
 public:
  JpegReader() {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = warn;
    progress_.progress_monitor = count_scans;
  }
  ~JpegReader() { jpeg_destroy_decompress(&state_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  Decoded read(std::string_view bytes) {
    if (setjmp(escape_) != 0) throw ImageFault(std::string("bad JPEG: ") + message_.data());
    read_header(bytes);
    read_pixels();
    return std::move(result_);
  }

 private:
  static JpegReader& of(j_common_ptr state) { return *static_cast<JpegReader*>(state->client_data); }

  [[noreturn]] static void fail(j_common_ptr state) {
    state->err->format_message(state, of(state).message_.data());
    std::longjmp(of(state).escape_, 1);
  }

  /// libjpeg goes on with grey where data are lost. Stray bytes and a missing end marker lose nothing.
  static void warn(j_common_ptr state, int level) {
    const int code = state->err->msg_code;
    const bool scans_may_be_missing = of(state).state_.progressive_mode != 0 || of(state).state_.arith_code != 0;
    const bool loses_pixels = code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
                              (code == JWRN_JPEG_EOF && scans_may_be_missing);
    if (level < 0 && loses_pixels) fail(state);
  }

  static void count_scans(j_common_ptr state) {
    JpegReader& reader = of(state);
    if (reader.state_.input_scan_number <= most_scans) return;
    std::snprintf(reader.message_.data(), reader.message_.size(), "it has more than %d scans", most_scans);
    std::longjmp(reader.escape_, 1);
  }

  void read_header(std::string_view bytes) {
    jpeg_create_decompress(&state_);
    state_.progress = &progress_;
    jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&state_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&state_, TRUE);
    require_credible_size(state_.image_height, state_.image_width, most_pixels_per_byte * bytes.size());
    constexpr std::string_view exif_mark = "Exif\0\0"sv;
    for (jpeg_saved_marker_ptr marker = state_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(exif_mark) && result_.exif.empty()) result_.exif = data.substr(exif_mark.size());
    }
  }

  void read_pixels() {
    const bool grey = state_.num_components == 1, inks = state_.num_components == 4;
    state_.out_color_space = grey ? JCS_GRAYSCALE : inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&state_);
    const int height = static_cast<int>(state_.output_height), width = static_cast<int>(state_.output_width);
    result_.image = ByteImage({height, width, grey ? 1 : 3});
    inks_.resize(inks ? 4 * width : 0);
    for (int y = 0; y < height; ++y) {
      JSAMPROW row = inks ? inks_.data() : result_.image.row(y);
      jpeg_read_scanlines(&state_, &row, 1);
      if (inks) cmyk_to_rgb(row, result_.image.row(y), width);
    }
  }

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  std::vector<std::uint8_t> inks_;
  Decoded result_;
};

}  // namespace

Decoded decode_jpeg(std::string_view bytes) { return JpegReader().read(bytes); }

}  // namespace millrace::bnn::detail

#else

millrace::bnn::detail::Decoded millrace::bnn::detail::decode_jpeg(std::string_view /*bytes*/) {
  throw ImageFault("this build cannot read JPEG; install libjpeg-turbo and build again");
}

#endif
