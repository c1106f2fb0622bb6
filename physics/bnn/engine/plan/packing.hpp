#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "physics/bnn/engine/plan/layer.hpp"
#include "physics/bnn/network/network.hpp"

namespace millrace::bnn::detail {

/// A convolution, or a dense layer as one whose window covers its input.
struct Filter {
  const Weights& weights;
  Window window;
  Shape input;
  Shape output;
  /// If not zero, the weights expect this many channels flattened as (channel, pixel); the input is (pixel, channel).
  int flattened_channels = 0;

  int taps() const { return window.height * window.width; }
  int inputs() const { return taps() * input.channels; }
};

/// A convolution's tables; see Layer. Weights are (strip, plane, word or input, channel in the strip) until a kernel
/// path rearranges them. A word of byte weights holds 8 signed bytes.
struct PackedWeights {
  int padded_channels = 0;
  int planes = 1;
  int words = 0;
  int pixel_words = 0;  ///< of the input
  int row_words = 0;
  std::vector<std::uint64_t> packed;
  std::vector<float> reals;
  std::vector<Tap> taps;
  std::vector<int> border;
  std::vector<Zone> zones;
  std::vector<int> bit_offsets;
  std::vector<float> byte_offsets;
  std::vector<float> plane_scales;

  // Kernel paths that read these fill them.
  std::vector<MaskedTap> masked_taps;
  std::vector<Spot> spots;
  std::vector<std::uint32_t> paired_offsets;

  /// Of a word in `packed`; `word` counts through all planes.
  std::size_t index(int word, int channel) const {
    const std::size_t strip = channel / strip_channels;
    return (strip * planes * words + word) * strip_channels + channel % strip_channels;
  }
};

/// For each output the size that all its weights share; nothing if they differ.
std::optional<std::vector<float>> shared_magnitudes(const Weights& weights);

/// Signs against bits. `pad_sign` is the input outside the image: -1, 0 or 1.
PackedWeights pack_for_bits(const Filter& filter, int pad_sign);

/// Whether the integer sums of one colour fit 16 bits, and the colours are few enough to be summed apart.
bool suits_bytes(const Filter& filter);
/// The tensor that StageKind::byte_words makes for this filter.
Shape byte_words_shape(const Filter& filter);
/// Signs against that tensor.
PackedWeights pack_for_bytes(const Filter& filter, float pad_value, const Normalization& normalization);

PackedWeights pack_for_reals(const Filter& filter);

/// Whether the filter is that of quads.hpp, and its weights have so many digits that no order of adding is exact.
bool suits_quads(const Filter& filter);
PackedWeights pack_for_quads(const Filter& filter);

PackedWeights pack_thresholds(const Count& count, int channels);

}  // namespace millrace::bnn::detail
