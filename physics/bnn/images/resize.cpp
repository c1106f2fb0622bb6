#include "physics/bnn/images/resize.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

namespace millrace::bnn::detail {
namespace {

template <class Pixel>
struct Sums;

/// Pillow's arithmetic: weights with 22 binary places, and a rounding to bytes after each axis.
template <>
struct Sums<std::uint8_t> {
  using Sum = std::int32_t;
  static constexpr int places = 22;
  static constexpr Sum start = 1 << (places - 1);
  static Sum weight(double exact) { return static_cast<Sum>(std::floor(exact * (1 << places) + 0.5)); }
  static std::uint8_t pixel(Sum sum) { return static_cast<std::uint8_t>(std::min(sum >> places, 255)); }
};

template <>
struct Sums<float> {
  using Sum = double;
  static constexpr Sum start = 0;
  static Sum weight(double exact) { return exact; }
  static float pixel(Sum sum) { return static_cast<float>(sum); }
};

/// For each output pixel along an axis, its first input pixel and the weights from there on.
template <class Pixel>
class Taps {
 public:
  using Sum = typename Sums<Pixel>::Sum;

  Taps(int size, const AxisCut& cut) {
    const double step = size / static_cast<double>(cut.scaled), reach = std::max(step, 1.0), slope = 1 / reach;
    std::vector<double> exact;
    for (int index = 0; index < cut.count; ++index) {
      const double centre = (static_cast<double>(cut.first + index) + 0.5) * step;
      const int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
      const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), size);
      exact.clear();
      for (int at = first; at < end; ++at) exact.push_back(std::max(1 - std::abs((at - centre + 0.5) * slope), 0.0));
      const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
      for (const double weight : exact) weights_.push_back(Sums<Pixel>::weight(weight / total));
      firsts_.push_back(first);
      bounds_.push_back(weights_.size());
    }
  }

  int count() const { return static_cast<int>(firsts_.size()); }
  std::int64_t first(int index) const { return firsts_[index]; }
  std::span<const Sum> weights(int index) const {
    return {weights_.data() + bounds_[index], bounds_[index + 1] - bounds_[index]};
  }

 private:
  std::vector<int> firsts_;
  std::vector<std::size_t> bounds_{0};
  std::vector<Sum> weights_;
};

/// Filters `Together` neighbouring channels of one row.
template <int Together, class Pixel>
void filter_row(const Taps<Pixel>& taps, int channels, const Pixel* source, Pixel* target) {
  for (int x = 0; x < taps.count(); ++x, target += channels) {
    std::array<typename Sums<Pixel>::Sum, Together> sums;
    sums.fill(Sums<Pixel>::start);
    const Pixel* pixel = source + taps.first(x) * channels;
    for (const auto weight : taps.weights(x)) {
      for (int channel = 0; channel < Together; ++channel) sums[channel] += weight * pixel[channel];
      pixel += channels;
    }
    for (int channel = 0; channel < Together; ++channel) target[channel] = Sums<Pixel>::pixel(sums[channel]);
  }
}

}  // namespace

template <class Pixel>
Image<Pixel> resize(const Image<Pixel>& image, const AxisCut& rows, const AxisCut& columns) {
  const int channels = image.shape.channels;
  const Taps<Pixel> across(image.shape.width, columns), down(image.shape.height, rows);
  const std::int64_t top = down.first(0);
  const std::int64_t bottom = down.first(rows.count - 1) + std::ssize(down.weights(rows.count - 1));
  if ((bottom - top) * columns.count > 4 * Network::max_tensor_size / channels) {
    throw ImageFault("it is too tall and narrow to be resized so");
  }

  Image<Pixel> narrow({static_cast<int>(bottom - top), columns.count, channels});
  for (std::int64_t y = top; y < bottom; ++y) {
    if (channels == 3) {
      filter_row<3>(across, channels, image.row(y), narrow.row(y - top));
    } else {
      for (int c = 0; c < channels; ++c) filter_row<1>(across, channels, image.row(y) + c, narrow.row(y - top) + c);
    }
  }

  Image<Pixel> result({rows.count, columns.count, channels});
  std::vector<typename Sums<Pixel>::Sum> sums(std::int64_t{columns.count} * channels);
  for (int y = 0; y < rows.count; ++y) {
    std::ranges::fill(sums, Sums<Pixel>::start);
    const Pixel* source = narrow.row(down.first(y) - top);
    for (const auto weight : down.weights(y)) {
      for (auto& sum : sums) sum += weight * *source++;
    }
    std::ranges::transform(sums, result.row(y), Sums<Pixel>::pixel);
  }
  return result;
}

template ByteImage resize(const ByteImage&, const AxisCut&, const AxisCut&);
template Image<float> resize(const Image<float>&, const AxisCut&, const AxisCut&);

}  // namespace millrace::bnn::detail
