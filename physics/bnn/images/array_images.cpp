#include "physics/bnn/images/array_images.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/text.hpp"

namespace millrace::bnn::detail {
namespace {

constexpr std::int64_t most_bytes_at_once = 64 << 20;
constexpr std::int64_t least_bytes_in_task = 32 << 10;

template <class Pixel>
Pixel pixel_of(double value) {
  if constexpr (std::is_floating_point_v<Pixel>) {
    if (!(std::abs(value) <= std::numeric_limits<float>::max()))
      throw ImageFault("it holds a value that is not finite");
  } else if (value < 0 || value > 255) {
    throw ImageFault(concat("it holds ", value, ", but integers must be bytes, from 0 to 255; save others as floats"));
  }
  return static_cast<Pixel>(value);
}

}  // namespace

ArrayImages::ArrayImages(const std::filesystem::path& path, const Shape& picture, std::optional<bool> channels_first)
    : file_(path) {
  const ArrayHeader& header = file_.header();
  std::vector<int> axes(header.axes.begin() + 1, header.axes.end());
  bool first = true;
  if (axes.size() == 3) {
    first = channels_first ? *channels_first : has_channels_first(picture);
  } else if (axes.size() == 2) {
    if (axes[1] == 3 && axes[0] > 4 && picture.channels == 3) {
      file_.refuse(concat("its shape ", header.axes_text(), " looks like one image; give it a first axis of size 1"));
    }
    axes.insert(axes.begin(), 1);
  } else if (axes.size() == 1 && axes[0] == picture.size()) {
    first = channels_first.value_or(true);
    axes = {picture.height, picture.width};
    axes.insert(first ? axes.begin() : axes.end(), picture.channels);
  } else {
    file_.refuse(concat("its shape ", header.axes_text(), " is not that of images, nor of rows with the model's ",
                        picture.size(), " inputs"));
  }
  using Three = std::array<std::int64_t, 3>;
  const Three stored = header.fortran_order && header.axes.size() > 2 ? Three{1, axes[0], axes[0] * axes[1]}
                                                                      : Three{axes[1] * axes[2], axes[2], 1};
  shape_ = first ? Shape{axes[1], axes[2], axes[0]} : Shape{axes[0], axes[1], axes[2]};
  strides_ = first ? Three{stored[1], stored[2], stored[0]} : stored;
  if (shape_.channels == 1) strides_[2] = 1;
}

bool ArrayImages::has_channels_first(const Shape& picture) const {
  const std::vector<std::int64_t>& axes = file_.header().axes;
  const std::int64_t front = axes[1], back = axes[3];
  if ((front == picture.channels) != (back == picture.channels)) return front == picture.channels;
  if ((front <= 4) != (back <= 4)) return front <= 4;
  file_.refuse(concat("its shape ", file_.header().axes_text(),
                      " does not tell where the channels are; set image.layout to channels_first or channels_last"));
}

template <class Pixel>
Image<Pixel> ArrayImages::unpack(const char* item) const {
  const ArrayHeader& header = file_.header();
  const bool plain_bytes = header.element_bytes == 1 && header.kind == ArrayHeader::Kind::unsigned_integer;
  Image<Pixel> image(shape_);
  Pixel* target = image.pixels.data();
  if (plain_bytes && strides_ == std::array<std::int64_t, 3>{shape_.width * shape_.channels, shape_.channels, 1}) {
    std::copy_n(reinterpret_cast<const std::uint8_t*>(item), shape_.size(), target);
    return image;
  }
  for (int y = 0; y < shape_.height; ++y) {
    for (int x = 0; x < shape_.width; ++x) {
      for (int c = 0; c < shape_.channels; ++c) {
        const char* element = item + (y * strides_[0] + x * strides_[1] + c * strides_[2]) * header.element_bytes;
        *target++ = plain_bytes ? static_cast<std::uint8_t>(*element) : pixel_of<Pixel>(header.number(element));
      }
    }
  }
  return image;
}

void ArrayImages::load(std::int64_t first, int count, std::span<const ImageTarget> targets, const TaskLoop& loop) {
  const std::int64_t item_bytes = shape_.size() * file_.header().element_bytes;
  const std::int64_t at_once = std::max<std::int64_t>(most_bytes_at_once / item_bytes, 1);
  const std::int64_t per_task = std::max<std::int64_t>(least_bytes_in_task / item_bytes, 1);
  for (std::int64_t done = 0; done < count; done += at_once) {
    const std::int64_t items = std::min(at_once, count - done);
    file_.read(first + done, items, items_);
    loop(static_cast<int>((items + per_task - 1) / per_task), [&](int task) {
      for (std::int64_t item = task * per_task; item < std::min((task + 1) * per_task, items); ++item) {
        try {
          const char* stored = &items_[item * item_bytes];
          floats() ? deliver(unpack<float>(stored), done + item, targets)
                   : deliver(unpack<std::uint8_t>(stored), done + item, targets);
        } catch (const ImageFault& fault) {
          file_.refuse(concat("image ", first + done + item, ": ", fault.what()));
        }
      }
    });
  }
}

}  // namespace millrace::bnn::detail
