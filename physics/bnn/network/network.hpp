#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace millrace::bnn {

/// One image's tensor. A vector is 1 x 1 x channels.
struct Shape {
  int height = 1;
  int width = 1;
  int channels = 1;

  std::int64_t pixels() const { return std::int64_t{height} * width; }
  std::int64_t size() const { return pixels() * channels; }
  bool operator==(const Shape&) const = default;
};

/// Output (y, x) reads `height` x `width` taps from (stride_y y - pad_top, stride_x x - pad_left). The output's size is
/// rounded down.
struct Window {
  int height = 1;
  int width = 1;
  int stride_y = 1;
  int stride_x = 1;
  int pad_top = 0;
  int pad_left = 0;
  int pad_bottom = 0;
  int pad_right = 0;

  static Window square(int size, int stride, int pad) { return {size, size, stride, stride, pad, pad, pad, pad}; }
  /// For global pooling.
  static Window covering(const Shape& shape) { return {shape.height, shape.width}; }

  bool pads() const { return pad_top != 0 || pad_left != 0 || pad_bottom != 0 || pad_right != 0; }
};

// Operations mean what they would in float32. A per-channel vector may hold one value for all channels.

/// Fill either `signs` or `values`. Values that are +-s throughout each output channel run as bits too.
struct Weights {
  int outputs = 0;
  std::vector<std::int8_t> signs{};  ///< +1 or -1; (row, column, input, output), the output fastest
  std::vector<float> values{};       ///< in the same order
  std::vector<float> scale{};        ///< per output, multiplies the sum; may be empty
  std::vector<float> bias{};         ///< per output, added last; may be empty
};

struct Convolution {
  Window window;
  Weights weights;
  float pad_value = 0;  ///< of the input outside the image
};

/// Reads its input in the order (row, column, channel), so the weights are (input, output) for a vector.
struct Dense {
  Weights weights;
};

/// x scale + shift per channel, rounded after each. Either may be empty.
struct Affine {
  std::vector<float> scale{};
  std::vector<float> shift{};
};

/// x / divisor per channel.
struct Divide {
  std::vector<float> divisor;
};

/// +scale where x >= 0, else -scale.
struct Sign {
  float scale = 1;
};

/// x where x >= 0, else x slope per channel. A slope of 0 is ReLU.
struct PRelu {
  std::vector<float> slope;
};

/// Either bound may be infinite.
struct Clip {
  float low;
  float high;
};

/// Rounds toward zero.
struct Truncate {};

/// The number of its channel's thresholds that x reaches, as QONNX's MultiThreshold counts them.
struct Count {
  static constexpr int max_steps = (1 << 16) - 1;

  int steps = 0;
  std::vector<float> thresholds;  ///< (channel, step), in any order of the steps; may be infinite
};

/// The sum of two values of one shape.
struct Add {};

/// Ignores taps outside the image.
struct MaxPool {
  Window window;
};

struct AveragePool {
  Window window;
  bool count_padding = false;  ///< divides by all taps, not only those inside the image
};

/// Adds channels of zeros.
struct PadChannels {
  int before = 0;
  int after = 0;
};

/// Makes a vector.
struct Flatten {
  bool channels_first = true;  ///< (channel, row, column) as in ONNX; otherwise (row, column, channel)
};

using Operation = std::variant<Convolution, Dense, Affine, Divide, Sign, PRelu, Clip, Truncate, Add, MaxPool,
                               AveragePool, PadChannels, Flatten, Count>;

/// Batch norm at inference, folded in float32 as ONNX Runtime and PyTorch fold it.
Affine batch_norm(const std::vector<float>& scale, const std::vector<float>& bias, const std::vector<float>& mean,
                  const std::vector<float>& variance, float epsilon);

/// The result of a node, which is its index in Network::nodes().
using ValueId = int;

struct Node {
  std::string name;
  Operation operation;
  std::vector<ValueId> inputs;
  Shape shape;  ///< of the result
};

/// A graph of operations as a file states them. The executor does all folding and fusing.
class Network {
 public:
  static constexpr ValueId input = 0;
  /// Limits on one image's tensors and on one layer's weights, in elements.
  static constexpr std::int64_t max_tensor_size = std::int64_t{1} << 27;
  static constexpr std::int64_t max_weights = std::int64_t{1} << 30;

  /// Throws InputError if the shape is empty or too large.
  explicit Network(const Shape& input_shape);

  /// Appends a node and makes it the output. Throws InputError, naming the node, if sizes disagree or a number is not
  /// finite.
  ValueId add(std::string name, Operation operation, std::vector<ValueId> inputs);
  /// The logits are this value in the order (row, column, channel). Nodes that do not lead to it never run.
  void set_output(ValueId value);

  /// Node 0 stands for the input: it has no inputs and its operation means nothing.
  const std::vector<Node>& nodes() const { return nodes_; }
  const Shape& shape(ValueId value) const { return nodes_.at(value).shape; }
  const Shape& input_shape() const { return shape(input); }
  ValueId output() const { return output_; }
  int classes() const { return static_cast<int>(shape(output_).size()); }

 private:
  std::vector<Node> nodes_;
  ValueId output_ = input;
};

/// Turns a byte into the network's input: (byte / divisor - mean) / deviation, in float32.
struct Normalization {
  float divisor = 255;
  std::vector<float> mean{0.0F};  ///< per channel, or one for all
  std::vector<float> deviation{1.0F};
};

}  // namespace millrace::bnn
