#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "physics/bnn/import/detail/tensor.hpp"
#include "physics/bnn/network/network.hpp"

namespace millrace::bnn::detail {

/// A number for each channel, or one for all.
class Channels {
 public:
  Channels(double value = 0) : values_{value} {}
  explicit Channels(std::vector<double> values);
  Channels(const std::vector<float>& values, double if_empty);

  double operator[](std::size_t channel) const { return values_[uniform() ? 0 : channel]; }
  [[nodiscard]] std::size_t size() const { return values_.size(); }
  [[nodiscard]] bool uniform() const { return size() == 1; }
  [[nodiscard]] bool is(double value) const { return uniform() && values_[0] == value; }
  [[nodiscard]] std::vector<float> floats() const { return {values_.begin(), values_.end()}; }
  template <class Predicate>
  [[nodiscard]] bool any(const Predicate& predicate) const {
    return std::any_of(values_.begin(), values_.end(), predicate);
  }

 private:
  std::vector<double> values_;
};

Channels operator+(const Channels& a, const Channels& b);
Channels operator-(const Channels& a, const Channels& b);
Channels operator*(const Channels& a, const Channels& b);
Channels operator/(const Channels& a, const Channels& b);

/// The evenly spaced values that a quantized tensor takes in all its channels.
struct Levels {
  static constexpr int most = 4;

  int count = 0;  ///< 0 if nothing is known, or there are more than `most`
  double lowest = 0;
  double step = 1;
};

/// A convolution, or without a window a dense layer.
struct WeightedLayer {
  std::optional<Window> window;
  double pad_value = 0;
  Weights weights;
};

/// Appends nodes to a Network in float32 as the file states them, except that it cancels what training left behind and
/// keeps signs recognisable, so that layers run on bits.
class Builder {
 public:
  /// scale source + shift, where the source is no Affine or Divide.
  struct Linear {
    ValueId source;
    Channels scale = 1, shift = 0;
  };

  Builder(const Shape& input, Budget& budget);

  /// Later nodes and messages take their name from this node of the file.
  void begin(std::string label) { label_ = std::move(label); }
  [[nodiscard]] Shape shape(ValueId value) const { return network_.shape(value); }

  /// Gives a flat input that no node has read yet the shape of an image, stored as (channel, row, column).
  void unflatten_input(const Shape& image);

  ValueId emit(Operation operation, std::vector<ValueId> inputs);
  ValueId affine(ValueId x, const Channels& scale, const Channels& shift);
  ValueId sum(ValueId a, ValueId b);
  /// +1 where x >= 0, else -1.
  ValueId bipolar(ValueId x);
  /// ONNX's Sign, which is 0 at 0.
  ValueId signum(ValueId x);
  /// The number of thresholds that x reaches; see Count.
  ValueId count(ValueId x, Count thresholds);
  /// Notes that x holds only the whole numbers from `low` to `high`.
  void declare_whole(ValueId x, double low, double high);
  ValueId pad(ValueId x, const Window& margins, double value);
  /// Takes the layer's weights as `values`, and its bias.
  ValueId apply(WeightedLayer layer, ValueId x);

  /// A value shaped like x that cannot be computed. That is an error only if the output needs it: the smooth part of a
  /// straight-through estimator cancels.
  ValueId unsupported(ValueId x, const std::string& why);
  /// Warns if the output needs the value. Equal texts are joined.
  void warn(ValueId value, const std::string& text) { warnings_[value] = {label_, text}; }

  Network finish(ValueId output, std::vector<std::string>& warnings);

 private:
  struct Facts {
    Linear linear;
    Channels rest;  ///< what the value is where all sums before it are 0
    Levels levels{};
  };
  struct Remark {
    std::string label, text;
  };
  struct Padding {
    ValueId source;
    Window margins;
    double value;
  };

  template <class T>
  [[nodiscard]] const T* as(ValueId value) const {
    return value == Network::input ? nullptr : std::get_if<T>(&network_.nodes()[value].operation);
  }
  [[nodiscard]] ValueId argument(ValueId value, int i = 0) const { return network_.nodes()[value].inputs[i]; }
  [[nodiscard]] Linear linear(ValueId value) const { return facts_[value].linear; }
  [[nodiscard]] Facts facts_of(ValueId value) const;
  std::optional<ValueId> cancel(ValueId a, ValueId b);
  [[nodiscard]] std::optional<ValueId> repaired_signum(ValueId x) const;
  [[nodiscard]] bool can_be_zero(ValueId x) const;
  [[nodiscard]] bool sum_can_equal(ValueId layer, const Weights& weights, const Channels& target) const;
  /// The Sign that x is, or that it is pooled or flattened from.
  [[nodiscard]] const Sign* sign_behind(ValueId x) const;
  ValueId apply_to_signs(WeightedLayer layer, ValueId x);

  // In bit_planes.cpp.
  [[nodiscard]] Levels levels_of(ValueId value) const;
  /// Signs that add up to x, as `shares_of` says.
  const std::vector<ValueId>& planes_of(ValueId x, bool flatten);
  /// Nothing unless input and weights have at most two bits each, and that is faster than reals.
  std::optional<ValueId> apply_to_planes(const WeightedLayer& layer, ValueId x);

  Network network_;
  Budget& budget_;
  std::string label_;
  std::vector<Facts> facts_;
  std::map<ValueId, ValueId> signum_arguments_;
  std::map<ValueId, Padding> paddings_;
  std::map<std::pair<ValueId, bool>, std::vector<ValueId>> planes_;
  std::map<ValueId, Remark> warnings_, errors_;
};

}  // namespace millrace::bnn::detail
