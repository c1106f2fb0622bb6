#include "physics/bnn/images/prepare.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <type_traits>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "physics/bnn/images/resize.hpp"

namespace millrace::bnn::detail {
namespace {

/// Such networks are taken to have been trained in ImageNet's customary way.
bool is_for_photographs(const Shape& picture) {
  return picture.channels == 3 && std::min(picture.height, picture.width) >= 128;
}

/// One value for all, or one for each channel of the network's input.
std::vector<float> per_channel(const char* key, const std::vector<double>& values, const Shape& input) {
  const int channels = picture_shape(input).channels;
  if (values.size() == 1) return {static_cast<float>(values.front())};
  if (std::ssize(values) != channels) {
    throw InputError(concat(key, " has ", values.size(), " values, but a model takes images with ", channels,
                            channels == 1 ? " channel" : " channels"));
  }
  std::vector<float> expanded;
  for (const double value : values)
    expanded.insert(expanded.end(), input.channels / channels, static_cast<float>(value));
  return expanded;
}

/// Pillow's weights for brightness.
std::uint8_t grey_of(const std::uint8_t* rgb) {
  return static_cast<std::uint8_t>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 0x8000) >> 16);
}
float grey_of(const float* rgb) { return 0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2]; }

/// Between grey and colour; a second or fourth channel is alpha, which is dropped.
template <class Pixel>
Image<Pixel> with_channels(const Image<Pixel>& image, int channels) {
  const int stored = image.shape.channels;
  if (stored > 4 || (channels != 1 && channels != 3)) {
    throw ImageFault(concat("it has ", stored, " values for each of its ", image.shape.height, " x ", image.shape.width,
                            " pixels, but a model takes ", channels));
  }
  Image<Pixel> result({image.shape.height, image.shape.width, channels});
  for (std::int64_t at = 0; at < image.shape.pixels(); ++at) {
    const Pixel* source = &image.pixels[at * stored];
    Pixel* target = &result.pixels[at * channels];
    if (stored < 3) {
      std::fill_n(target, channels, *source);
    } else if (channels == 3) {
      std::copy_n(source, 3, target);
    } else {
      *target = grey_of(source);
    }
  }
  return result;
}

/// Keeps the proportions and covers height x width. The long side is rounded down, as torchvision rounds it.
std::pair<std::int64_t, std::int64_t> covering(const Shape& image, std::int64_t height, std::int64_t width) {
  if (image.height * width <= image.width * height) return {height, height * image.width / image.height};
  return {width * image.height / image.width, width};
}

/// Python rounds halves to even, and so does nearbyint.
AxisCut centred(std::int64_t scaled, std::int64_t count) {
  return {scaled, static_cast<std::int64_t>(std::nearbyint(0.5 * static_cast<double>(scaled - count))),
          static_cast<int>(count)};
}

}  // namespace

Shape picture_shape(const Shape& input) {
  if (input.pixels() > 1 || input.channels <= 4) return input;
  for (const int channels : {1, 3}) {
    const auto side = static_cast<int>(std::lround(std::sqrt(static_cast<double>(input.channels) / channels)));
    if (side * side * channels == input.channels) return {side, side, channels};
  }
  return input;
}

Preparation::Preparation(const Shape& input, ImageOptions options, bool floats)
    : input_(input), picture_(picture_shape(input)), options_(std::move(options)) {
  const bool imagenet = is_for_photographs(picture_) && !floats;
  if (options_.mean.empty()) options_.mean = imagenet ? std::vector{0.485, 0.456, 0.406} : std::vector{0.0};
  if (options_.deviation.empty()) options_.deviation = imagenet ? std::vector{0.229, 0.224, 0.225} : std::vector{1.0};
  normalization_ = {static_cast<float>(options_.divisor.value_or(floats ? 1 : 255)),
                    per_channel("image.mean", options_.mean, input),
                    per_channel("image.deviation", options_.deviation, input)};
}

template <class Pixel>
Image<Pixel> Preparation::resized_and_cropped(const Image<Pixel>& image) const {
  const std::int64_t crop_height = options_.crop.empty() ? picture_.height : options_.crop.front();
  const std::int64_t crop_width = options_.crop.empty() ? picture_.width : options_.crop.back();
  const std::vector<std::int64_t>& wanted = options_.resize;
  std::int64_t height = image.shape.height, width = image.shape.width;
  if (wanted.empty()) {
    const double margin = is_for_photographs(picture_) ? 256.0 / 224 : 1;
    std::tie(height, width) =
        covering(image.shape, std::llround(margin * crop_height), std::llround(margin * crop_width));
  } else if (wanted.size() == 2) {
    std::tie(height, width) = std::pair(wanted.front(), wanted.back());
  } else if (wanted.front() > 0) {
    std::tie(height, width) = covering(image.shape, wanted.front(), wanted.front());
  }
  if (height < crop_height || width < crop_width) {
    throw ImageFault(concat("image.resize leaves it at ", height, " x ", width, ", too small for the crop of ",
                            crop_height, " x ", crop_width));
  }
  Image<Pixel> cropped = resize(image, centred(height, crop_height), centred(width, crop_width));
  if (crop_height == picture_.height && crop_width == picture_.width) return cropped;
  return resize(cropped, centred(picture_.height, picture_.height), centred(picture_.width, picture_.width));
}

template <class Pixel>
void Preparation::apply(const Image<Pixel>& image, Pixel* target) const {
  const Image<Pixel>* current = &image;
  Image<Pixel> changed;
  const auto become = [&](Image<Pixel> next) { current = &(changed = std::move(next)); };
  // Grey is resized before it is tripled, which gives the same pixels for a third of the work.
  const auto match_channels = [&] {
    if (current->shape.channels != picture_.channels) become(with_channels(*current, picture_.channels));
  };
  if (image.shape.channels > 1) match_channels();
  const bool fits = image.shape.height == picture_.height && image.shape.width == picture_.width;
  if (!fits || !options_.resize.empty() || !options_.crop.empty()) become(resized_and_cropped(*current));
  match_channels();

  const std::int64_t size = input_.size(), channels = picture_.channels;
  if (input_ == picture_ || channels == 1) {
    std::copy_n(current->pixels.data(), size, target);
  } else {
    for (std::int64_t at = 0; at < size; ++at)
      target[at % channels * picture_.pixels() + at / channels] = current->pixels[at];
  }
  if constexpr (std::is_floating_point_v<Pixel>) {
    const auto& [divisor, mean, deviation] = normalization_;
    for (Pixel* pixel = target; pixel != target + size; pixel += input_.channels) {
      for (int c = 0; c < input_.channels; ++c) {
        pixel[c] = (pixel[c] / divisor - mean[mean.size() > 1 ? c : 0]) / deviation[deviation.size() > 1 ? c : 0];
      }
    }
  }
}

template void Preparation::apply(const ByteImage&, std::uint8_t*) const;
template void Preparation::apply(const Image<float>&, float*) const;

}  // namespace millrace::bnn::detail
