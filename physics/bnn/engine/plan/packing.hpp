#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "physics/bnn/engine/plan/plan.hpp"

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

}  // namespace millrace::bnn::detail
