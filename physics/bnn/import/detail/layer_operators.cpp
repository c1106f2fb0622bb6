#include "physics/bnn/import/detail/operators.hpp"

namespace millrace::bnn::detail {
namespace {

struct ImageAxes {
  std::size_t row, column, channel;
};

/// Where x has the axes of its value, be it NCHW or NHWC.
ImageAxes image_axes(const Activation& x, const Builder& builder) {
  const Shape shape = builder.shape(x.value);
  const Dims first{x.dims[0], shape.channels, shape.height, shape.width};
  const Dims last{x.dims[0], shape.height, shape.width, shape.channels};
  if (x.dims == first && (x.channels_first || has_one_order(shape))) return {2, 3, 1};
  if (x.dims == last && (!x.channels_first || has_one_order(shape))) return {1, 2, 3};
  refuse("the input ", to_text(x.dims), " is not an image with 2 spatial axes, or was reshaped from one of ",
         to_text(first));
}

Activation resized(Activation x, ValueId value, const ImageAxes& axes, const Builder& builder) {
  const Shape shape = builder.shape(value);
  x.dims[axes.row] = shape.height;
  x.dims[axes.column] = shape.width;
  x.dims[axes.channel] = shape.channels;
  return {value, x.dims, axes.channel == 1};
}

/// The shape of a value that ONNX sees as (batch, channel, row, column).
Shape image_shape(const Activation& x, const Builder& builder) {
  if (image_axes(x, builder).channel != 1) refuse("the input ", to_text(x.dims), " has its channels last");
  return builder.shape(x.value);
}

Activation as_image(ValueId value, const Activation& batch_of, const Builder& builder) {
  return resized(batch_of, value, {2, 3, 1}, builder);
}

Activation reshape(const Call& call, Builder& builder) {
  Activation x = call.activation(0);
  Dims dims = reshaped(call).value_or(x.dims);
  // squeeze() also drops a batch of one, which broadcasts as if it were still there.
  if (x.dims[0] == 1 && dims.size() == 1 && dims[0] > 1) dims.insert(dims.begin(), 1);
  if (dims.empty() || dims[0] != x.dims[0]) {
    refuse("the batch must stay the first axis, but ", to_text(x.dims), " becomes ", to_text(dims));
  }
  if (x.channels_first && dims.size() == 4 && dims[1] <= 4 && dims[2] > 4 && dims[3] > 4) {
    builder.unflatten_input({static_cast<int>(dims[2]), static_cast<int>(dims[3]), static_cast<int>(dims[1])});
  }
  x.dims = dims;
  return x;
}

// x[:, :, 0, 0] after a global pool.
Activation gather(const Call& call, Builder& /*builder*/) {
  Activation x = call.activation(0);
  const std::size_t axis = axis_in(call.node.integer("axis", 0), x.dims.size());
  const Tensor& index = call.constant(1);
  if (axis == 0 || x.dims[axis] != 1 || !index.dims.empty() || (index.scalar() != 0 && index.scalar() != -1)) {
    refuse("only dropping an axis of one element is supported");
  }
  x.dims.erase(x.dims.begin() + axis);
  return x;
}

Activation transpose(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const Dims order = permutation(call);
  Activation result = x;
  Dims moved;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    result.dims[axis] = x.dims[order[axis]];
    if (result.dims[axis] != 1) moved.push_back(order[axis]);
  }
  if (order[0] == 0 && std::ranges::is_sorted(moved)) return result;
  if (order == Dims{0, 2, 3, 1} || order == Dims{0, 3, 1, 2}) {
    result.channels_first = order[1] == 3;
    if (image_axes(x, builder).channel == (result.channels_first ? 3 : 1)) return result;
  }
  refuse("attribute \"perm\" = ", to_text(order), " is not supported; only changes between NCHW and NHWC are");
}

Activation pad(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const std::string_view mode = call.node.text("mode", "constant");
  if (mode != "constant") refuse("attribute \"mode\" = ", cite(mode), " is not supported");
  const ImageAxes axes = image_axes(x, builder);
  const Dims listed = call.list("pads", 1), listed_axes = call.has(3) ? call.constant(3).integers() : Dims{0, 1, 2, 3};
  if (listed.size() != 2 * listed_axes.size()) refuse("the pads ", to_text(listed), " do not fit ", to_text(x.dims));
  int before[4] = {}, after[4] = {};
  for (std::size_t i = 0; i < listed_axes.size(); ++i) {
    before[axis_in(listed_axes[i], 4)] = small(listed[i]);
    after[axis_in(listed_axes[i], 4)] = small(listed[i + listed_axes.size()]);
  }
  const double value = call.number("value", 2, 0);
  if (before[0] + after[0] > 0) refuse("padding the batch is not supported");
  ValueId y = x.value;
  if (before[axes.channel] + after[axes.channel] > 0) {
    if (value != 0) refuse("channels can be padded only with 0");
    y = builder.emit(PadChannels{before[axes.channel], after[axes.channel]}, {y});
  }
  const Window margins{1, 1, 1, 1, before[axes.row], before[axes.column], after[axes.row], after[axes.column]};
  return resized(x, builder.pad(y, margins, value), axes, builder);
}

// x[:, :, ::2, ::2], the shortcut of CIFAR's ResNets.
Activation subsample(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const Selection selection = slice_selection(call);
  const bool from_first = std::ranges::max(selection.starts) == 0;
  if (from_first && selection.dims == x.dims) return x;
  const ImageAxes axes = image_axes(x, builder);
  if (from_first && std::ranges::min(selection.steps) > 0) {
    const Window window{1, 1, small(selection.steps[axes.row]), small(selection.steps[axes.column])};
    Activation result = resized(x, builder.emit(MaxPool{window}, {x.value}), axes, builder);
    if (result.dims == selection.dims) return result;
  }
  refuse("only taking every n-th row or column, from the first to the last, is supported");
}

Activation concatenate(const Call& call, Builder& builder) {
  const Activation& first = call.first_activation();
  const std::size_t axis = axis_in(call.node.integer("axis", 0), first.dims.size());
  const bool vectors = first.dims.size() == 2;
  if (axis != (vectors ? 1 : image_axes(first, builder).channel)) refuse("only joining channels is supported");
  Activation result = first.holding(first.value);
  std::vector<std::pair<ValueId, std::int64_t>> parts;  // and the channels before each
  std::int64_t total = 0;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const Dims& dims = call.dims(i);
    if (dims.size() == first.dims.size()) result.dims[axis] = dims[axis];
    const bool constant = call.is_constant(i);
    if (dims != result.dims || (!vectors && !constant && image_axes(call.activation(i), builder).channel != axis)) {
      refuse("cannot join ", to_text(first.dims), " and ", to_text(dims));
    }
    if (!constant) {
      parts.emplace_back(vectors ? as_vector(call.activation(i), builder).value : call.activation(i).value, total);
    } else if (call.budget.spend(dims) !=
               static_cast<std::size_t>(std::ranges::count(call.constant(i).values(), 0.0))) {
      refuse("a constant can be joined only if it is all zeros");
    }
    total += dims[axis];
  }
  result.dims[axis] = total;
  result.channels_first = axis == 1;
  std::optional<ValueId> sum;
  for (const auto& [part, before] : parts) {
    const int channels = builder.shape(part).channels;
    const ValueId placed = builder.emit(PadChannels{small(before), small(total - before - channels)}, {part});
    sum = sum ? builder.emit(Add{}, {*sum, placed}) : placed;
  }
  return result.holding(sum.value());
}

Activation reduce(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const Reduction plan = reduction(call);
  const Shape shape = builder.shape(x.value);
  const Dims pixels_in_a_row{x.dims[0], shape.channels, shape.pixels()};
  Window window = Window::covering(shape);
  if (x.dims != pixels_in_a_row || !x.channels_first || plan.axes != std::vector{false, false, true}) {
    // x.mean(3).mean(2) passes through (batch, channel, row), which is the case above.
    const ImageAxes axes = image_axes(x, builder);
    if (plan.axes[0] || plan.axes[axes.channel]) refuse("only reducing over rows and columns is supported");
    window = {plan.axes[axes.row] ? shape.height : 1, plan.axes[axes.column] ? shape.width : 1};
  }
  const Operation operation = call.node.op == "ReduceMax" ? Operation(MaxPool{window}) : AveragePool{window};
  const double factor = call.node.op == "ReduceSum" ? 1.0 * window.height * window.width : 1;
  return {builder.affine(builder.emit(operation, {x.value}), factor, 0), plan.dims, x.channels_first};
}

Dims checked_list(const OnnxNode& node, const char* key, const Dims& fallback, int least) {
  Dims values = node.integers(key, fallback);
  const auto bad = [&](std::int64_t value) { return value < least || value > max_extent; };
  if (values.size() != fallback.size() || std::ranges::any_of(values, bad)) {
    refuse("attribute ", cite(key), " = ", to_text(values), " must be ", fallback.size(), " numbers from ", least,
           " to ", max_extent);
  }
  return values;
}

Window window_of(const OnnxNode& node, const Dims& kernel, const Shape& input) {
  const Dims strides = checked_list(node, "strides", {1, 1}, 1);
  Dims pads = checked_list(node, "pads", {0, 0, 0, 0}, 0);
  const std::string_view mode = node.text("auto_pad", "NOTSET");
  if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
    for (const int axis : {0, 1}) {
      const std::int64_t extent = axis == 0 ? input.height : input.width;
      const std::int64_t total =
          std::max<std::int64_t>((extent - 1) / strides[axis] * strides[axis] + kernel[axis] - extent, 0);
      pads[axis] = (total + (mode == "SAME_LOWER")) / 2;
      pads[axis + 2] = total - pads[axis];
    }
  } else if (mode == "VALID") {
    pads = {0, 0, 0, 0};
  } else if (mode != "NOTSET") {
    refuse("attribute \"auto_pad\" = ", cite(mode), " is not supported");
  }
  return {small(kernel[0]), small(kernel[1]), small(strides[0]), small(strides[1]),
          small(pads[0]),   small(pads[1]),   small(pads[2]),    small(pads[3])};
}

std::vector<float> bias_of(const Call& call, std::int64_t outputs, double factor) {
  if (!call.has(2)) return {};
  broadcast_strides(call.dims(2), {1, outputs});
  return (Channels(call.constant(2).values()) * factor).floats();
}

// Groups and dilation become zeros in a full kernel.
Activation convolution(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const Shape input = image_shape(x, builder);
  const Tensor& w = call.constant(1);
  const std::int64_t groups = call.node.integer("group", 1);
  if (w.dims.size() != 4 || w.values().empty() || groups < 1 || w.dims[0] % groups != 0 ||
      w.dims[1] * groups != input.channels) {
    refuse("weights of shape ", to_text(w.dims), " in ", groups, " group(s) do not fit the input ", to_text(x.dims));
  }
  const Dims taps{w.dims[2], w.dims[3]}, dilations = checked_list(call.node, "dilations", {1, 1}, 1);
  if (call.node.integers("kernel_shape", taps) != taps) {
    refuse("attribute \"kernel_shape\" does not fit weights of shape ", to_text(w.dims));
  }
  const std::int64_t outputs = w.dims[0];
  const Dims full{(taps[0] - 1) * dilations[0] + 1, (taps[1] - 1) * dilations[1] + 1, input.channels, outputs};
  WeightedLayer layer{window_of(call.node, full, input), 0, {.outputs = static_cast<int>(outputs)}};
  layer.weights.values.resize(call.budget.spend(full));
  layer.weights.bias = bias_of(call, outputs, 1);
  const Dims to = strides_of(full);
  auto next = w.values().begin();
  for_each_offset({groups, outputs / groups, w.dims[1], taps[0], taps[1]},
                  {outputs / groups + w.dims[1] * to[2], 1, to[2], dilations[0] * to[0], dilations[1] * to[1]}, 0,
                  [&](std::int64_t at) { layer.weights.values[at] = static_cast<float>(*next++); });
  return as_image(builder.apply(std::move(layer), x.value), x, builder);
}

Activation dense(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const Tensor& w = call.constant(1);
  const bool gemm = call.node.op == "Gemm", transposed = gemm && call.node.integer("transB", 0) != 0;
  if (gemm) call.node.require("transA", 0);
  const double alpha = gemm ? call.node.real("alpha", 1) : 1, beta = gemm ? call.node.real("beta", 1) : 1;
  const Shape input = builder.shape(x.value);
  if (w.dims.size() != 2 || w.values().empty() || x.dims.size() < 2 || x.dims.back() != w.dims[transposed]) {
    refuse("weights of shape ", to_text(w.dims), " do not fit the input ", to_text(x.dims));
  }
  if (x.dims.back() != input.size()) refuse("the input ", to_text(x.dims), " must be one row for each image");

  const std::int64_t outputs = w.dims[!transposed];
  const std::int64_t row = transposed ? 1 : outputs, column = transposed ? input.size() : 1;
  WeightedLayer layer{{}, 0, {.outputs = static_cast<int>(outputs)}};
  layer.weights.values.reserve(call.budget.spend(w.dims));
  if (gemm) layer.weights.bias = bias_of(call, outputs, beta);
  const Dims strides =
      x.channels_first ? Dims{row, input.pixels() * row, column} : Dims{input.channels * row, row, column};
  for_each_offset({input.pixels(), input.channels, outputs}, strides, 0,
                  [&](std::int64_t at) { layer.weights.values.push_back(static_cast<float>(alpha * w.values()[at])); });
  Activation result = x.holding(builder.apply(std::move(layer), x.value));
  result.dims.back() = outputs;
  return result;
}

// FINN's product of zeros and ones: the number of inputs that equal their weights.
Activation count_agreements(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const Tensor& w = call.constant(1);
  std::vector<double> signs;
  signs.reserve(call.budget.spend(w.dims));
  for (const double bit : w.values()) signs.push_back(2 * bit - 1);
  Call on_signs = call;
  on_signs.inputs[0] = x.holding(builder.affine(x.value, 2, -1));
  on_signs.inputs[1] = make_tensor(w.dims, Number::single, std::move(signs));
  const Activation sums = dense(on_signs, builder);
  return sums.holding(builder.affine(sums.value, 0.5, 0.5 * static_cast<double>(w.dims[0])));
}

/// The padding to add so that a last, partial window counts, if it starts inside the image.
int ceiling_padding(std::int64_t extent, int kernel, int stride, int before, int after) {
  const std::int64_t span = extent + before + after - kernel;
  if (span % stride == 0 || span + stride <= 0) return 0;
  const std::int64_t last_start = (span + stride - 1) / stride * stride;
  return last_start >= extent + before ? 0 : static_cast<int>(last_start - span);
}

Activation pool(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const Shape input = image_shape(x, builder);
  const OnnxNode& node = call.node;
  const bool maximum = node.op.ends_with("MaxPool");
  Window window = Window::covering(input);
  bool count_padding = false;
  if (!node.op.starts_with("Global")) {
    window = window_of(node, checked_list(node, "kernel_shape", {0, 0}, 1), input);
    if (node.integers("dilations", {1, 1}) != Dims{1, 1}) refuse("attribute \"dilations\" is supported only as 1");
    if (maximum) node.find("storage_order");  // of the indices, which nothing may use
    count_padding = !maximum && node.integer("count_include_pad", 0) != 0 && window.pads();
    if (node.integer("ceil_mode", 0) != 0) {
      const int rows = ceiling_padding(input.height, window.height, window.stride_y, window.pad_top, window.pad_bottom);
      const int columns =
          ceiling_padding(input.width, window.width, window.stride_x, window.pad_left, window.pad_right);
      if (count_padding && rows + columns > 0) refuse("attribute \"ceil_mode\" is not supported with counted padding");
      window.pad_bottom += rows;
      window.pad_right += columns;
    }
  }
  const Operation operation = maximum ? Operation(MaxPool{window}) : AveragePool{window, count_padding};
  return as_image(builder.emit(operation, {x.value}), x, builder);
}

}  // namespace

Operator layer_operator(std::string_view op) {
  if (op == "Conv") return convolution;
  if (op == "Gemm" || op == "MatMul") return dense;
  if (op == "XnorPopcountMatMul") return count_agreements;
  if (op == "MaxPool" || op == "AveragePool" || op == "GlobalMaxPool" || op == "GlobalAveragePool") return pool;
  if (op == "ReduceMean" || op == "ReduceMax" || op == "ReduceSum") return reduce;
  if (op == "Identity" || op == "Reshape" || op == "Flatten" || op == "Squeeze" || op == "Unsqueeze") return reshape;
  if (op == "Transpose") return transpose;
  if (op == "Pad") return pad;
  if (op == "Slice") return subsample;
  if (op == "Concat") return concatenate;
  if (op == "Gather") return gather;
  return nullptr;
}

}  // namespace millrace::bnn::detail
